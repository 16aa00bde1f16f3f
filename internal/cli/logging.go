package cli

import (
	"context"
	"io"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

// maxVerbosity stops short of the levels at which client-go logs headers and bodies.
const maxVerbosity = 6

func configureLogging(f format, verbosity uint, w io.Writer) {
	level := int(min(verbosity, maxVerbosity))
	if f == jsonFormat {
		klog.SetSlogLogger(slog.New(warnLevel{slog.NewJSONHandler(w, &slog.HandlerOptions{Level: slog.Level(-level)})}))
		return
	}
	klog.SetLoggerWithOptions(textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(level), textlogger.Output(w))), klog.ContextualLogger(true))
}

// warnLevel gives keyferry's Warnings the level WARN, which klog's loggers do not have.
type warnLevel struct {
	slog.Handler
}

func (h warnLevel) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == corev1.EventTypeWarning {
		record.Level = slog.LevelWarn
	}
	return h.Handler.Handle(ctx, record)
}

func (h warnLevel) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warnLevel{h.Handler.WithAttrs(attrs)}
}
