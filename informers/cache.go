package informers

import (
	"cmp"

	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
)

// Cache holds objects of one or more kinds that slim to the same type.
type Cache[T factory.Slim] map[object.Kind]cache.TypedSharedIndexInformer[T]

// Lookup has three answers: the object; nil, if it is absent; or an error, if keyferry cannot see into its namespace and so does not know.
func (c Cache[T]) Lookup(ref object.Ref) (found T, unknown error) {
	// The objects of a namespace enter and leave the caches one by one, so it must be known on both sides of Get.
	before := factory.CoverageOf(c[ref.Kind])
	cached := c.Get(ref)
	if unknown := cmp.Or(before.Unknown(ref.Namespace), factory.CoverageOf(c[ref.Kind]).Unknown(ref.Namespace)); unknown != nil {
		return found, unknown
	}
	return cached, nil
}

// Get returns the cached object, or nil. It is for a caller that does nothing without the object. To act on an absence, use Lookup.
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
