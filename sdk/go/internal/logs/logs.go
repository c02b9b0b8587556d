// Package logs turns slog's records into the level and the line that the host's log takes.
package logs

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// New returns a logger whose lines are the message, then any attributes as name=value.
func New(write func(level slog.Level, line string)) *slog.Logger {
	return slog.New(handler{write: write})
}

type handler struct {
	write func(slog.Level, string)
	// scopes replays WithAttrs and WithGroup on the text handler that each line gets.
	scopes []func(slog.Handler) slog.Handler
}

// Enabled leaves filtering to the host, whose level a guest cannot see.
func (handler) Enabled(context.Context, slog.Level) bool { return true }

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.within(func(text slog.Handler) slog.Handler { return text.WithAttrs(attrs) })
}

func (h handler) WithGroup(name string) slog.Handler {
	return h.within(func(text slog.Handler) slog.Handler { return text.WithGroup(name) })
}

func (h handler) within(scope func(slog.Handler) slog.Handler) handler {
	return handler{h.write, append(slices.Clip(h.scopes), scope)}
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	var line strings.Builder
	var text slog.Handler = slog.NewTextHandler(&line, nil)
	for _, scope := range h.scopes {
		text = scope(text)
	}
	bare := record
	bare.Time, bare.Level, bare.Message = time.Time{}, slog.LevelInfo, ""
	if err := text.Handle(ctx, bare); err != nil {
		return err
	}
	attrs := strings.TrimPrefix(strings.TrimSuffix(line.String(), "\n"), `level=INFO msg=""`)
	h.write(record.Level, record.Message+attrs)
	return nil
}
