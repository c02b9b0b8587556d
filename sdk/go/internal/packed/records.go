package packed

import (
	"encoding/binary"
	"iter"
)

const (
	blobsPerRecord = 3
	nullLength     = 1<<32 - 1
)

// Records holds a key, a value and headers for each record.
type Records struct{ Blobs Blobs }

func (r *Records) Len() int              { return r.Blobs.Len() / blobsPerRecord }
func (r *Records) Key(i int) []byte      { return r.Blobs.At(blobsPerRecord * i) }
func (r *Records) Value(i int) []byte    { return r.Blobs.At(blobsPerRecord*i + 1) }
func (r *Records) Headers(i int) Headers { return r.Blobs.At(blobsPerRecord*i + 2) }
func (r *Records) Truncate(keep int)     { r.Blobs.Truncate(blobsPerRecord * keep) }

func (r *Records) Push(key, value []byte, headers Headers) {
	r.Blobs.Push(key)
	r.Blobs.Push(value)
	r.Blobs.Data = append(r.Blobs.Data, headers...)
	r.Blobs.seal(false)
}

// PushHeader adds a header to the last record.
func (r *Records) PushHeader(name string, value []byte) {
	length := uint32(len(value))
	if value == nil {
		length = nullLength
	}
	data := append(binary.LittleEndian.AppendUint32(r.Blobs.Data, uint32(len(name))), name...)
	r.Blobs.Data = append(binary.LittleEndian.AppendUint32(data, length), value...)
	r.Blobs.Ends.Truncate(r.Blobs.Len() - 1)
	r.Blobs.seal(false)
}

// Headers is one record's headers, still packed.
type Headers []byte

// All yields each name and value, in order.
func (h Headers) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := []byte(h); len(rest) > 0; {
			var name, value []byte
			name, rest = cutSized(rest)
			value, rest = cutSized(rest)
			if !yield(name, value) {
				return
			}
		}
	}
}

func cutSized(data []byte) (field, rest []byte) {
	length, rest := binary.LittleEndian.Uint32(data), data[4:]
	if length == nullLength {
		return nil, rest
	}
	return rest[:length:length], rest[length:]
}
