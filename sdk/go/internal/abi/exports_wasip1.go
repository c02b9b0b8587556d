package abi

import (
	"errors"
	"structs"
	"time"

	"pillion.invalid/pillion/internal/packed"
	"pillion.invalid/pillion/internal/world"
)

// Each case of a result has a struct of its own. A result's payload starts at byte 8, because of a u64 in it.

type optionalMillis struct {
	_      structs.HostLayout
	some   bool
	millis int64
}

type needsResult struct {
	_            structs.HostLayout
	isError      uint64
	state        bool
	tickInterval optionalMillis
}

type refusalResult struct {
	_       structs.HostLayout
	isError uint64
	reason  span
}

type effectsResult struct {
	_                                         structs.HostLayout
	isError                                   uint64
	records                                   blobs
	sources, targets, targetNames, rejections span
	entries                                   blobs
	lifetimes                                 span
}

type rejection struct {
	_      structs.HostLayout
	source uint32
	reason span
}

type failureResult struct {
	_        structs.HostLayout
	isError  uint64
	isFailed uint64
	reason   span
	after    optionalMillis
}

var guest world.Guest

// staticcheck does not know that the host calls these.
var _ = []any{exportedInit, exportedHandle, exportedTick, realloc}

//go:wasmexport pillion:plugin/handler@1.0.0#init
func exportedInit() uint32 {
	err := errors.New("it has no handler; call pillion.Export from func init, because func main never runs")
	if Plugin != nil {
		guest, err = Plugin(host{})
	}
	if err != nil {
		return result(refusalResult{isError: 1, reason: lendText(err.Error())})
	}
	needs := guest.Needs()
	return result(needsResult{state: needs.State, tickInterval: millis(needs.TickInterval)})
}

//go:wasmexport pillion:plugin/handler@1.0.0#handle
func exportedHandle(
	topic, topicLength uint32, partition int32,
	offsets, offsetsLength, timestamps, timestampsLength, ends, endsLength, data, dataLength uint32,
) uint32 {
	beginCall()
	return outcome(guest.Handle(&world.Batch{
		Topic:      string(claim(span{address: topic, length: topicLength})),
		Partition:  partition,
		Offsets:    claim(span{address: offsets, length: offsetsLength}),
		Timestamps: claim(span{address: timestamps, length: timestampsLength}),
		Records: packed.Records{Blobs: claimBlobs(blobs{
			ends: span{address: ends, length: endsLength},
			data: span{address: data, length: dataLength},
		})},
	}))
}

//go:wasmexport pillion:plugin/handler@1.0.0#tick
func exportedTick(topic, topicLength uint32, partition int32, now int64) uint32 {
	beginCall()
	return outcome(guest.Tick(string(claim(span{address: topic, length: topicLength})), partition, time.UnixMilli(now)))
}

func beginCall() {
	reclaim(0)
	pace()
}

func outcome(effects *world.Effects, err error) uint32 {
	if err != nil {
		failure := failureResult{isError: 1, isFailed: 1, reason: lendText(err.Error())}
		if retry, ok := errors.AsType[*world.Retry](err); ok {
			failure.isFailed, failure.after = 0, millis(retry.After)
		}
		return result(failure)
	}
	return result(effectsResult{
		records:     lendBlobs(effects.Records.Blobs),
		sources:     lend(effects.Sources),
		targets:     lend(effects.Targets),
		targetNames: lendEach(effects.TargetNames, lendText),
		rejections: lendEach(effects.Rejections, func(r world.Rejection) rejection {
			return rejection{source: r.Source, reason: lendText(r.Reason)}
		}),
		entries:   lendBlobs(effects.Writes.Entries),
		lifetimes: lend(effects.Writes.Lifetimes),
	})
}

// result leaves room after value, because the host wants the result's largest case to fit in memory.
func result[T any](value T) uint32 {
	type roomy struct {
		_     structs.HostLayout
		value T
		_     effectsResult
	}
	return lend([]roomy{{value: value}}).address
}

func millis(d time.Duration) optionalMillis {
	return optionalMillis{some: d > 0, millis: world.Millis(d)}
}
