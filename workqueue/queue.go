// Package workqueue holds the typed rate-limited queue that every sync function
// works from, and the leadership under which its workers run.
package workqueue

import (
	"context"
	"sync"
	"time"

	kubeworkqueue "k8s.io/client-go/util/workqueue"

	"github.com/keyferry/keyferry/internal/engine/lanes"
	"github.com/keyferry/keyferry/internal/engine/throttle"
)

// Retries back off per key and never give up. There is no shared bucket: with
// one, a thousand keys that fail together would delay every other retry.
const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = time.Minute
)

// Queue serves its keys round-robin by the cause that they were added for. If Cause has
// a method Tenant() string, the tenants take turns, and the causes of each within those.
type Queue[Key, Cause comparable] struct {
	queue     kubeworkqueue.TypedRateLimitingInterface[Key]
	lanes     *lanes.Lanes[Key, Cause]
	heavyWork *throttle.Throttle
}

// New returns a queue that reports its metrics under name. It must be Run.
func New[Key, Cause comparable](name string, metrics kubeworkqueue.MetricsProvider) *Queue[Key, Cause] {
	order := lanes.New[Key](tenantOf[Cause])
	ordered := kubeworkqueue.NewTypedWithConfig(kubeworkqueue.TypedQueueConfig[Key]{Name: name, MetricsProvider: metrics, Queue: order})
	delaying := kubeworkqueue.NewTypedDelayingQueueWithConfig(kubeworkqueue.TypedDelayingQueueConfig[Key]{Name: name, MetricsProvider: metrics, Queue: ordered})
	backoff := kubeworkqueue.NewTypedItemExponentialFailureRateLimiter[Key](firstRetry, lastRetry)
	return &Queue[Key, Cause]{
		queue:     kubeworkqueue.NewTypedRateLimitingQueueWithConfig(backoff, kubeworkqueue.TypedRateLimitingQueueConfig[Key]{DelayingQueue: delaying}),
		lanes:     order,
		heavyWork: &throttle.Throttle{},
	}
}

func tenantOf[Cause comparable](cause Cause) string {
	if owned, hasTenant := any(cause).(interface{ Tenant() string }); hasTenant {
		return owned.Tenant()
	}
	return ""
}

// Add queues the key behind the others of the same cause, unless it is waiting already.
func (q *Queue[Key, Cause]) Add(key Key, cause Cause) {
	q.lanes.Announce(key, cause)
	q.queue.Add(key)
}

// AddAfter queues the key later. If it is being handled, it keeps its cause.
func (q *Queue[Key, Cause]) AddAfter(key Key, delay time.Duration) {
	q.lanes.KeepLane(key)
	q.queue.AddAfter(key, delay)
}

// Failures counts the key's failures since it last succeeded.
func (q *Queue[Key, Cause]) Failures(key Key) int {
	return q.queue.NumRequeues(key)
}

// Run handles as many keys at a time as there are workers, until ctx ends, and returns
// when they all have. A key that hangs gives its worker up, as package lanes describes.
func (q *Queue[Key, Cause]) Run(ctx context.Context, workers int, handle func(context.Context, Key) error) {
	var running sync.WaitGroup
	// Goroutines are used again, because a new one spends much of a short key's time on growing its stack.
	toIdle := make(chan Key)
	for q.lanes.Await(ctx, workers) {
		key, _ := q.queue.Get()
		select {
		case toIdle <- key:
		default:
			running.Go(func() {
				q.work(ctx, key, handle)
				for key := range toIdle {
					q.work(ctx, key, handle)
				}
			})
		}
	}
	close(toIdle)
	q.queue.ShutDown()
	running.Wait()
	// The backlog is taken unhandled, which brings the depth metric back to zero.
	for q.queue.Len() > 0 {
		key, _ := q.queue.Get()
		q.lanes.End(key, false)
		q.queue.Done(key)
	}
}

func (q *Queue[Key, Cause]) work(ctx context.Context, key Key, handle func(context.Context, Key) error) {
	defer q.queue.Done(key)
	ctx, end := q.heavyWork.Begin(ctx, q.lanes.Tenant(key))
	err := handle(ctx, key)
	end()
	if err == nil {
		q.lanes.End(key, false)
		q.queue.Forget(key)
		return
	}
	q.lanes.KeepLane(key)
	q.lanes.End(key, true)
	q.queue.AddRateLimited(key)
}
