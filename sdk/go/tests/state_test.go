package tests

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pillion.invalid/pillion"
	"pillion.invalid/pillion/internal/packed"
	"pillion.invalid/pillion/internal/world"
	"pillion.invalid/pillion/pilliontest"
)

// model is a plain map to which everything is done that is done to the state.
type model map[string]string

func (m model) step(t *testing.T, rng *rand.Rand, state *pillion.State) {
	word := func() []byte { return []byte([]string{"", "a", "b", "aa", "ab", "a\xff", "ba"}[rng.IntN(7)]) }
	key, other := word(), word()
	switch rng.IntN(6) {
	case 0:
		state.Delete(key)
		delete(m, string(key))
	case 1, 2:
		state.Put(key, other)
		m[string(key)] = string(other)
	case 3:
		value, err := state.Get(key)
		equal(t, err, nil)
		equal(t, value, m.get(key))
		clear(value) // It is the caller's, so this must change nothing.
	case 4:
		values, err := state.GetMany([][]byte{key, other, key})
		equal(t, err, nil)
		equal(t, values, [][]byte{m.get(key), m.get(other), m.get(key)})
	default:
		if rng.IntN(2) == 0 {
			other = nil
		}
		limit := rng.IntN(4)
		entries, err := state.Scan(key, other, limit)
		equal(t, err, nil)
		equal(t, entries, m.scan(key, other, limit))
	}
}

func (m model) get(key []byte) []byte {
	if value, ok := m[string(key)]; ok {
		return []byte(value)
	}
	return nil
}

func (m model) scan(prefix, after []byte, limit int) (entries []pillion.Entry) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if len(entries) < limit && strings.HasPrefix(key, string(prefix)) && (after == nil || key > string(after)) {
			entries = append(entries, pillion.Entry{Key: []byte(key), Value: []byte(m[key])})
		}
	}
	return entries
}

func TestStateReadsLikeAMapThroughCallsAndRejections(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, kept := rand.New(rand.NewPCG(seed, 0)), model{}
			shuffle := func(_ pillion.Record, out *pillion.Output) error {
				changed := maps.Clone(kept)
				for range rng.IntN(6) {
					changed.step(t, rng, out.State())
				}
				if rng.IntN(3) == 0 {
					return pillion.Reject("taken back")
				}
				kept = changed
				return nil
			}
			instance := start(t, pillion.Handlers{Record: shuffle, UsesState: true})
			for range 8 {
				handle(t, instance, blank, blank, blank, blank)
				equal(t, instance.State(), kept)
			}
		})
	}
}

type countingHost struct {
	world.Host
	asked []int
}

func (h *countingHost) Get(keys packed.Blobs) (packed.Blobs, error) {
	h.asked = append(h.asked, keys.Len())
	return h.Host.Get(keys)
}

func TestAKeyIsFetchedOnceInACall(t *testing.T) {
	a, b, c := []byte("a"), []byte("b"), []byte("c")
	plugin := pluginOf(pillion.Handlers{UsesState: true, Record: func(_ pillion.Record, out *pillion.Output) error {
		out.State().Put(c, c)
		if _, err := out.State().GetMany([][]byte{a, b, c}); err != nil {
			return err
		}
		_, err := out.State().Get(b)
		return err
	}})
	var counter countingHost
	instance, err := pilliontest.Start(func(host world.Host) (world.Guest, error) {
		counter.Host = host
		return plugin(&counter)
	}, "{}")
	equal(t, err, nil)
	handle(t, instance, blank, blank)
	handle(t, instance, blank)
	equal(t, counter.asked, []int{2, 2})
}

func TestEntriesExpireAndBelongToAPartition(t *testing.T) {
	instance := start(t, pillion.Handlers{
		UsesState: true,
		Record: func(_ pillion.Record, out *pillion.Output) error {
			out.State().Put([]byte("lasting"), []byte("1"))
			out.State().PutFor([]byte("brief"), []byte("2"), time.Second+time.Microsecond)
			out.State().PutFor([]byte("past"), []byte("3"), -time.Millisecond)
			return nil
		},
		TickInterval: time.Second,
		Tick: func(tick pillion.Tick, out *pillion.Output) error {
			entries, err := out.State().Scan(nil, nil, 10)
			out.Emit(nil, fmt.Appendf(nil, "%s/%d at %d: %s", tick.Topic, tick.Partition, tick.Now.Unix(), entries))
			return err
		},
	})
	instance.Now = time.Unix(10, 0)
	handle(t, instance, blank)
	ticks := func(want string) {
		t.Helper()
		result, err := instance.Tick()
		equal(t, err, nil)
		equal(t, result.Sent, []pilliontest.Sent{{Source: pilliontest.WholeBatch, Value: []byte(want)}})
	}
	ticks("test/0 at 11: [{brief 2} {lasting 1}]")
	ticks("test/0 at 12: [{lasting 1}]")
	instance.Partition = 1
	ticks("test/1 at 13: []")
}

func TestStateMustBeAskedFor(t *testing.T) {
	_, err := start(t, pillion.Handlers{Record: func(_ pillion.Record, out *pillion.Output) error {
		_, err := out.State().Get(nil)
		failsWith(t, err, "UsesState")
		out.State().Delete(nil)
		return nil
	}}).Handle(blank)
	failsWith(t, err, "UsesState")
}
