package factory

import (
	"cmp"
	"context"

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

// OnChange calls handle for each change until ctx ends. It first reports every
// cached object as added, and returns when those have been handled.
func OnChange[T Slim](ctx context.Context, informers Informers[T], handle func(Change[T])) error {
	for _, informer := range informers {
		registration, err := informer.AddTypedEventHandler(handlersFor(handle))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { utilruntime.Must(informer.RemoveEventHandler(registration)) })
		if !cache.WaitFor(ctx, "", registration.HasSyncedChecker()) {
			return ctx.Err()
		}
	}
	return nil
}

// Observe calls handle for each change for as long as the process runs, also while it stands by. It is for
// what only the order of events tells, which a new leader could not find out. It must be called before Start.
func Observe[T Slim](informers Informers[T], handle func(Change[T])) {
	for _, informer := range informers {
		_, err := informer.AddTypedEventHandler(handlersFor(handle))
		utilruntime.Must(err) // It fails only for an informer that has stopped.
	}
}

func handlersFor[T Slim](handle func(Change[T])) cache.TypedResourceEventHandlerDetailedFuncs[T] {
	return cache.TypedResourceEventHandlerDetailedFuncs[T]{
		AddFunc: func(added T, initial bool) { handle(Change[T]{After: added, Initial: initial}) },
		UpdateFunc: func(before, after T) {
			// A list reports every object, and gives those that have not changed as they were.
			if before != after {
				handle(Change[T]{Before: before, After: after})
			}
		},
		DeleteFunc: func(deleted cache.DeletedObject[T]) {
			var unknown T
			if deleted.OptionalObj != unknown {
				handle(Change[T]{Before: deleted.OptionalObj})
			}
		},
	}
}
