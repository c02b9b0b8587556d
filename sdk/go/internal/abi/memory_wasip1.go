package abi

import (
	"runtime"
	"slices"
	"strings"
	"structs"
	"unsafe"

	"pillion.invalid/pillion/internal/packed"
)

// span is a list or a string as the canonical ABI lays it out. Go's own pointers are 64 bits wide.
type span struct {
	_               structs.HostLayout
	address, length uint32
}

type blobs struct {
	_          structs.HostLayout
	ends, data span
}

var (
	// heapReady is false while the runtime starts, which is when the WASI adapter asks for its two pages.
	heapReady    bool
	adapterPages [2][64 << 10 / 8]uint64
	pagesTaken   int

	// received holds what the host has allocated until it is claimed.
	received [][]byte
	// unpaced counts the bytes allocated for the host since the collector last had a chance to run.
	unpaced int
	// lent keeps alive what the host may still read.
	lent []any
)

func init() { heapReady = true }

// addressOf is the only source of addresses. Converting a pointer to a number is sound here because the number is
// never converted back, and because each caller passes a global, or stores the pointer in one: so the object is not
// on a stack, which could move, and it lives as long as the host uses it.
func addressOf[T any](pointer *T) uint32 { return uint32(uintptr(unsafe.Pointer(pointer))) }

// These two are sound to name: the runtime marks them for linkname and promises their signatures
// (go.dev/issue/67401). Allocating between them is something that sync.Pool does too.
//
//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func setClockPaused(paused bool)

// realloc traps if it reaches the host. So it pins the goroutine, which keeps the allocation from collecting or from
// running other goroutines, and has the adapter answer the allocator's own clock readings. Turning the collector off
// instead would stop the world twice in each call.
//
// The world passes a guest only bytes and UTF-8, which need no alignment and are never resized.
//
//go:wasmexport cabi_realloc
func realloc(_, _, _, size uint32) uint32 {
	if !heapReady {
		pagesTaken++
		return addressOf(&adapterPages[pagesTaken-1])
	}
	if size == 0 {
		return 1
	}
	procPin()
	setClockPaused(true)
	buffer := make([]byte, size)
	received = append(received, buffer)
	setClockPaused(false)
	procUnpin()
	unpaced += len(buffer)
	return addressOf(&buffer[0])
}

// claim returns what the host wrote at s. It is never reused, so a handler may keep any part of it.
func claim(s span) []byte {
	if s.length == 0 {
		return []byte{}
	}
	i := slices.IndexFunc(received, func(buffer []byte) bool { return addressOf(&buffer[0]) == s.address })
	buffer := received[i]
	received = slices.Delete(received, i, i+1)
	return buffer[:s.length]
}

func claimBlobs(b blobs) packed.Blobs { return packed.Blobs{Ends: claim(b.ends), Data: claim(b.data)} }

// pace makes up for the collections that realloc held back, or a handler that allocates nothing would never have its
// batches freed. The runtime considers a collection at each allocation above 32 KiB.
func pace() {
	const interval, large = 512 << 10, 33 << 10
	if unpaced < interval {
		return
	}
	unpaced = 0
	lend(make([]byte, large))
	// Nothing preempts a guest, so background sweeping and finalizers get their turn here.
	runtime.Gosched()
}

// lend lets the host read items, which must be laid out as it expects, until the next call of reclaim.
func lend[T any](items []T) span {
	if len(items) == 0 {
		return span{}
	}
	lent = append(lent, &items[0])
	return span{address: addressOf(&items[0]), length: uint32(len(items))}
}

// lendText mends invalid UTF-8, at which the host would trap.
func lendText(text string) span { return lend([]byte(strings.ToValidUTF8(text, "\uFFFD"))) }

func lendBlobs(b packed.Blobs) blobs { return blobs{ends: lend(b.Ends), data: lend(b.Data)} }

func lendEach[T, Lowered any](items []T, lower func(T) Lowered) span {
	lowered := make([]Lowered, len(items))
	for i, item := range items {
		lowered[i] = lower(item)
	}
	return lend(lowered)
}

// reclaim ends all loans but the first keep.
func reclaim(keep int) { lent = slices.Delete(lent, keep, len(lent)) }
