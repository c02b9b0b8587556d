package pillion

import (
	"encoding/binary"
	"slices"

	"pillion.invalid/pillion/internal/world"
)

// Count adds amount to a counter. As for all metrics, labels alternates names and values, and neither a rejection nor
// a retry takes it back.
func (o *Output) Count(name string, amount float64, labels ...string) {
	o.metrics.series(world.Counter, name, labels).Value += amount
}

// Gauge sets a gauge.
func (o *Output) Gauge(name string, value float64, labels ...string) {
	o.metrics.series(world.Gauge, name, labels).Value = value
}

// Observe adds value to a histogram.
func (o *Output) Observe(name string, value float64, labels ...string) {
	o.metrics.add(world.Histogram, name, labels).Value = value
}

// metrics gathers one call's samples, so that they cross to the host together.
type metrics struct {
	samples []world.Sample
	// indexes finds the one sample of a counter or a gauge.
	indexes map[string]int
	key     []byte
}

func (m *metrics) series(kind world.Kind, name string, labels []string) *world.Sample {
	m.key = appendSized(append(m.key[:0], byte(kind)), name)
	for _, label := range labels {
		m.key = appendSized(m.key, label)
	}
	if index, ok := m.indexes[string(m.key)]; ok {
		return &m.samples[index]
	}
	if m.indexes == nil {
		m.indexes = map[string]int{}
	}
	sample := m.add(kind, name, labels)
	m.indexes[string(m.key)] = len(m.samples) - 1
	return sample
}

func (m *metrics) add(kind world.Kind, name string, labels []string) *world.Sample {
	if len(labels)%2 != 0 {
		panic("the labels of the metric " + name + " must be pairs of a name and a value")
	}
	m.samples = append(m.samples, world.Sample{Name: name, Kind: kind, Labels: slices.Clone(labels)})
	return &m.samples[len(m.samples)-1]
}

func (m *metrics) report(host world.Host) {
	if len(m.samples) > 0 {
		host.Report(m.samples)
		m.samples, m.indexes = nil, nil
	}
}

func appendSized(key []byte, text string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text))), text...)
}
