package packed

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
)

type header struct{ name, value []byte }

type plain struct {
	key, value []byte
	headers    []header
}

func randomBlob(rng *rand.Rand) []byte {
	if rng.IntN(4) == 0 {
		return nil
	}
	blob := make([]byte, rng.IntN(4))
	for i := range blob {
		blob[i] = byte(rng.Uint32())
	}
	return blob
}

func pushRandom(rng *rand.Rand, records *Records) plain {
	record := plain{key: randomBlob(rng), value: randomBlob(rng)}
	records.Push(record.key, record.value, nil)
	for range rng.IntN(3) {
		h := header{append([]byte{}, randomBlob(rng)...), randomBlob(rng)}
		records.PushHeader(string(h.name), h.value)
		record.headers = append(record.headers, h)
	}
	return record
}

func unpack(records *Records) []plain {
	all := []plain{}
	for i := range records.Len() {
		record := plain{key: records.Key(i), value: records.Value(i)}
		for name, value := range records.Headers(i).All() {
			record.headers = append(record.headers, header{name, value})
		}
		all = append(all, record)
	}
	return all
}

func TestRecordsSurvivePackingCopyingAndTruncating(t *testing.T) {
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		records, model := Records{}, []plain{}
		for range 20 {
			switch i := rng.IntN(len(model) + 1); {
			case rng.IntN(6) == 0:
				records.Truncate(i)
				model = model[:i]
			case rng.IntN(3) == 0 && i < len(model):
				records.Push(records.Key(i), records.Value(i), records.Headers(i))
				model = append(model, model[i])
			default:
				model = append(model, pushRandom(rng, &records))
			}
			if got := unpack(&records); !reflect.DeepEqual(got, model) {
				t.Fatalf("seed %d: got %#v, want %#v", seed, got, model)
			}
		}
	}
}

func TestTheBytesAreThoseOfTheContract(t *testing.T) {
	var records Records
	records.Push(nil, []byte("v"), nil)
	records.PushHeader("h", nil)
	records.PushHeader("", []byte("x"))
	ends := "\x00\x00\x00\x80" + "\x01\x00\x00\x00" + "\x13\x00\x00\x00"
	data := "v" + "\x01\x00\x00\x00h\xff\xff\xff\xff" + "\x00\x00\x00\x00\x01\x00\x00\x00x"
	if string(records.Blobs.Ends) != ends || string(records.Blobs.Data) != data {
		t.Errorf("got %q", records.Blobs)
	}
}

func TestAppendingToAViewLeavesItsNeighboursAlone(t *testing.T) {
	var records Records
	records.Push([]byte("key"), []byte("value"), nil)
	records.PushHeader("a", []byte("1"))
	records.PushHeader("b", []byte("2"))
	before := bytes.Clone(records.Blobs.Data)
	_ = append(records.Key(0), '!')
	for _, value := range records.Headers(0).All() {
		_ = append(value, '!')
	}
	if !bytes.Equal(records.Blobs.Data, before) {
		t.Errorf("got %q, want %q", records.Blobs.Data, before)
	}
}
