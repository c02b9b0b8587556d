package abi

import (
	"errors"
	"log/slog"
	"structs"

	"pillion.invalid/pillion/internal/logs"
	"pillion.invalid/pillion/internal/packed"
	"pillion.invalid/pillion/internal/world"
)

//go:wasmimport pillion:plugin/log@1.0.0 log
func importedLog(level, message, messageLength uint32)

//go:wasmimport pillion:plugin/metrics@1.0.0 report
func importedReport(samples, count uint32)

//go:wasmimport pillion:plugin/config@1.0.0 json
func importedConfig(answer uint32)

//go:wasmimport pillion:plugin/state@1.0.0 get
func importedGet(ends, endsLength, data, dataLength, answer uint32)

//go:wasmimport pillion:plugin/state@1.0.0 scan
func importedScan(prefix, prefixLength uint32, hasAfter bool, after, afterLength, limit, answer uint32)

// answer is where an import writes its result. It is global because a stack may move while the host allocates.
var answer [5]uint32

type sample struct {
	_      structs.HostLayout
	name   span
	kind   world.Kind
	labels span
	value  float64
}

func init() { slog.SetDefault(logs.New(log)) }

func log(level slog.Level, line string) {
	defer reclaim(len(lent))
	// slog's four levels are 4 apart, and the host numbers them from 0.
	number := (min(max(level, slog.LevelDebug), slog.LevelError) - slog.LevelDebug) / 4
	message := lendText(line)
	importedLog(uint32(number), message.address, message.length)
}

type host struct{}

func (host) Config() []byte {
	importedConfig(addressOf(&answer))
	return claim(answerSpan(0))
}

func (host) Report(samples []world.Sample) {
	defer reclaim(len(lent))
	list := lendEach(samples, func(s world.Sample) sample {
		labels := lendEach(s.Labels, lendText)
		labels.length /= 2 // Two strings in a row are a tuple.
		return sample{name: lendText(s.Name), kind: s.Kind, labels: labels, value: s.Value}
	})
	importedReport(list.address, list.length)
}

func (host) Get(keys packed.Blobs) (packed.Blobs, error) {
	defer reclaim(len(lent))
	pace()
	k := lendBlobs(keys)
	importedGet(k.ends.address, k.ends.length, k.data.address, k.data.length, addressOf(&answer))
	return stateAnswer()
}

func (host) Scan(prefix, after []byte, limit uint32) (packed.Blobs, error) {
	defer reclaim(len(lent))
	pace()
	p, a := lend(prefix), lend(after)
	importedScan(p.address, p.length, after != nil, a.address, a.length, limit, addressOf(&answer))
	return stateAnswer()
}

// stateAnswer reads a result<blobs, state-error>. The host writes only the low byte of a case's number.
func stateAnswer() (packed.Blobs, error) {
	if uint8(answer[0]) != 0 {
		return packed.Blobs{}, errors.New(string(claim(answerSpan(2))))
	}
	return claimBlobs(blobs{ends: answerSpan(1), data: answerSpan(3)}), nil
}

func answerSpan(word int) span { return span{address: answer[word], length: answer[word+1]} }
