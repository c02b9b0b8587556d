package tests

import (
	"fmt"
	"math"
	"testing"
	"time"

	"pillion.invalid/pillion"
	"pillion.invalid/pillion/pilliontest"
)

func TestForwardKeepsNullEmptyAndRepeatedHeadersApart(t *testing.T) {
	headers := []pilliontest.Header{{Name: "a", Value: []byte{0xff}}, {Name: "a"}, {Name: "b", Value: []byte{}}}
	result := pilliontest.Run(t, pillion.PerRecord(func(record pillion.Record, out *pillion.Output) error {
		out.Forward(record, pillion.To("copies"), pillion.Header("b", []byte{}))
		out.Emit(record.Value(), record.Key())
		return nil
	}), pilliontest.Record{Value: []byte{}, Headers: headers[:2]})
	equal(t, result.Sent, []pilliontest.Sent{{Target: "copies", Value: []byte{}, Headers: headers}, {Key: []byte{}}})
}

func TestARecordKnowsItsPlaceEvenAfterItsCall(t *testing.T) {
	var kept []pillion.Record
	instance := start(t, pillion.Handlers{Record: func(record pillion.Record, _ *pillion.Output) error {
		kept = append(kept, record)
		return nil
	}})
	instance.Topic, instance.Partition = "orders", 3
	handle(t, instance, pilliontest.Record{Value: []byte("a"), Timestamp: time.UnixMilli(0)})
	handle(t, instance, pilliontest.Text("", "b"), pilliontest.Text("", "c"))

	var places []string
	for _, r := range kept {
		_, hasTime := r.Timestamp()
		places = append(places, fmt.Sprintf("%s %d %d %d %t %s", r.Topic(), r.Partition(), r.Offset(), r.Index(),
			hasTime, r.Value()))
	}
	equal(t, places, []string{"orders 3 0 0 true a", "orders 3 1 0 false b", "orders 3 2 1 false c"})
}

func TestJSONIsReadStrictlyAndWrittenCompactly(t *testing.T) {
	result := pilliontest.Run(t, pillion.PerRecord(func(record pillion.Record, out *pillion.Output) error {
		var value any
		if err := record.JSON(&value); err != nil {
			return err
		}
		return out.EmitJSON(nil, value)
	}), pilliontest.Text("", `{"a": ["<é>", 1]}`), pilliontest.Record{}, pilliontest.Text("", "\"\xff\""), blank)
	equal(t, result.Values(), []string{`{"a":["<é>",1]}`})
	equal(t, result.Rejected, map[int]string{
		1: "the value is null",
		2: "the value is not UTF-8",
		3: "the value is not JSON: unexpected end of JSON input",
	})
}

func TestAFailedEmitLeavesNothing(t *testing.T) {
	result := pilliontest.Run(t, pillion.PerRecord(func(_ pillion.Record, out *pillion.Output) error {
		failsWith(t, out.EmitJSON([]byte("lost"), []float64{1, math.NaN()}, pillion.To("nowhere")), "NaN")
		return out.EmitJSON(nil, 1)
	}), blank)
	equal(t, result.Sent, []pilliontest.Sent{{Value: []byte("1")}})
}

func TestOnlyEachGivesOutputsASource(t *testing.T) {
	result := pilliontest.Run(t, pillion.PerBatch(func(batch pillion.Batch, out *pillion.Output) error {
		err := batch.Each(out, func(record pillion.Record, out *pillion.Output) error {
			out.Forward(record)
			return nil
		})
		for record := range batch.Records() {
			out.Forward(record)
		}
		return err
	}), blank, blank)
	var sources []int
	for _, sent := range result.Sent {
		sources = append(sources, sent.Source)
	}
	equal(t, sources, []int{0, 1, pilliontest.WholeBatch, pilliontest.WholeBatch})
}
