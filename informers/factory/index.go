package factory

import (
	"fmt"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/internal/object"
)

// Informers holds one informer for each kind that is slimmed to the type T.
type Informers[T Slim] = map[object.Kind]cache.TypedSharedIndexInformer[T]

// Index finds cached objects by one sort of key.
type Index[Key fmt.Stringer, T Slim] struct {
	informers Informers[T]
	name      string
}

// NewIndex indexes each object under the keys that keysOf returns. An index
// of that name that the informers have already is shared, so it must have the same keys.
func NewIndex[Key fmt.Stringer, T Slim](informers Informers[T], name string, keysOf func(T) []Key) Index[Key, T] {
	indexers := cache.TypedIndexers[T]{name: func(item T) ([]string, error) {
		var values []string
		for _, key := range keysOf(item) {
			values = append(values, key.String())
		}
		return values, nil
	}}
	for _, informer := range informers {
		if informer.GetIndexer().GetIndexers()[name] == nil {
			utilruntime.Must(informer.AddTypedIndexers(indexers))
		}
	}
	return Index[Key, T]{informers: informers, name: name}
}

// Get returns the objects that are indexed under the key.
func (i Index[Key, T]) Get(key Key) []T {
	var all []T
	for _, informer := range i.informers {
		found, err := informer.GetTypedIndexer().ByTypedIndex(i.name, key.String())
		utilruntime.Must(err) // It fails only for an index that does not exist.
		all = append(all, found...)
	}
	return all
}

// Keys returns the keys that objects are indexed under, as strings. One can be there once for each kind.
func (i Index[Key, T]) Keys() []string {
	var keys []string
	for _, informer := range i.informers {
		keys = append(keys, informer.GetIndexer().ListIndexFuncValues(i.name)...)
	}
	return keys
}

// Dependents returns the objects that are indexed under the refs, those that are indexed under them, and so on for that many links.
func Dependents[T Slim](index Index[object.Ref, T], links int, refs ...object.Ref) []T {
	var all []T
	seen := map[object.Ref]bool{}
	for ; links > 0 && len(refs) > 0; links-- {
		var next []object.Ref
		for _, ref := range refs {
			for _, dependent := range index.Get(ref) {
				if !seen[dependent.Ref()] {
					seen[dependent.Ref()] = true
					all = append(all, dependent)
					next = append(next, dependent.Ref())
				}
			}
		}
		refs = next
	}
	return all
}

// Subset lists the cached objects that meet a condition, without a pass over the others.
type Subset[T Slim] struct {
	index Index[member, T]
}

type member struct{}

func (member) String() string { return "member" }

// NewSubset is NewIndex for a condition.
func NewSubset[T Slim](informers Informers[T], name string, includes func(T) bool) Subset[T] {
	return Subset[T]{NewIndex(informers, name, func(item T) []member {
		if !includes(item) {
			return nil
		}
		return []member{{}}
	})}
}

// List returns the objects that meet the condition.
func (s Subset[T]) List() []T {
	return s.index.Get(member{})
}
