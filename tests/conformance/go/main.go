// The conformance plugin: it does what each record's "do" headers say, so that all SDKs pass the same cases.
package main

import (
	"errors"
	"strconv"
	"time"

	"pillion.invalid/pillion"
)

type config struct{ Refuse, Greeting, Mode string }

func init() { pillion.Export(pillion.Configured(setUp)) }

func main() {}

func setUp(c config) (pillion.Handlers, error) {
	if c.Refuse != "" {
		return pillion.Handlers{}, errors.New(c.Refuse)
	}
	handlers := pillion.Handlers{UsesState: true, Tick: emitDue, TickInterval: time.Second}
	switch c.Mode {
	case "batch":
		handlers.Batch = count
	case "skim":
		handlers.Record = skim
	default:
		handlers.Record = c.obeyHeaders
	}
	return handlers, nil
}

func count(batch pillion.Batch, out *pillion.Output) error {
	out.Emit(nil, []byte(strconv.Itoa(batch.Len())))
	return nil
}

var summary = []byte(`{"id":1234567,"amount":1234.56}`)

// skim makes the same calls to the SDK as the benchmark's filter, and parses nothing.
func skim(record pillion.Record, out *pillion.Output) error {
	if _, err := record.UTF8(); err != nil {
		return err
	}
	if record.Offset()%4 == 0 {
		out.Emit(record.Key(), summary)
	}
	return nil
}

func emitDue(_ pillion.Tick, out *pillion.Output) error {
	entries, err := out.State().Scan([]byte("due:"), nil, 100)
	for _, entry := range entries {
		out.Emit(entry.Key, entry.Value)
		out.State().Delete(entry.Key)
	}
	return err
}
