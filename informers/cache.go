package informers

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/slim"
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
	item, _, _ := c[ref.Kind].GetStore().GetByKey(ref.Path()) // A store in memory cannot fail.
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
	return slim.OnChange(ctx, c, func(change slim.Change[T]) { handle(change.Versions()...) })
}
