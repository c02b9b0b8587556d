package tests

import (
	"errors"
	"fmt"
	"regexp"
	"testing"
	"time"

	"pillion.invalid/pillion"
	"pillion.invalid/pillion/pilliontest"
)

// failOnRequest first leaves an output and a write, which the failure must take back.
var failOnRequest = pillion.Handlers{UsesState: true, Record: func(record pillion.Record, out *pillion.Output) error {
	out.Forward(record, pillion.To(string(record.Value())))
	out.State().Put(record.Value(), []byte("seen"))
	switch string(record.Value()) {
	case "reject":
		return pillion.Reject("no")
	case "error":
		return errors.New("broken")
	case "retry":
		return fmt.Errorf("the store: %w", pillion.RetryAfter("busy", time.Second))
	case "panic":
		for range record.Headers() { // This puts frames of the SDK's among the plugin's.
			explode(nil)
		}
	}
	return nil
}}

func explode(empty []int) { empty[0]++ }

func values(texts ...string) (records []pilliontest.Record) {
	for _, text := range texts {
		records = append(records, pilliontest.Record{Value: []byte(text)})
	}
	return records
}

func TestARejectedRecordLeavesNothingAndTheRestGoOn(t *testing.T) {
	instance := start(t, failOnRequest)
	result := handle(t, instance, values("a", "reject", "error", "b")...)
	equal(t, result.Sent, []pilliontest.Sent{
		{Source: 0, Target: "a", Value: []byte("a")},
		{Source: 3, Target: "b", Value: []byte("b")},
	})
	equal(t, result.Rejected, map[int]string{1: "no", 2: "broken"})
	equal(t, instance.State(), map[string]string{"a": "seen", "b": "seen"})
}

func TestAWrappedRetryEndsTheCallAndLeavesNothingForTheNext(t *testing.T) {
	instance := start(t, failOnRequest)
	_, err := instance.Handle(values("a", "reject", "retry")...)
	failsWith(t, err, "the store: busy")
	delay, _ := pilliontest.RetryDelay(err)
	equal(t, delay, time.Second)

	result := handle(t, instance, values("b")...)
	equal(t, result.Values(), []string{"b"})
	equal(t, len(result.Rejected), 0)
	equal(t, instance.State(), map[string]string{"b": "seen"})
}

func TestAPanicFailsTheCallWithOnlyThePluginsFrames(t *testing.T) {
	record := pilliontest.Record{Value: []byte("panic"), Headers: []pilliontest.Header{{}}}
	_, err := start(t, failOnRequest).Handle(record)
	want := regexp.MustCompile(`^panic: runtime error: index out of range .*\n` +
		`at tests\.explode \(failures_test\.go:\d+\)(\nat tests\.\S+ \(failures_test\.go:\d+\))+$`)
	if _, isRetry := pilliontest.RetryDelay(err); err == nil || isRetry || !want.MatchString(err.Error()) {
		t.Errorf("got the error %v", err)
	}
}

func TestSetUpSaysWhatIsWrong(t *testing.T) {
	plugin := pillion.Configured(func(config struct{ Size int }) (pillion.Handlers, error) {
		return pillion.Handlers{}, fmt.Errorf("refused %d", 10/config.Size)
	})
	for config, want := range map[string]string{
		`{"size": 2}`:   "refused 5",
		`{"size": "2"}`: "the configuration does not fit",
		`{}`:            "panic: runtime error: integer divide by zero",
	} {
		_, err := pilliontest.Start(plugin, config)
		failsWith(t, err, want)
	}

	_, err := pilliontest.Start(pillion.PerRecord(nil), "{}")
	failsWith(t, err, "exactly one of Record and Batch")
	_, err = pilliontest.Start(pluginOf(pillion.Handlers{Record: failOnRequest.Record, TickInterval: 1}), "{}")
	failsWith(t, err, "Tick and a positive TickInterval")
}
