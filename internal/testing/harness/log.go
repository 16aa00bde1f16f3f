package harness

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
)

// Line is a line of keyferry's log. Its message is under "msg".
type Line map[string]string

// logRecorder is a slog.Handler that keeps what keyferry logs at -v=0.
type logRecorder struct {
	t     *testing.T
	mu    sync.Mutex
	lines []Line
}

func (*logRecorder) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (r *logRecorder) WithAttrs([]slog.Attr) slog.Handler             { return r }
func (r *logRecorder) WithGroup(string) slog.Handler                  { return r }

func (r *logRecorder) Handle(_ context.Context, record slog.Record) error {
	line := Line{"msg": record.Message}
	record.Attrs(func(attr slog.Attr) bool {
		line[attr.Key] = attr.Value.String()
		return true
	})
	r.t.Log(line)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, line)
	return nil
}

// Log returns all that keyferry has logged in this test.
func (h *Harness) Log() []Line {
	h.log.mu.Lock()
	defer h.log.mu.Unlock()
	return slices.Clone(h.log.lines)
}

// Logged returns the lines with that message.
func (h *Harness) Logged(message string) []Line {
	return slices.DeleteFunc(h.Log(), func(line Line) bool { return line["msg"] != message })
}
