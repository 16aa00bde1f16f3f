package informers

import (
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
)

// Cache holds objects of one or more kinds that slim to the same type.
type Cache[T factory.Object] map[object.Kind]cache.TypedSharedIndexInformer[T]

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
