// Package pillion is for writing a Pillion plugin: one function over a record, compiled to WebAssembly.
//
//	func dropTombstones(record pillion.Record, out *pillion.Output) error {
//		if record.Value() != nil {
//			out.Forward(record)
//		}
//		return nil
//	}
//
//	func init() { pillion.Export(pillion.PerRecord(dropTombstones)) }
//
//	func main() {}
//
// In keys, values and header values, a nil slice is null and differs from an empty one. To log, use log/slog.
// Nothing here is safe for concurrent use.
package pillion

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"pillion.invalid/pillion/internal/abi"
	"pillion.invalid/pillion/internal/world"
)

// A Plugin comes from [PerRecord], [PerBatch] or [Configured], and goes to [Export] or to package pilliontest.
type Plugin world.Start

// Handlers is what one instance of a plugin does. It needs exactly one of Record and Batch.
//
// Each worker has an instance of its own, which serves any partition and may be replaced between calls. So whatever
// the functions keep in variables is only a cache.
type Handlers struct {
	// Record is called for each record, as [Batch.Each] describes.
	Record func(Record, *Output) error
	// Batch is called for each batch. An error that is no retry fails the whole call, and the host then offers the
	// records one at a time to find the bad one.
	Batch func(Batch, *Output) error
	// Tick is called every TickInterval for each partition, whether or not it has records.
	Tick         func(Tick, *Output) error
	TickInterval time.Duration
	// UsesState must be set for [Output.State] to work.
	UsesState bool
}

// A Tick lets a partition make progress without records.
type Tick struct {
	Topic     string
	Partition int32
	Now       time.Time
}

// Export makes plugin the one that the program serves. Call it from func init: a plugin's func main never runs.
func Export(plugin Plugin) { abi.Plugin = world.Start(plugin) }

// PerRecord returns a plugin that calls handle for each record, as [Batch.Each] describes.
func PerRecord(handle func(Record, *Output) error) Plugin {
	return Configured(func(any) (Handlers, error) { return Handlers{Record: handle}, nil })
}

// PerBatch returns a plugin that calls handle for each batch.
func PerBatch(handle func(Batch, *Output) error) Plugin {
	return Configured(func(any) (Handlers, error) { return Handlers{Batch: handle}, nil })
}

// Configured returns a plugin that calls setUp once for each instance, with [pipeline.plugin.config] as encoding/json
// decodes it into a Config. An error, or a key that Config lacks, stops the sidecar at start-up.
func Configured[Config any](setUp func(Config) (Handlers, error)) Plugin {
	return func(host world.Host) (_ world.Guest, err error) {
		defer catchPanic(&err)
		var config Config
		decoder := json.NewDecoder(bytes.NewReader(host.Config()))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&config); err != nil {
			return nil, fmt.Errorf("the configuration does not fit: %w", err)
		}
		handlers, err := setUp(config)
		if err != nil {
			return nil, err
		}
		if err := handlers.check(); err != nil {
			return nil, err
		}
		return newInstance(handlers, host), nil
	}
}

func (h Handlers) check() error {
	if (h.Record == nil) == (h.Batch == nil) {
		return errors.New("pillion.Handlers needs exactly one of Record and Batch")
	}
	if (h.Tick != nil) != (h.TickInterval > 0) {
		return errors.New("pillion.Handlers needs Tick and a positive TickInterval together")
	}
	return nil
}
