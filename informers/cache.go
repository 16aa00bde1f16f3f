package informers

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/internal/object"
)

// Cached is a slim object. It is shared, and never changed once cached.
type Cached interface {
	cache.Object
	runtime.Object
	GetUID() types.UID
	Ref() object.Ref
}

// Cache holds objects of one or more kinds that slim to the same type.
type Cache[T Cached] map[object.Kind]cache.TypedSharedIndexInformer[T]

// Get returns the cached object, or nil.
func (c Cache[T]) Get(ref object.Ref) T {
	item, _, _ := c[ref.Kind].GetStore().GetByKey(ref.Path()) // a store in memory cannot fail
	found, _ := item.(T)
	return found
}

// List returns every cached object.
func (c Cache[T]) List() []T {
	var all []T
	for _, informer := range c {
		for _, item := range informer.GetStore().List() {
			all = append(all, item.(T))
		}
	}
	return all
}

// OnChange calls handle with the versions of an object before and after each
// change, until ctx ends. It returns once all that is cached has been handled.
func (c Cache[T]) OnChange(ctx context.Context, handle func(versions ...T)) error {
	for _, informer := range c {
		registration, err := informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
			AddFunc:    func(added T) { handle(added) },
			UpdateFunc: func(before, after T) { handle(before, after) },
			DeleteFunc: func(deleted cache.DeletedObject[T]) {
				if unknown := *new(T); deleted.OptionalObj != unknown {
					handle(deleted.OptionalObj)
				}
			},
		})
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

// Index finds the cached objects that refer to something.
type Index[T Cached] struct {
	cache Cache[T]
	name  string
}

// Index adds an index, under a name of its own, of what each object refers to.
func (c Cache[T]) Index(name string, refersTo func(T) []object.Ref) Index[T] {
	for _, informer := range c {
		utilruntime.Must(informer.AddTypedIndexers(cache.TypedIndexers[T]{name: func(item T) ([]string, error) {
			var values []string
			for _, ref := range refersTo(item) {
				values = append(values, ref.String())
			}
			return values, nil
		}}))
	}
	return Index[T]{cache: c, name: name}
}

// Referrers returns the objects that refer to ref.
func (i Index[T]) Referrers(ref object.Ref) []T {
	var all []T
	for _, informer := range i.cache {
		found, err := informer.GetTypedIndexer().ByTypedIndex(i.name, ref.String())
		utilruntime.Must(err) // only for an index that does not exist
		all = append(all, found...)
	}
	return all
}

// Dependents returns the objects that refer to ref, directly or through each other.
func (i Index[T]) Dependents(ref object.Ref) []T {
	var all []T
	seen := map[object.Ref]bool{}
	for pending := []object.Ref{ref}; len(pending) > 0; pending = pending[1:] {
		for _, referrer := range i.Referrers(pending[0]) {
			if next := referrer.Ref(); !seen[next] {
				seen[next] = true
				all, pending = append(all, referrer), append(pending, next)
			}
		}
	}
	return all
}
