package main

import (
	"io"
	"log/slog"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

// maxVerbosity stops short of the levels at which client-go logs headers and bodies.
const maxVerbosity = 6

func configureLogging(f format, verbosity uint, w io.Writer) {
	level := int(min(verbosity, maxVerbosity))
	if f == jsonFormat {
		klog.SetSlogLogger(slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: slog.Level(-level)})))
		return
	}
	klog.SetLoggerWithOptions(textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(level), textlogger.Output(w))), klog.ContextualLogger(true))
}
