package pilliontest

import (
	"bytes"
	"log/slog"
	"time"

	"pillion.invalid/pillion/internal/packed"
	"pillion.invalid/pillion/internal/world"
)

// A Record is one input. A nil slice is null, and the zero time is no timestamp.
type Record struct {
	Key, Value []byte
	Headers    []Header
	Timestamp  time.Time
}

// Text returns a record with that key and value.
func Text(key, value string) Record { return Record{Key: []byte(key), Value: []byte(value)} }

// A Header belongs to an input or an output.
type Header struct {
	Name  string
	Value []byte
}

// A Result is what one call did.
type Result struct {
	Sent []Sent
	// Rejected holds the reason for each rejected record, by its index in the batch.
	Rejected map[int]string
	Logs     []Log
	Metrics  []Sample
}

// WholeBatch is the source of what a tick emits, or a batch handler outside Each.
const WholeBatch = -1

// Sent is one record that the plugin emitted.
type Sent struct {
	// Source is the index of the input that it came from, or [WholeBatch].
	Source int
	// Target is empty for the default one.
	Target     string
	Key, Value []byte
	Headers    []Header
}

// A Log is one line from log/slog or log.
type Log struct {
	Level slog.Level
	Line  string
}

// A Sample is a counter's sum over the call, a gauge's last value, or one observation of a histogram.
type Sample struct {
	// Kind is "counter", "gauge" or "histogram".
	Kind, Name string
	// Labels alternates names and values.
	Labels []string
	Value  float64
}

// Values returns the emitted values as text, with null as the empty string.
func (r Result) Values() []string {
	var values []string
	for _, sent := range r.Sent {
		values = append(values, string(sent.Value))
	}
	return values
}

func pack(records []Record, firstOffset int64) *world.Batch {
	var batch world.Batch
	for i, record := range records {
		batch.Offsets.Push(firstOffset + int64(i))
		if record.Timestamp.IsZero() {
			batch.Timestamps.Push(world.NoTimestamp)
		} else {
			batch.Timestamps.Push(record.Timestamp.UnixMilli())
		}
		batch.Records.Push(record.Key, record.Value, nil)
		for _, header := range record.Headers {
			batch.Records.PushHeader(header.Name, header.Value)
		}
	}
	return &batch
}

// unpackSent copies, because the next call reuses the buffers.
func unpackSent(effects *world.Effects) []Sent {
	var all []Sent
	records := &effects.Records
	for i := range records.Len() {
		sent := Sent{Source: WholeBatch, Key: bytes.Clone(records.Key(i)), Value: bytes.Clone(records.Value(i))}
		if source := effects.Sources.At(i); source != packed.NoIndex {
			sent.Source = int(source)
		}
		if target := effects.Targets.At(i); target != packed.NoIndex {
			sent.Target = effects.TargetNames[target]
		}
		for name, value := range records.Headers(i).All() {
			sent.Headers = append(sent.Headers, Header{string(name), bytes.Clone(value)})
		}
		all = append(all, sent)
	}
	return all
}

func unpackRejected(effects *world.Effects) map[int]string {
	reasons := map[int]string{}
	for _, rejection := range effects.Rejections {
		reasons[int(rejection.Source)] = rejection.Reason
	}
	return reasons
}
