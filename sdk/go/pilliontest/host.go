package pilliontest

import (
	"errors"
	"log/slog"
	"sync"

	"pillion.invalid/pillion/internal/packed"
	"pillion.invalid/pillion/internal/world"
)

var errNoState = errors.New("the plugin uses state, but did not set Handlers.UsesState")

var kindNames = [...]string{world.Counter: "counter", world.Gauge: "gauge", world.Histogram: "histogram"}

// host stands in for the sidecar.
type host struct {
	config     string
	partitions map[partitionID]*partition
	// state is that of the call's partition, or nil if the plugin asked for none.
	state store

	// mutex guards reports, since any goroutine may log.
	mutex   sync.Mutex
	reports Result
}

type partitionID struct {
	topic  string
	number int32
}

type partition struct {
	nextOffset int64
	entries    store
}

func newHost(config string) *host {
	return &host{config: config, partitions: map[partitionID]*partition{}}
}

func (h *host) partition(topic string, number int32) *partition {
	id := partitionID{topic, number}
	if h.partitions[id] == nil {
		h.partitions[id] = &partition{entries: store{}}
	}
	return h.partitions[id]
}

func (h *host) Config() []byte { return []byte(h.config) }

func (h *host) Get(keys packed.Blobs) (packed.Blobs, error) {
	if h.state == nil {
		return packed.Blobs{}, errNoState
	}
	return h.state.get(keys), nil
}

func (h *host) Scan(prefix, after []byte, limit uint32) (packed.Blobs, error) {
	if h.state == nil {
		return packed.Blobs{}, errNoState
	}
	return h.state.scan(prefix, after, limit), nil
}

func (h *host) Report(samples []world.Sample) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, s := range samples {
		h.reports.Metrics = append(h.reports.Metrics, Sample{kindNames[s.Kind], s.Name, s.Labels, s.Value})
	}
}

func (h *host) log(level slog.Level, line string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.reports.Logs = append(h.reports.Logs, Log{level, line})
}

func (h *host) takeReports() Result {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	reports := h.reports
	h.reports = Result{}
	return reports
}
