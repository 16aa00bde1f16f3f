package plan

import (
	"context"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
)

// Work is a set of keys, each with the source that it is queued for.
type Work map[Key]object.Ref

// Add notes a target.
func (w Work) Add(target, cause object.Ref) {
	w[Key{Ref: target}] = cause
}

// AddAll notes several targets.
func AddAll[T informers.Cached](work Work, targets []T, cause object.Ref) {
	for _, target := range targets {
		work.Add(target.Ref(), cause)
	}
}

// Enqueue hands work to a queue.
type Enqueue func(Work)

// Watch enqueues what affects finds for an object before and after each change,
// until ctx ends. It returns once all that is cached has been through it.
func Watch[T informers.Cached](ctx context.Context, cache informers.Cache[T], enqueue Enqueue, affects func(T, Work)) error {
	return cache.OnChange(ctx, func(versions ...T) {
		// One set for both versions: a key queued twice could be written twice.
		work := Work{}
		for _, version := range versions {
			affects(version, work)
		}
		enqueue(work)
	})
}
