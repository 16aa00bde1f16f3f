// Package workqueue holds the typed rate-limited queue that every sync function works from, and its workers.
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

// Lane is a group of keys in a queue, such as the copies of one source.
type Lane interface {
	comparable
	// Tenant is the namespace whose share of the workers the lane uses.
	Tenant() string
}

// Queue serves its keys round-robin: the tenants take turns, and within each tenant its lanes do.
type Queue[Key comparable, L Lane] struct {
	queue   kubeworkqueue.TypedRateLimitingInterface[Key]
	lanes   *lanes[Key, L]
	permits *permits
}

// New returns a queue that reports its metrics under name. It must be Run.
func New[Key comparable, L Lane](name string, metrics kubeworkqueue.MetricsProvider) *Queue[Key, L] {
	order := newLanes[Key](L.Tenant)
	ordered := kubeworkqueue.NewTypedWithConfig(kubeworkqueue.TypedQueueConfig[Key]{Name: name, MetricsProvider: metrics, Queue: order})
	delaying := kubeworkqueue.NewTypedDelayingQueueWithConfig(kubeworkqueue.TypedDelayingQueueConfig[Key]{Name: name, MetricsProvider: metrics, Queue: ordered})
	backoff := kubeworkqueue.NewTypedItemExponentialFailureRateLimiter[Key](firstRetry, lastRetry)
	return &Queue[Key, L]{
		queue:   kubeworkqueue.NewTypedRateLimitingQueueWithConfig(backoff, kubeworkqueue.TypedRateLimitingQueueConfig[Key]{DelayingQueue: delaying}),
		lanes:   order,
		permits: &permits{byTenant: map[string]*tenantPermits{}},
	}
}

// Add queues the key behind the others of the same lane, unless it is waiting already.
func (q *Queue[Key, L]) Add(key Key, lane L) {
	q.lanes.Announce(key, lane)
	q.queue.Add(key)
}

// AddAfter queues the key later. If it is being handled, it keeps its lane.
func (q *Queue[Key, L]) AddAfter(key Key, delay time.Duration) {
	q.lanes.KeepLane(key)
	q.queue.AddAfter(key, delay)
}

// Failures counts the key's failures since it last succeeded.
func (q *Queue[Key, L]) Failures(key Key) int {
	return q.queue.NumRequeues(key)
}

// Run handles as many keys at a time as there are workers, until ctx ends, and returns
// when they all have. A key that hangs gives its worker up, as lanes.go describes.
func (q *Queue[Key, L]) Run(ctx context.Context, workers int, handle func(context.Context, Key) error) {
	var running sync.WaitGroup
	// Goroutines are used again, because a new one spends much of a short key's time on growing its stack.
	// Only two for each worker stay, since hundreds more are started while the API server hangs.
	toIdle, staying := make(chan Key), 0
	for q.lanes.Await(ctx, workers) {
		key, _ := q.queue.Get()
		select {
		case toIdle <- key:
		default:
			if staying == 2*workers {
				running.Go(func() { q.work(ctx, key, handle) })
				continue
			}
			staying++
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

func (q *Queue[Key, L]) work(ctx context.Context, key Key, handle func(context.Context, Key) error) {
	defer q.queue.Done(key)
	err := q.permits.try(ctx, q.lanes.Tenant(key), func(ctx context.Context) error { return handle(ctx, key) })
	if err == nil {
		q.lanes.End(key, false)
		q.queue.Forget(key)
		return
	}
	q.lanes.KeepLane(key)
	q.lanes.End(key, true)
	q.queue.AddRateLimited(key)
}
