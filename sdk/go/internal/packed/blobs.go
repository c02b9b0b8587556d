package packed

const nullBit = 1 << 31

// Blobs is a list of byte strings in one buffer. A nil slice stands for null, and no other does.
type Blobs struct {
	Ends Uint32s
	Data []byte
}

func (b *Blobs) Len() int { return b.Ends.Len() }

// At returns a view with no spare capacity, so that appending to it cannot reach the next blob.
func (b *Blobs) At(i int) []byte {
	end := b.Ends.At(i)
	if end&nullBit != 0 {
		return nil
	}
	if end == 0 {
		return []byte{} // Data may be nil.
	}
	return b.Data[b.start(i):end:end]
}

func (b *Blobs) Push(blob []byte) {
	b.Data = append(b.Data, blob...)
	b.seal(blob == nil)
}

func (b *Blobs) Truncate(keep int) {
	b.Data = b.Data[:b.start(keep)]
	b.Ends.Truncate(keep)
}

func (b *Blobs) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return b.Ends.At(i-1) &^ nullBit
}

// seal ends a blob where Data ends.
func (b *Blobs) seal(null bool) {
	end := uint(len(b.Data))
	if end >= nullBit {
		panic("packed records are limited to 2 GiB")
	}
	if null {
		end |= nullBit
	}
	b.Ends.Push(uint32(end))
}
