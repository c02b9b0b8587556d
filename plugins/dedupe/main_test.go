package main

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pillion.invalid/pillion/pilliontest"
)

func start(t *testing.T, config string) *pilliontest.Instance {
	t.Helper()
	instance, err := pilliontest.Start(plugin, config)
	if err != nil {
		t.Fatal(err)
	}
	return instance
}

// passes checks which records of a batch, by index, come out.
func passes(t *testing.T, instance *pilliontest.Instance, want []int, batch ...pilliontest.Record) pilliontest.Result {
	t.Helper()
	result, err := instance.Handle(batch...)
	var got []int
	for _, sent := range result.Sent {
		got = append(got, sent.Source)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("passed %v with the error %v, want %v", got, err, want)
	}
	return result
}

func value(text string) pilliontest.Record { return pilliontest.Text("k", text) }

func TestAnIDPassesOnceUntilItsTimeIsUp(t *testing.T) {
	instance := start(t, `{"field": "id", "within": "10m"}`)
	a, b := value(`{"id": "a"}`), value(`{"id": "b"}`)
	result := passes(t, instance, []int{0}, a, a, value(`{"id": "\u0061"}`))
	if len(result.Metrics) != 1 || result.Metrics[0].Value != 2 {
		t.Errorf("measured %v, want 2 duplicates", result.Metrics)
	}

	instance.Now = instance.Now.Add(9 * time.Minute)
	passes(t, instance, []int{1}, a, b)
	instance.Now = instance.Now.Add(time.Minute)
	passes(t, instance, []int{0}, a, b)
}

func TestLargeNumbersInANestedFieldStayApart(t *testing.T) {
	passes(t, start(t, `{"field": "order.id", "within": "1s"}`), []int{0, 1},
		value(`{"order": {"id": 9007199254740992}}`), value(`{"order": {"id": 9007199254740993}}`))
}

func TestWithoutAFieldTheKeyIsTheIDAndTombstonesPass(t *testing.T) {
	result := passes(t, start(t, `{"within": "1h"}`), []int{0, 2, 3},
		pilliontest.Text("a", "1"), pilliontest.Text("a", "2"), pilliontest.Text("b", "1"),
		pilliontest.Record{Key: []byte("a")}, pilliontest.Record{Value: []byte("1")})
	if want := map[int]string{4: "the key is null"}; !maps.Equal(result.Rejected, want) {
		t.Errorf("rejected %v, want %v", result.Rejected, want)
	}
}

func TestARecordWithoutAnIDIsRejected(t *testing.T) {
	result := passes(t, start(t, `{"field": "id", "within": "1h"}`), []int{2},
		value(`{"id": 1`), value(`{"id": null}`), value(`{"id": 1}`))
	want := map[int]string{0: "the value is not JSON", 1: "`id` is not a string or a number"}
	if !maps.Equal(result.Rejected, want) {
		t.Errorf("rejected %v, want %v", result.Rejected, want)
	}
}

func TestABadTimeStopsTheStart(t *testing.T) {
	for _, config := range []string{`{}`, `{"within": "soon"}`, `{"within": "0s"}`} {
		if _, err := pilliontest.Start(plugin, config); err == nil || !strings.Contains(err.Error(), "within") {
			t.Errorf("%s: got the error %v", config, err)
		}
	}
}

func TestAMisspeltSettingStopsTheStart(t *testing.T) {
	_, err := pilliontest.Start(plugin, `{"feild": "id", "within": "1h"}`)
	if err == nil || !strings.Contains(err.Error(), "feild") {
		t.Errorf("got the error %v", err)
	}
}
