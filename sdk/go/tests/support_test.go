// Package tests uses the SDK from outside, as a plugin does.
package tests

import (
	"reflect"
	"strings"
	"testing"

	"pillion.invalid/pillion"
	"pillion.invalid/pillion/pilliontest"
)

var blank = pilliontest.Text("", "")

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func failsWith(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v, want one with %q", err, part)
	}
}

func pluginOf(handlers pillion.Handlers) pillion.Plugin {
	return pillion.Configured(func(struct{}) (pillion.Handlers, error) { return handlers, nil })
}

func start(t *testing.T, handlers pillion.Handlers) *pilliontest.Instance {
	t.Helper()
	instance, err := pilliontest.Start(pluginOf(handlers), "{}")
	equal(t, err, nil)
	return instance
}

func handle(t *testing.T, instance *pilliontest.Instance, records ...pilliontest.Record) pilliontest.Result {
	t.Helper()
	result, err := instance.Handle(records...)
	equal(t, err, nil)
	return result
}
