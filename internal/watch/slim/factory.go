// Package slim watches any kind of object into a cache of slim objects, which
// keep their identity and only the fields that keyferry needs. It knows no
// particular kind: whoever needs one describes its Resource and calls Inform.
package slim

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	kubeinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// Factory runs the informers and reports their health. A resource is watched only
// if it is asked for before Start, so a queue that is off needs none of its rights.
type Factory struct {
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	// Scope is nil for the whole cluster. It must be set before any informer is asked for.
	Scope *Scope

	// shared has one of client-go's factories per resource and namespace, because each tells its informers apart by Go type alone.
	shared map[sharedKey]kubeinformers.SharedInformerFactory
	caches []*resourceCache
	// overlay is nil in the daemon.
	overlay *Overlay
}

type sharedKey struct {
	resource, namespace string
}

// resourceCache is one informer that sync functions read, and the watches that fill it.
type resourceCache struct {
	name     string
	informer cache.SharedIndexInformer
	slim     func(raw runtime.Object) fedObject
	// watches has one for the whole cluster, whose informer is the one above, or one for each namespace of the Scope.
	watches []*watched
	// unanswered is set while the API server does not answer the probes.
	unanswered lastError
}

// NewFactory returns a factory that watches nothing yet.
func NewFactory(client kubernetes.Interface, dynamicClient dynamic.Interface) *Factory {
	return &Factory{Client: client, Dynamic: dynamicClient, shared: map[sharedKey]kubeinformers.SharedInformerFactory{}}
}

// sharedInformer calls build only the first time that it is asked for that key and type.
func sharedInformer[T Object](f *Factory, key sharedKey, build func() cache.SharedIndexInformer) cache.SharedIndexInformer {
	if f.shared[key] == nil {
		// There is no resync, because every change that matters arrives as an event.
		f.shared[key] = kubeinformers.NewSharedInformerFactory(f.Client, 0)
	}
	return f.shared[key].InformerFor(informerID[T]{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer { return build() })
}

// informerID is a Go type for each slim type, so that one resource can be cached as two.
type informerID[T Object] struct {
	runtime.Object
}

// sharedCache returns the cache of a resource as the type T. fill is called the first time, and sets its informer and watches.
func sharedCache[T Object](f *Factory, name string, fill func(*resourceCache)) informer[T] {
	shared := sharedInformer[T](f, sharedKey{resource: name}, func() cache.SharedIndexInformer {
		c := &resourceCache{name: name}
		fill(c)
		f.caches = append(f.caches, c)
		return c.informer
	})
	c := f.caches[slices.IndexFunc(f.caches, func(c *resourceCache) bool { return c.informer == shared })]
	return informer[T]{cache.NewTypedSharedIndexInformer[T](shared), c}
}

// Start runs the watches until ctx ends.
func (f *Factory) Start(ctx context.Context) {
	for _, shared := range f.shared {
		shared.StartWithContext(ctx)
	}
	if f.Scope != nil {
		go f.Scope.run(ctx)
	}
}

// WaitForSync waits for every cache to be filled, and gives up at the first list that fails.
func (f *Factory) WaitForSync(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		synced := true
		for _, c := range f.caches {
			for _, w := range c.watches {
				if err := w.listing.get(); err != nil && !w.isRefused() {
					return false, err
				}
			}
			synced = synced && c.informer.HasSynced()
		}
		return synced, nil
	})
}

// Ready says why the caches are not synced and current, or returns nil.
func (f *Factory) Ready() error {
	causes := []error{f.Scope.ready()}
	for _, c := range f.caches {
		causes = append(causes, c.ready())
	}
	return errors.Join(causes...)
}
