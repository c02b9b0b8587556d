package main

import (
	"slices"
	"testing"

	"pillion.invalid/pillion/pilliontest"
)

func TestOnlyLargeOrdersPass(t *testing.T) {
	result := pilliontest.Run(t, plugin,
		pilliontest.Text("a", `{"amount":5}`),
		pilliontest.Text("b", `{"amount":1000}`),
		pilliontest.Text("c", `not json`),
	)
	if want := []string{`{"amount":1000}`}; !slices.Equal(result.Values(), want) {
		t.Errorf("sent %q, want %q", result.Values(), want)
	}
	if len(result.Rejected) != 1 || result.Rejected[2] == "" {
		t.Errorf("rejected %v, want only the last record", result.Rejected)
	}
}
