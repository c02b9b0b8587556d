package pillion

import (
	"iter"

	"pillion.invalid/pillion/internal/packed"
	"pillion.invalid/pillion/internal/world"
)

// A Batch is consecutive records of one partition. Where it begins and ends is up to the host.
type Batch struct{ batch *world.Batch }

// Topic returns the topic that the records were read from.
func (b Batch) Topic() string { return b.batch.Topic }

// Partition returns the number of the partition that the records were read from.
func (b Batch) Partition() int32 { return b.batch.Partition }

// Len returns the number of records, which is at least one.
func (b Batch) Len() int { return b.batch.Records.Len() }

// Records yields the records in order. What is emitted meanwhile belongs to the batch as a whole.
func (b Batch) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for index := range b.Len() {
			if !yield(Record{b.batch, index}) {
				return
			}
		}
	}
}

// Each calls handle for each record, which is then the source of what it emits. Call it at most once for a batch.
//
// An error from [RetryLater] or [RetryAfter] is returned at once. Any other error rejects the record: its outputs and
// state writes are taken back, and the rest go on.
func (b Batch) Each(out *Output, handle func(Record, *Output) error) error {
	defer func() { out.source = packed.NoIndex }()
	for index := range b.Len() {
		out.source = uint32(index)
		before := out.mark()
		if err := handle(Record{b.batch, index}, out); err != nil {
			if isRetry(err) {
				return err
			}
			out.rewind(before)
			rejection := world.Rejection{Source: out.source, Reason: err.Error()}
			out.effects.Rejections = append(out.effects.Rejections, rejection)
		}
	}
	return nil
}
