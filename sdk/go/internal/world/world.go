// Package world is plugin.wit in Go's terms. Package pillion implements the guest's side of it; abi and pilliontest
// each implement the host's.
package world

import (
	"time"

	"pillion.invalid/pillion/internal/packed"
)

// Start sets up one instance of a plugin.
type Start func(Host) (Guest, error)

// Guest is what a plugin exports. The effects of a call are valid until the next one, and its error is a [*Retry]
// or else a failure.
type Guest interface {
	Needs() Needs
	Handle(*Batch) (*Effects, error)
	Tick(topic string, partition int32, now time.Time) (*Effects, error)
}

// Host is what a plugin imports, but for the log, which is reached through slog. The blobs that it returns are the
// caller's to keep.
type Host interface {
	Config() []byte
	Report([]Sample)
	Get(keys packed.Blobs) (packed.Blobs, error)
	Scan(prefix, after []byte, limit uint32) (packed.Blobs, error)
}

type Needs struct {
	State bool
	// TickInterval is zero for no ticks.
	TickInterval time.Duration
}

const (
	NoTimestamp = -1
	Forever     = -1
)

type Batch struct {
	Topic      string
	Partition  int32
	Offsets    packed.Int64s
	Timestamps packed.Int64s
	Records    packed.Records
}

type Effects struct {
	Records     packed.Records
	Sources     packed.Uint32s
	Targets     packed.Uint32s
	TargetNames []string
	Rejections  []Rejection
	Writes      Writes
}

type Rejection struct {
	Source uint32
	Reason string
}

// Writes are changes to state. Lifetimes are in milliseconds, or [Forever].
type Writes struct {
	Entries   packed.Blobs
	Lifetimes packed.Int64s
}

// Retry is the error that asks for a batch to be offered again.
type Retry struct {
	Reason string
	After  time.Duration
}

func (r *Retry) Error() string { return r.Reason }

type Kind uint8

const (
	Counter Kind = iota
	Gauge
	Histogram
)

type Sample struct {
	Name string
	Kind Kind
	// Labels alternates names and values.
	Labels []string
	Value  float64
}

// Millis rounds up, so that a short wait or lifetime does not become none.
func Millis(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return (d - 1).Milliseconds() + 1
}
