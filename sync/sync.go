// Package sync runs the sync functions. A function says which keys an event affects and what to do about a
// key. Queueing, retries, delays and Warnings are the same for all, and are here. The functions
// themselves are in internal/queues, and the sub-packages of this one export the released ones.
package sync

import (
	"context"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/engine/report"
	"github.com/keyferry/keyferry/internal/engine/writer"
	"github.com/keyferry/keyferry/metrics"
)

// Function is a sync function.
type Function interface {
	plan.Function
}

// Env is what the sync functions work with.
type Env struct {
	Client   kubernetes.Interface
	Dynamic  dynamic.Interface
	Caches   *informers.Caches
	Recorder record.EventRecorder
	Metrics  *metrics.Registry
}

// Writer returns the guarded writer for a queue that uses these verbs.
func (e Env) Writer(queue string, verbs ...metrics.Verb) writer.Writer {
	return writer.Writer{Client: e.Client, Dynamic: e.Dynamic, Metrics: e.Metrics.Queue(queue, verbs...)}
}

// NewRecorder returns a recorder that sends Events until ctx ends.
func NewRecorder(ctx context.Context, client kubernetes.Interface) record.EventRecorder {
	return report.NewRecorder(ctx, client)
}

// Run has workers carry out the functions' plans, each from a queue of its own,
// until ctx ends. It keeps nothing, so each term as leader starts from the caches.
func Run(ctx context.Context, env Env, workers int, functions ...Function) {
	reporter := report.NewReporter(env.Recorder)
	withdraw := env.Metrics.Expose(reporter)
	defer withdraw()
	withdrawPending := env.Metrics.ExposePendingDeletions(reporter.PendingDeletions.ByObject)
	defer withdrawPending()
	withdrawWaiting := env.Metrics.ExposeWaitingCopies(reporter.WaitingCopies.ByObject)
	defer withdrawWaiting()
	withdrawRenewals := env.Metrics.ExposeRenewals(reporter.Renewals.Expiries)
	defer withdrawRenewals()
	resign := env.Metrics.Lead()
	defer resign()

	var running sync.WaitGroup
	running.Go(func() { reporter.Run(ctx) })
	for _, function := range functions {
		running.Go(func() { newRunner(function, env, reporter).run(ctx, workers) })
	}
	running.Wait()
}
