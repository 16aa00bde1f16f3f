// Package workqueue holds the typed rate-limited queue that every sync function
// works from, and the leadership under which its workers run.
package workqueue

import (
	"context"
	"sync"
	"time"

	kubeworkqueue "k8s.io/client-go/util/workqueue"
)

// Retries back off per key and never give up. There is no shared bucket: with
// one, a thousand keys that fail together would delay every other retry.
const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = time.Minute
)

// Queue serves its keys round-robin by the cause that they were added for.
type Queue[Key, Cause comparable] struct {
	queue kubeworkqueue.TypedRateLimitingInterface[Key]
	lanes *lanes[Key, Cause]
}

// New returns a queue that reports its metrics under name. It must be Run.
func New[Key, Cause comparable](name string, metrics kubeworkqueue.MetricsProvider) *Queue[Key, Cause] {
	lanes := newLanes[Key, Cause]()
	ordered := kubeworkqueue.NewTypedWithConfig(kubeworkqueue.TypedQueueConfig[Key]{Name: name, MetricsProvider: metrics, Queue: lanes})
	delaying := kubeworkqueue.NewTypedDelayingQueueWithConfig(kubeworkqueue.TypedDelayingQueueConfig[Key]{Name: name, MetricsProvider: metrics, Queue: ordered})
	backoff := kubeworkqueue.NewTypedItemExponentialFailureRateLimiter[Key](firstRetry, lastRetry)
	return &Queue[Key, Cause]{
		queue: kubeworkqueue.NewTypedRateLimitingQueueWithConfig(backoff, kubeworkqueue.TypedRateLimitingQueueConfig[Key]{DelayingQueue: delaying}),
		lanes: lanes,
	}
}

// Add queues the key behind the others of the same cause, unless it is waiting already.
func (q *Queue[Key, Cause]) Add(key Key, cause Cause) {
	q.lanes.announce(key, cause)
	q.queue.Add(key)
}

// AddAfter queues the key later. Such keys and retries share one lane.
func (q *Queue[Key, Cause]) AddAfter(key Key, delay time.Duration) {
	q.queue.AddAfter(key, delay)
}

// Failures counts the key's failures since it last succeeded.
func (q *Queue[Key, Cause]) Failures(key Key) int {
	return q.queue.NumRequeues(key)
}

// Run has workers handle keys until ctx ends, and returns when they all have.
func (q *Queue[Key, Cause]) Run(ctx context.Context, workers int, handle func(context.Context, Key) error) {
	context.AfterFunc(ctx, q.queue.ShutDown)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for q.next(ctx, handle) {
			}
		})
	}
	running.Wait()
}

func (q *Queue[Key, Cause]) next(ctx context.Context, handle func(context.Context, Key) error) bool {
	key, shutDown := q.queue.Get()
	if shutDown {
		return false
	}
	defer q.queue.Done(key)
	if ctx.Err() != nil {
		// The backlog is taken unhandled, which brings the depth metric back to zero.
		return true
	}
	if err := handle(ctx, key); err != nil {
		q.queue.AddRateLimited(key)
		return true
	}
	q.queue.Forget(key)
	return true
}
