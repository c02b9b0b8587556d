package pillion

import (
	"bytes"
	"encoding/json"
	"slices"

	"pillion.invalid/pillion/internal/packed"
	"pillion.invalid/pillion/internal/world"
)

// Output collects what one call does, and must not be used after it. None of it reaches the sink or the state unless
// the call succeeds. Its methods copy their arguments, so a handler may reuse its buffers.
type Output struct {
	effects world.Effects
	// source is the index of the input that is being handled.
	source  uint32
	state   State
	metrics metrics
}

// An Option changes one emitted record. It comes from [Header] or [To].
type Option struct {
	isTarget bool
	name     string
	value    []byte
}

// Header adds a header, after any that the record has.
func Header(name string, value []byte) Option { return Option{name: name, value: value} }

// To sends the record to a target that the pipeline's configuration names, instead of the default one.
func To(target string) Option { return Option{isTarget: true, name: target} }

// Emit emits a record.
func (o *Output) Emit(key, value []byte, options ...Option) { o.emit(key, value, nil, options) }

// EmitJSON emits a record whose value is compact JSON, from encoding/json. On an error it emits nothing.
func (o *Output) EmitJSON(key []byte, value any, options ...Option) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	o.Emit(key, bytes.TrimSuffix(text.Bytes(), []byte("\n")), options...)
	return nil
}

// Forward emits an input's key, value and headers unchanged.
func (o *Output) Forward(record Record, options ...Option) {
	o.emit(record.Key(), record.Value(), record.batch.Records.Headers(record.index), options)
}

// State returns the state of the call's partition. The plugin must have set [Handlers.UsesState].
func (o *Output) State() *State { return &o.state }

func (o *Output) emit(key, value []byte, headers packed.Headers, options []Option) {
	o.effects.Records.Push(key, value, headers)
	target := uint32(packed.NoIndex)
	for _, option := range options {
		if option.isTarget {
			target = o.targetIndex(option.name)
		} else {
			o.effects.Records.PushHeader(option.name, option.value)
		}
	}
	o.effects.Sources.Push(o.source)
	o.effects.Targets.Push(target)
}

func (o *Output) targetIndex(name string) uint32 {
	index := slices.Index(o.effects.TargetNames, name)
	if index < 0 {
		index = len(o.effects.TargetNames)
		o.effects.TargetNames = append(o.effects.TargetNames, name)
	}
	return uint32(index)
}

// A mark is a point that an Output can be rewound to.
type mark struct{ records, targetNames, writes int }

func (o *Output) mark() mark {
	return mark{o.effects.Sources.Len(), len(o.effects.TargetNames), len(o.state.shadowed)}
}

func (o *Output) rewind(to mark) {
	o.effects.Records.Truncate(to.records)
	o.effects.Sources.Truncate(to.records)
	o.effects.Targets.Truncate(to.records)
	o.effects.TargetNames = o.effects.TargetNames[:to.targetNames]
	o.state.rewind(to.writes)
}

func (o *Output) reset() {
	o.state.reset()
	o.rewind(mark{})
	o.effects.Rejections = nil
	o.source = packed.NoIndex
}
