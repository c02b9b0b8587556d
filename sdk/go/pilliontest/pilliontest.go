// Package pilliontest runs a plugin natively, under go test, with state in memory.
package pilliontest

import (
	"errors"
	"log"
	"log/slog"
	"sync"
	"testing"
	"time"

	"pillion.invalid/pillion"
	"pillion.invalid/pillion/internal/logs"
	"pillion.invalid/pillion/internal/world"
)

// An Instance is a plugin that has been set up. Its fields may be changed between calls.
type Instance struct {
	// Topic and Partition are those of the next call: at first, partition 0 of "test". Each has its own state, and
	// its own offsets from 0.
	Topic     string
	Partition int32
	// Now is the time that ticks are given and that state expires by. It stands still unless the test moves it.
	Now time.Time

	guest world.Guest
	host  *host
}

// Run sets up a plugin that needs no configuration, and gives it one batch. An error fails the test.
func Run(t testing.TB, plugin pillion.Plugin, records ...Record) Result {
	t.Helper()
	instance, err := Start(plugin, "{}")
	if err != nil {
		t.Fatalf("the plugin refused to start: %v", err)
	}
	result, err := instance.Handle(records...)
	if err != nil {
		t.Fatalf("the call had no effects: %v", err)
	}
	return result
}

// Start sets up a plugin. config is a JSON object. What the set-up logs is in the first call's result.
func Start(plugin pillion.Plugin, config string) (*Instance, error) {
	i := &Instance{Topic: "test", Now: time.Now().Truncate(time.Millisecond), host: newHost(config)}
	defer i.captureLogs()()
	var err error
	if i.guest, err = plugin(i.host); err != nil {
		return nil, err
	}
	return i, nil
}

// Handle gives the plugin one batch. After an error, which is a retry, a panic or a batch handler's own, the result
// has only logs and metrics, and the state and the offsets are as before.
func (i *Instance) Handle(records ...Record) (Result, error) {
	if len(records) == 0 {
		return Result{}, errors.New("a batch is never empty")
	}
	partition := i.host.partition(i.Topic, i.Partition)
	batch := pack(records, partition.nextOffset)
	batch.Topic, batch.Partition = i.Topic, i.Partition
	result, err := i.call(func() (*world.Effects, error) { return i.guest.Handle(batch) })
	if err == nil {
		partition.nextOffset += int64(len(records))
	}
	return result, err
}

// Tick moves Now on by the plugin's tick interval, and calls its tick handler.
func (i *Instance) Tick() (Result, error) {
	interval := i.guest.Needs().TickInterval
	if interval == 0 {
		return Result{}, errors.New("the plugin did not ask for ticks")
	}
	i.Now = i.Now.Add(interval)
	return i.call(func() (*world.Effects, error) { return i.guest.Tick(i.Topic, i.Partition, i.Now) })
}

// State returns the entries of the current partition that have not expired.
func (i *Instance) State() map[string]string { return i.store().snapshot() }

// RetryDelay reports whether err asks for a retry, and after how long.
func RetryDelay(err error) (delay time.Duration, isRetry bool) {
	if retry, ok := errors.AsType[*world.Retry](err); ok {
		return retry.After, true
	}
	return 0, false
}

func (i *Instance) store() store {
	entries := i.host.partition(i.Topic, i.Partition).entries
	entries.expire(i.Now)
	return entries
}

func (i *Instance) call(export func() (*world.Effects, error)) (Result, error) {
	defer i.captureLogs()()
	if i.guest.Needs().State {
		i.host.state = i.store()
	}
	effects, err := export()
	result := i.host.takeReports()
	if err != nil {
		return result, err
	}
	if i.host.state == nil && effects.Writes.Lifetimes.Len() > 0 {
		return result, errNoState
	}
	i.host.state.apply(&effects.Writes, i.Now)
	result.Sent, result.Rejected = unpackSent(effects), unpackRejected(effects)
	return result, nil
}

// oneCall makes parallel tests take turns, because there is only one default logger.
var oneCall sync.Mutex

func (i *Instance) captureLogs() (restore func()) {
	oneCall.Lock()
	logger, writer, flags := slog.Default(), log.Writer(), log.Flags()
	slog.SetDefault(logs.New(i.host.log))
	return func() {
		slog.SetDefault(logger)
		log.SetOutput(writer)
		log.SetFlags(flags)
		oneCall.Unlock()
	}
}
