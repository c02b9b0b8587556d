package pilliontest

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	"pillion.invalid/pillion/internal/packed"
	"pillion.invalid/pillion/internal/world"
)

// store is one partition's state.
type store map[string]entry

type entry struct {
	value []byte
	// expires is the zero time for never.
	expires time.Time
}

func (s store) get(keys packed.Blobs) (values packed.Blobs) {
	for i := range keys.Len() {
		values.Push(s[string(keys.At(i))].value)
	}
	return values
}

func (s store) scan(prefix, after []byte, limit uint32) (entries packed.Blobs) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if limit > 0 && strings.HasPrefix(key, string(prefix)) && (after == nil || key > string(after)) {
			entries.Push([]byte(key))
			entries.Push(s[key].value)
			limit--
		}
	}
	return entries
}

func (s store) apply(writes *world.Writes, now time.Time) {
	for i := range writes.Lifetimes.Len() {
		key, written := string(writes.Entries.At(2*i)), entry{value: bytes.Clone(writes.Entries.At(2*i + 1))}
		if lifetime := writes.Lifetimes.At(i); lifetime != world.Forever {
			written.expires = time.UnixMilli(now.UnixMilli() + lifetime)
		}
		if written.value == nil {
			delete(s, key)
		} else {
			s[key] = written
		}
	}
}

func (s store) expire(now time.Time) {
	maps.DeleteFunc(s, func(_ string, e entry) bool { return !e.expires.IsZero() && !now.Before(e.expires) })
}

func (s store) snapshot() map[string]string {
	values := map[string]string{}
	for key, e := range s {
		values[key] = string(e.value)
	}
	return values
}
