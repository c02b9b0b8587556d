// This plugin drops records whose id was seen a short time ago.
package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
	"pillion.invalid/pillion"
)

type config struct {
	// Field is the path of the id in the JSON value. Without it, the id is the key.
	Field string `json:"field"`
	// Within is how long an id is remembered, such as "10m".
	Within string `json:"within"`
}

type dedupe struct {
	field  string
	within time.Duration
}

var plugin = pillion.Configured(func(c config) (pillion.Handlers, error) {
	within, err := time.ParseDuration(c.Within)
	if err != nil || within <= 0 {
		return pillion.Handlers{}, fmt.Errorf(`"within" must be a positive duration such as "10m", not %q`, c.Within)
	}
	return pillion.Handlers{Batch: dedupe{c.Field, within}.handle, UsesState: true}, nil
})

func init() { pillion.Export(plugin) }

func main() {}

func (d dedupe) handle(batch pillion.Batch, out *pillion.Output) error {
	ids, flaws := make([][]byte, batch.Len()), make([]error, batch.Len())
	var wanted [][]byte
	for record := range batch.Records() {
		i := record.Index()
		if ids[i], flaws[i] = d.id(record); ids[i] != nil {
			wanted = append(wanted, ids[i])
		}
	}
	// One trip to the host for the batch. Get then answers from that, and from what earlier records have put.
	if _, err := out.State().GetMany(wanted); err != nil {
		return err
	}
	return batch.Each(out, func(record pillion.Record, out *pillion.Output) error {
		if record.Value() == nil {
			// A tombstone repeats the key of what it deletes, and must not be taken for a duplicate of it.
			out.Forward(record)
			return nil
		}
		if flaw := flaws[record.Index()]; flaw != nil {
			return flaw
		}
		return d.forwardOnce(ids[record.Index()], record, out)
	})
}

func (d dedupe) forwardOnce(id []byte, record pillion.Record, out *pillion.Output) error {
	seen, err := out.State().Get(id)
	if err != nil {
		return err
	}
	if seen != nil {
		out.Count("duplicates", 1, "topic", record.Topic())
		return nil
	}
	out.State().PutFor(id, []byte{}, d.within)
	out.Forward(record)
	return nil
}

// id returns a digest, so that an entry in the state is small however long the id is.
func (d dedupe) id(record pillion.Record) ([]byte, error) {
	id := record.Key()
	if d.field != "" {
		var err error
		if id, err = d.fieldOf(record); err != nil {
			return nil, err
		}
	} else if id == nil {
		return nil, errors.New("the key is null")
	}
	digest := sha256.Sum256(id)
	return digest[:16], nil
}

func (d dedupe) fieldOf(record pillion.Record) ([]byte, error) {
	text, err := record.Text()
	if err != nil {
		return nil, err
	}
	if !gjson.Valid(text) {
		return nil, errors.New("the value is not JSON")
	}
	switch id := gjson.Get(text, d.field); id.Type {
	case gjson.String:
		return []byte(id.Str), nil
	case gjson.Number:
		return []byte(id.Raw), nil
	default:
		return nil, fmt.Errorf("`%s` is not a string or a number", d.field)
	}
}
