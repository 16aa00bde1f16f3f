// Package sync runs the sync functions. A function says which keys an event affects and what to do about a key. Queueing,
// retries, delays and Warnings are the same for all, and are here. Each function has a folder below this one, and a row in functions.go.
package sync

import (
	"context"
	"slices"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/events"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
)

// Wiring is the sync functions that the flags turn on, and what they share. The daemon runs it, and a command only asks it for plans.
type Wiring struct {
	Client    kubernetes.Interface
	Dynamic   dynamic.Interface
	Caches    *informers.Caches
	Metrics   *metrics.Registry
	Functions []plan.Function
}

// Wire builds the functions, on caches that are not started yet.
func Wire(client kubernetes.Interface, dynamicClient dynamic.Interface, registry *metrics.Registry, c *config.Config) *Wiring {
	c.AdmitMirrors()
	w := &Wiring{
		Client: client, Dynamic: dynamicClient, Metrics: registry,
		Caches: informers.New(client, dynamicClient, Parser(c), c.Namespaces),
	}
	for _, f := range functions {
		if !f.runs(c) {
			continue
		}
		function, queueWriter := plan.Function{Queue: f.queue}, w.Writer(f.queue, f.verbs...)
		if f.buildOn != nil {
			function.NewController = f.buildOn(w.Caches, queueWriter, c, slices.Clone(w.Functions))
		} else {
			function.NewController = f.build(w.Caches, queueWriter, c)
		}
		w.Functions = append(w.Functions, function)
	}
	return w
}

// Writer returns the writer whose writes count for the queue.
func (w *Wiring) Writer(queue string, verbs ...metrics.Verb) writer.Writer {
	return writer.Writer{Client: w.Client, Dynamic: w.Dynamic, Metrics: w.Metrics.Queue(queue, verbs...)}
}

// Run has workers carry out the functions' plans, each from a queue of its own,
// until ctx ends. It keeps nothing, so each term as leader starts from the caches.
func (w *Wiring) Run(ctx context.Context, workers int) {
	reporter := events.NewReporter(w.Client)
	withdraw := w.Metrics.Expose(reporter.Gauges)
	defer withdraw()
	resign := w.Metrics.Lead()
	defer resign()

	var running sync.WaitGroup
	running.Go(func() { reporter.Run(ctx) })
	for _, function := range w.Functions {
		running.Go(func() { newRunner(w, function, reporter).run(ctx, workers) })
	}
	running.Wait()
}
