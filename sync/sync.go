// Package sync runs the sync functions in its sub-packages. A function says
// which keys an event affects and what to do about a key; queueing, retries,
// delays, Warnings and the status report are the same for all, and are here.
package sync

import (
	"context"
	"fmt"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/metrics"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/report"
	"github.com/keyferry/keyferry/sync/internal/writer"
)

// Function is a sync function.
type Function interface {
	// Queue is its name in --controllers and in metrics.
	Queue() string
	// Watch enqueues work until ctx ends. It returns once all that is cached has been considered.
	Watch(ctx context.Context, enqueue plan.Enqueue) error
	// Plan decides about a key. It may read, and never writes.
	Plan(ctx context.Context, key plan.Key) (plan.Plan, error)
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
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// By default an object gets 25 Warnings in all, and then loses the next, however new.
		SpamKeyFunc: func(event *corev1.Event) string {
			key := fmt.Sprint(event.InvolvedObject, event.Reason)
			if event.Type == corev1.EventTypeWarning {
				key += event.Message
			}
			return key
		},
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return broadcaster.NewRecorder(nil, corev1.EventSource{Component: "keyferry"})
}

// Run has workers carry out the functions' plans, each from a queue of its own,
// until ctx ends. It keeps nothing, so each term as leader starts from the caches.
func Run(ctx context.Context, env Env, workers int, functions ...Function) {
	board := report.NewBoard(env.Recorder)
	defer env.Metrics.Expose(board)()
	defer env.Metrics.Lead()()

	var running sync.WaitGroup
	running.Go(func() { board.Run(ctx) })
	for _, function := range functions {
		running.Go(func() { newRunner(function, env.Metrics, board).run(ctx, workers) })
	}
	running.Wait()
}

// Preview makes the plans that Run would start with, and carries none out. With a
// namespace it reports on that one; with all it also lists the targets that are in sync.
func Preview(ctx context.Context, namespace string, all bool, functions ...Function) (*report.Status, error) {
	plans := map[report.Origin]plan.Plan{}
	for _, function := range functions {
		work, err := initialWork(ctx, function)
		if err != nil {
			return nil, err
		}
		for len(work) > 0 {
			next := plan.Work{}
			for key := range work {
				p, err := planInTime(ctx, function, key)
				if err != nil {
					return nil, err
				}
				plans[report.Origin{Queue: function.Queue(), Key: key}] = p
				maps.Copy(next, p.Next)
			}
			work = next
		}
	}
	return report.NewStatus(plans, namespace, all), nil
}

func initialWork(ctx context.Context, function Function) (plan.Work, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var mu sync.Mutex
	all := plan.Work{}
	err := function.Watch(ctx, func(work plan.Work) {
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(all, work)
	})
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(all), err
}
