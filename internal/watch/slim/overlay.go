package slim

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/internal/model/object"
)

// Overlay changes the caches in memory, so that a command can plan on a cluster that does not exist yet.
// It tells no event handler, so the caller must register them anew. It is not safe for concurrent changes.
type Overlay struct {
	factory *Factory
	raw     map[object.Ref]runtime.Object
	undo    []func()
}

// Freeze stops the caches from following the API server, for good.
func (f *Factory) Freeze() *Overlay {
	for _, c := range f.caches {
		for _, w := range c.watches {
			w.continuity.isFrozen.Store(true)
		}
	}
	f.overlay = &Overlay{factory: f, raw: map[object.Ref]runtime.Object{}}
	return f.overlay
}

// Overlaid returns the object that stands in for the API server's, or nil.
func (f *Factory) Overlaid(ref object.Ref) runtime.Object {
	if f.overlay == nil {
		return nil
	}
	return f.overlay.raw[ref]
}

// Put caches an object of the core API group as if the API server had sent it.
func (o *Overlay) Put(ref object.Ref, raw runtime.Object) {
	o.raw[ref] = raw
	for _, c := range o.cachesOf(ref.Kind) {
		o.replace(c.informer.GetStore(), ref, c.slim(raw))
	}
}

// Delete takes such an object out of the caches.
func (o *Overlay) Delete(ref object.Ref) {
	for _, c := range o.cachesOf(ref.Kind) {
		o.replace(c.informer.GetStore(), ref, nil)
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

func (o *Overlay) cachesOf(kind object.Kind) []*resourceCache {
	resource := strings.ToLower(string(kind)) + "s"
	return slices.DeleteFunc(slices.Clone(o.factory.caches), func(c *resourceCache) bool { return c.name != resource })
}

func (o *Overlay) replace(store cache.Store, ref object.Ref, after fedObject) {
	item, _, _ := store.GetByKey(ref.Path()) // A store in memory cannot fail.
	before, _ := item.(fedObject)
	swap(store, before, after)
	o.undo = append(o.undo, func() { swap(store, after, before) })
}

func swap(store cache.Store, before, after fedObject) {
	switch {
	case after != nil:
		utilruntime.Must(store.Update(after))
	case before != nil:
		utilruntime.Must(store.Delete(before))
	}
}
