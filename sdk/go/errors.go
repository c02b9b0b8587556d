package pillion

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"pillion.invalid/pillion/internal/world"
)

// Reject returns the error for a record that can never be handled. Any other error that is no retry does the same.
func Reject(reason string) error { return errors.New(reason) }

// RetryLater returns the error that says nothing is wrong with the records: the call has no effect, and the whole
// batch is offered again. It may be wrapped.
func RetryLater(reason string) error { return RetryAfter(reason, 0) }

// RetryAfter is like [RetryLater], but the batch is not offered before delay has passed.
func RetryAfter(reason string, delay time.Duration) error {
	return &world.Retry{Reason: reason, After: delay}
}

func isRetry(err error) bool {
	_, ok := errors.AsType[*world.Retry](err)
	return ok
}

// catchPanic, when deferred, turns a panic into an error: its message, then the plugin's frames, innermost first.
func catchPanic(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	var text strings.Builder
	fmt.Fprintf(&text, "panic: %v", cause)
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); !isPlumbing(frame) {
			fmt.Fprintf(&text, "\nat %s (%s:%d)", path.Base(frame.Function), path.Base(frame.File), frame.Line)
		}
	}
	*err = errors.New(text.String())
}

// isPlumbing knows the SDK's frames by their file, because an inlined closure takes its caller's name.
func isPlumbing(frame runtime.Frame) bool {
	_, thisFile, _, _ := runtime.Caller(0)
	if strings.HasPrefix(frame.File, path.Dir(thisFile)+"/") {
		return !strings.HasSuffix(frame.File, "_test.go")
	}
	runtimes := []string{"pillion:plugin/", "runtime.", "internal/", "testing."}
	return slices.ContainsFunc(runtimes, func(prefix string) bool { return strings.HasPrefix(frame.Function, prefix) })
}
