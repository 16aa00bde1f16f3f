package factory

import (
	"cmp"
	"context"
	"slices"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// Change is one event of an informer. Before is nil for an object that was added, and After for one that was deleted.
type Change[T Slim] struct {
	Before, After T
	// Initial says that the object was cached when the handler was added, so that all the others are reported too.
	Initial bool
}

// Versions returns those of Before and After that exist.
func (c Change[T]) Versions() []T {
	var none T
	switch {
	case c.Before == none:
		return []T{c.After}
	case c.After == none:
		return []T{c.Before}
	}
	return []T{c.Before, c.After}
}

// Latest returns After, or Before if the object was deleted.
func (c Change[T]) Latest() T {
	return cmp.Or(c.After, c.Before)
}

// OnChange calls handle for each change until ctx ends. It first reports every cached object as added, and returns when those have been
// handled. A change that is on its way at that moment is reported afterwards, though the cache has had it already.
func OnChange[T Slim](ctx context.Context, informers Informers[T], handle func(Change[T])) error {
	for _, typed := range informers {
		l := typed.(informer[T]).listener()
		if !cache.WaitFor(ctx, "", l.synced) {
			return ctx.Err()
		}
		l.add(&handle, typed.GetStore())
		context.AfterFunc(ctx, func() { l.remove(&handle) })
	}
	return nil
}

// Observe calls handle for each change for as long as the process runs, also while it stands by. It is for
// what only the order of events tells, which a new leader could not find out. It must be called before Start.
func Observe[T Slim](informers Informers[T], handle func(Change[T])) {
	for _, typed := range informers {
		typed.(informer[T]).listener().add(&handle, typed.GetStore())
	}
}

// listener is the one event handler of an informer, and passes each change on. client-go would give every handler
// a buffer that grows to the size of the cache and never shrinks: 2 MiB each for 100,000 Secrets.
type listener[T Slim] struct {
	synced cache.DoneChecker

	// mu is held during the calls, so that each handler gets one change at a time.
	mu       sync.Mutex
	handlers []*func(Change[T])
}

func newListener[T Slim](typed cache.TypedSharedIndexInformer[T]) *listener[T] {
	l := &listener[T]{}
	registration, err := typed.AddTypedEventHandler(cache.TypedResourceEventHandlerDetailedFuncs[T]{
		AddFunc: func(added T, initial bool) { l.report(Change[T]{After: added, Initial: initial}) },
		UpdateFunc: func(before, after T) {
			// A list reports every object, and gives those that have not changed as they were.
			if before != after {
				l.report(Change[T]{Before: before, After: after})
			}
		},
		DeleteFunc: func(deleted cache.DeletedObject[T]) {
			var unknown T
			if deleted.OptionalObj != unknown {
				l.report(Change[T]{Before: deleted.OptionalObj})
			}
		},
	})
	utilruntime.Must(err) // It fails only for an informer that has stopped.
	l.synced = registration.HasSyncedChecker()
	return l
}

func (l *listener[T]) report(change Change[T]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, handle := range l.handlers {
		(*handle)(change)
	}
}

func (l *listener[T]) add(handle *func(Change[T]), store cache.Store) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handlers = append(l.handlers, handle)
	for _, cached := range store.List() {
		(*handle)(Change[T]{After: cached.(T), Initial: true})
	}
}

func (l *listener[T]) remove(handle *func(Change[T])) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handlers = slices.DeleteFunc(l.handlers, func(other *func(Change[T])) bool { return other == handle })
}
