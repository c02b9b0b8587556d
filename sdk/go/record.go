package pillion

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"
	"unicode/utf8"

	"pillion.invalid/pillion/internal/world"
)

var (
	errNull    = errors.New("the value is null")
	errNotUTF8 = errors.New("the value is not UTF-8")
)

// A Record is one input. The slices that it returns are views of its batch. They stay valid after the call, but
// keeping one keeps the whole batch in memory, so clone what goes into a cache.
type Record struct {
	batch *world.Batch
	index int
}

// Topic returns the topic that the record was read from.
func (r Record) Topic() string { return r.batch.Topic }

// Partition returns the number of the partition that the record was read from.
func (r Record) Partition() int32 { return r.batch.Partition }

// Index returns the record's place in its batch, from 0.
func (r Record) Index() int { return r.index }

// Offset returns the record's place in its partition.
func (r Record) Offset() int64 { return r.batch.Offsets.At(r.index) }

// Timestamp returns the record's time, and whether it has one.
func (r Record) Timestamp() (time.Time, bool) {
	millis := r.batch.Timestamps.At(r.index)
	if millis == world.NoTimestamp {
		return time.Time{}, false
	}
	return time.UnixMilli(millis), true
}

// Key returns the key, or nil for null.
func (r Record) Key() []byte { return r.batch.Records.Key(r.index) }

// Value returns the value, or nil for a tombstone.
func (r Record) Value() []byte { return r.batch.Records.Value(r.index) }

// Headers yields each header's name and value, in order. Names may repeat, and a value may be nil.
func (r Record) Headers() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for name, value := range r.batch.Records.Headers(r.index).All() {
			if !yield(string(name), value) {
				return
			}
		}
	}
}

// Text returns a copy of the value. It fails for a tombstone, and for bytes that are not UTF-8.
func (r Record) Text() (string, error) {
	value, err := r.UTF8()
	return string(value), err
}

// UTF8 is [Record.Text] without the copy, for a parser that takes bytes.
func (r Record) UTF8() ([]byte, error) {
	value := r.Value()
	if value == nil {
		return nil, errNull
	}
	if !utf8.Valid(value) {
		return nil, errNotUTF8
	}
	return value, nil
}

// JSON decodes the value into the pointer target, with encoding/json.
func (r Record) JSON(target any) error {
	value, err := r.UTF8()
	if err != nil {
		return err
	}
	err = json.Unmarshal(value, target)
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("the value is not JSON: %w", err)
	}
	return err
}
