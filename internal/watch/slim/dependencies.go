package slim

import (
	"context"
	"slices"

	"k8s.io/client-go/tools/cache"
)

// informer lets OnChange find the health of the informers that it is given.
type informer[T Object] struct {
	cache.TypedSharedIndexInformer[T]
	cache *resourceCache
}

// Dependencies is the caches that a sync function plans from.
type Dependencies struct {
	caches []*resourceCache
}

type dependenciesKey struct{}

// RecordDependencies returns a context in which OnChange notes the caches that it is given.
// A function must watch every cache that it reads, so it cannot leave one out.
func RecordDependencies(ctx context.Context) (context.Context, *Dependencies) {
	dependencies := &Dependencies{}
	return context.WithValue(ctx, dependenciesKey{}, dependencies), dependencies
}

func noteDependency[T Object](ctx context.Context, typed cache.TypedSharedIndexInformer[T]) {
	dependencies, isRecording := ctx.Value(dependenciesKey{}).(*Dependencies)
	if own, isOwn := typed.(informer[T]); isRecording && isOwn && !slices.Contains(dependencies.caches, own.cache) {
		dependencies.caches = append(dependencies.caches, own.cache)
	}
}

// Stale names a resource whose cache is known to miss changes at this moment. It is empty if there is none.
func (d *Dependencies) Stale() string {
	for _, c := range d.caches {
		for _, w := range c.watches {
			if !w.isLeftOut() && !w.isCurrent() {
				return w.name
			}
		}
	}
	return ""
}
