package factory

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/internal/object"
)

// Overlay changes the caches in memory, so that a command can plan on a cluster that does not exist yet.
// It tells no event handler, so the caller must register them anew. It is not safe for concurrent changes.
type Overlay struct {
	caches []Frozen
	raw    map[object.Ref]runtime.Object
	undo   []func()
}

// NewOverlay stops the caches from following the API server, for good.
func NewOverlay(factory *Factory) *Overlay {
	factory.Overlaid = map[object.Ref]runtime.Object{}
	return &Overlay{caches: factory.Freeze(), raw: factory.Overlaid}
}

// Put caches an object as if the API server had sent it.
func (o *Overlay) Put(ref object.Ref, raw runtime.Object) {
	o.raw[ref] = raw
	for _, c := range o.cachesOf(ref.Kind) {
		o.replace(c.Store, ref, c.Slim(raw))
	}
}

// Delete takes an object out of the caches.
func (o *Overlay) Delete(ref object.Ref) {
	for _, c := range o.cachesOf(ref.Kind) {
		o.replace(c.Store, ref, nil)
	}
}

// Reset undoes every change.
func (o *Overlay) Reset() {
	for _, undo := range slices.Backward(o.undo) {
		undo()
	}
	o.undo = nil
	clear(o.raw)
}

func (o *Overlay) cachesOf(kind object.Kind) []Frozen {
	resource := kind.Resource().Plural
	return slices.DeleteFunc(slices.Clone(o.caches), func(c Frozen) bool { return c.Resource != resource })
}

func (o *Overlay) replace(store cache.Store, ref object.Ref, after runtime.Object) {
	item, _, _ := store.GetByKey(ref.Path()) // A store in memory cannot fail.
	before, _ := item.(runtime.Object)
	swap(store, before, after)
	o.undo = append(o.undo, func() { swap(store, after, before) })
}

func swap(store cache.Store, before, after runtime.Object) {
	switch {
	case after != nil:
		utilruntime.Must(store.Update(after))
	case before != nil:
		utilruntime.Must(store.Delete(before))
	}
}
