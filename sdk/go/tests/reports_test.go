package tests

import (
	"log"
	"log/slog"
	"testing"

	"pillion.invalid/pillion"
	"pillion.invalid/pillion/pilliontest"
)

func TestSlogAndLogReachTheLog(t *testing.T) {
	before := slog.Default()
	result := pilliontest.Run(t, pillion.PerRecord(func(pillion.Record, *pillion.Output) error {
		slog.Debug("two words")
		slog.With("a", 1).WithGroup("g").Error("failed", "why", "no room")
		log.Printf("plain %d", 2)
		return nil
	}), blank)
	equal(t, result.Logs, []pilliontest.Log{
		{Level: slog.LevelDebug, Line: "two words"},
		{Level: slog.LevelError, Line: `failed a=1 g.why="no room"`},
		{Level: slog.LevelInfo, Line: "plain 2"},
	})
	equal(t, slog.Default() == before, true)
}

func TestMetricsAreGatheredForEachCall(t *testing.T) {
	instance := start(t, pillion.Handlers{Record: func(record pillion.Record, out *pillion.Output) error {
		out.Count("seen", 2, "a", "bc")
		out.Count("seen", 1, "ab", "c")
		out.Gauge("depth", float64(record.Index()+7))
		out.Observe("size", 1.5)
		return nil
	}})
	for range 2 {
		equal(t, handle(t, instance, blank, blank).Metrics, []pilliontest.Sample{
			{Kind: "counter", Name: "seen", Labels: []string{"a", "bc"}, Value: 4},
			{Kind: "counter", Name: "seen", Labels: []string{"ab", "c"}, Value: 2},
			{Kind: "gauge", Name: "depth", Value: 8},
			{Kind: "histogram", Name: "size", Value: 1.5},
			{Kind: "histogram", Name: "size", Value: 1.5},
		})
	}
}

func TestALabelWithoutAValueIsNamed(t *testing.T) {
	_, err := start(t, pillion.Handlers{Record: func(_ pillion.Record, out *pillion.Output) error {
		out.Count("seen", 1, "kind")
		return nil
	}}).Handle(blank)
	failsWith(t, err, "the labels of the metric seen")
}
