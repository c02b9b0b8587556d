package pillion

import (
	"time"

	"pillion.invalid/pillion/internal/world"
)

// instance serves the host's calls with a plugin's handlers.
type instance struct {
	handlers Handlers
	host     world.Host
	// out keeps its buffers from call to call.
	out Output
}

func newInstance(handlers Handlers, host world.Host) *instance {
	i := &instance{handlers: handlers, host: host}
	i.out.state = newState(host, &i.out.effects.Writes)
	return i
}

func (i *instance) Needs() world.Needs {
	return world.Needs{State: i.handlers.UsesState, TickInterval: i.handlers.TickInterval}
}

func (i *instance) Handle(batch *world.Batch) (*world.Effects, error) {
	return i.call(func(out *Output) error {
		if i.handlers.Batch != nil {
			return i.handlers.Batch(Batch{batch}, out)
		}
		return Batch{batch}.Each(out, i.handlers.Record)
	})
}

func (i *instance) Tick(topic string, partition int32, now time.Time) (*world.Effects, error) {
	return i.call(func(out *Output) error {
		if i.handlers.Tick == nil {
			return nil
		}
		return i.handlers.Tick(Tick{topic, partition, now}, out)
	})
}

func (i *instance) call(handle func(*Output) error) (_ *world.Effects, err error) {
	i.out.reset()
	defer i.out.metrics.report(i.host)
	defer catchPanic(&err)
	return &i.out.effects, handle(&i.out)
}
