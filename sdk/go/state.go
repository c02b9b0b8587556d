package pillion

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"pillion.invalid/pillion/internal/packed"
	"pillion.invalid/pillion/internal/world"
)

// State is a partition's keys and values. Reads see the call's own writes, and return slices that are the caller's.
// A nil key is the empty key.
type State struct {
	host   world.Host
	writes *world.Writes
	// latest holds the index of the last write to each key.
	latest map[string]int
	// shadowed holds, for each write, the index of the one before it to the same key, or -1.
	shadowed []int
	// fetched holds the host's answers, which cannot change during a call.
	fetched map[string][]byte
}

func newState(host world.Host, writes *world.Writes) State {
	return State{host: host, writes: writes, latest: map[string]int{}, fetched: map[string][]byte{}}
}

// An Entry is one result of [State.Scan].
type Entry struct{ Key, Value []byte }

// Get returns the value of key, or nil if it has none.
func (s *State) Get(key []byte) ([]byte, error) {
	if value, ok := s.known(key); ok {
		return bytes.Clone(value), nil
	}
	values, err := s.GetMany([][]byte{key})
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// GetMany returns the value of each key, or nil, with at most one call to the host. No later read in this call
// fetches those keys again.
func (s *State) GetMany(keys [][]byte) ([][]byte, error) {
	var missing packed.Blobs
	for _, key := range keys {
		if _, ok := s.known(key); !ok {
			missing.Push(notNull(key))
		}
	}
	if err := s.fetch(missing); err != nil {
		return nil, err
	}
	values := make([][]byte, len(keys))
	for i, key := range keys {
		value, _ := s.known(key)
		values[i] = bytes.Clone(value)
	}
	return values, nil
}

// Put stores value for good. A nil value deletes the key, as a tombstone does.
func (s *State) Put(key, value []byte) { s.write(key, value, world.Forever) }

// PutFor is like [State.Put], but the entry expires after lifetime. One that is not positive deletes the key.
func (s *State) PutFor(key, value []byte, lifetime time.Duration) {
	if lifetime <= 0 {
		s.Delete(key)
		return
	}
	s.write(key, value, world.Millis(lifetime))
}

// Delete removes key, if it is there.
func (s *State) Delete(key []byte) { s.Put(key, nil) }

// Scan returns up to limit entries, in key order, whose key starts with prefix and sorts after the key after. With a
// nil after, it starts at the first.
func (s *State) Scan(prefix, after []byte, limit int) ([]Entry, error) {
	if limit <= 0 {
		return nil, nil
	}
	merged, deletes := map[string][]byte{}, uint64(0)
	for key, index := range s.latest {
		if strings.HasPrefix(key, string(prefix)) && (after == nil || key > string(after)) {
			if merged[key] = s.written(index); merged[key] == nil {
				deletes++
			}
		}
	}
	// Each of the call's deletes may hide one of the host's entries.
	stored, err := s.host.Scan(prefix, after, uint32(min(uint64(limit)+deletes, math.MaxUint32)))
	if err != nil {
		return nil, err
	}
	for i := 0; i < stored.Len(); i += 2 {
		if _, ok := merged[string(stored.At(i))]; !ok {
			merged[string(stored.At(i))] = stored.At(i + 1)
		}
	}
	var entries []Entry
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		if value := merged[key]; value != nil && len(entries) < limit {
			entries = append(entries, Entry{[]byte(key), bytes.Clone(value)})
		}
	}
	return entries, nil
}

func (s *State) known(key []byte) (value []byte, ok bool) {
	if index, ok := s.latest[string(key)]; ok {
		return s.written(index), true
	}
	value, ok = s.fetched[string(key)]
	return value, ok
}

func (s *State) fetch(keys packed.Blobs) error {
	if keys.Len() == 0 {
		return nil
	}
	values, err := s.host.Get(keys)
	if err != nil {
		return err
	}
	for i := range keys.Len() {
		s.fetched[string(keys.At(i))] = values.At(i)
	}
	return nil
}

func (s *State) written(index int) []byte { return s.writes.Entries.At(2*index + 1) }

func (s *State) write(key, value []byte, lifetime int64) {
	before, ok := s.latest[string(key)]
	if !ok {
		before = -1
	}
	s.latest[string(key)] = len(s.shadowed)
	s.shadowed = append(s.shadowed, before)
	s.writes.Entries.Push(notNull(key))
	s.writes.Entries.Push(value)
	s.writes.Lifetimes.Push(lifetime)
}

// rewind takes back all writes but the first keep.
func (s *State) rewind(keep int) {
	for index := len(s.shadowed) - 1; index >= keep; index-- {
		key := string(s.writes.Entries.At(2 * index))
		if before := s.shadowed[index]; before >= 0 {
			s.latest[key] = before
		} else {
			delete(s.latest, key)
		}
	}
	s.shadowed = s.shadowed[:keep]
	s.writes.Entries.Truncate(2 * keep)
	s.writes.Lifetimes.Truncate(keep)
}

func (s *State) reset() {
	clear(s.latest)
	clear(s.fetched)
	s.shadowed = s.shadowed[:0]
	s.rewind(0)
}

func notNull(key []byte) []byte {
	if key == nil {
		return []byte{}
	}
	return key
}
