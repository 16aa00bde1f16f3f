// Package factory watches any kind of object into a cache of slim objects, which
// keep their identity and only the fields that keyferry needs. It knows no
// particular kind: whoever needs one describes its Resource and calls Inform.
package factory

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	kubeinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/informers/health"
	"github.com/keyferry/keyferry/informers/namespaced"
	"github.com/keyferry/keyferry/internal/object"
)

// probePeriod is about how soon a fault shows in Ready.
const probePeriod = 10 * time.Second

// Factory runs the informers and reports their health. A resource is watched only
// if it is asked for before Start, so a queue that is off needs none of its rights.
type Factory struct {
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	// Namespaced is nil for the whole cluster.
	Namespaced *namespaced.Watcher
	// Overlaid has the objects that stand in for the API server's. It is nil in the daemon.
	Overlaid map[object.Ref]runtime.Object

	// shared has one of client-go's factories per resource and namespace, because each tells its informers apart by Go type alone.
	shared map[sharedKey]kubeinformers.SharedInformerFactory
	caches []*resourceCache
}

type sharedKey struct {
	resource, namespace string
}

type resourceCache struct {
	health.Cache
	slim    func(raw runtime.Object) runtime.Object
	watches []*watched
	// listener is a *listener[T] for the slim type.
	listener any
}

// informer lets Health and CoverageOf find what lies behind an informer.
type informer[T Slim] struct {
	cache.TypedSharedIndexInformer[T]
	cache      *resourceCache
	namespaced *namespaced.Watcher
}

func (i informer[T]) listener() *listener[T] {
	return i.cache.listener.(*listener[T])
}

// Health returns the caches of informers that Inform has returned.
func Health[T Slim](informers Informers[T]) []*health.Cache {
	var caches []*health.Cache
	for _, typed := range informers {
		caches = append(caches, &typed.(informer[T]).cache.Cache)
	}
	return caches
}

// CoverageOf returns the present coverage of an informer that Inform has returned.
func CoverageOf[T Slim](typed cache.TypedSharedIndexInformer[T]) *namespaced.Coverage {
	return typed.(informer[T]).namespaced.Coverage()
}

// NewFactory returns a factory that watches nothing yet. Without namespaces, it covers the whole cluster.
func NewFactory(client kubernetes.Interface, dynamicClient dynamic.Interface, namespaces []string) *Factory {
	return &Factory{Client: client, Dynamic: dynamicClient, Namespaced: namespaced.NewWatcher(client, namespaces), shared: map[sharedKey]kubeinformers.SharedInformerFactory{}}
}

// sharedInformer calls build only the first time that it is asked for that key and type.
func sharedInformer[T Slim](f *Factory, key sharedKey, build func() cache.SharedIndexInformer) cache.SharedIndexInformer {
	if f.shared[key] == nil {
		// There is no resync, because every change that matters arrives as an event.
		f.shared[key] = kubeinformers.NewSharedInformerFactory(f.Client, 0)
	}
	return f.shared[key].InformerFor(informerID[T]{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer { return build() })
}

// informerID is a Go type for each slim type, so that one resource can be cached as two.
type informerID[T Slim] struct {
	runtime.Object
}

// sharedCache returns the cache of a resource as the type T. fill is called the first time, and sets its informer and watches.
func sharedCache[T Slim](f *Factory, name string, fill func(*resourceCache)) informer[T] {
	shared := sharedInformer[T](f, sharedKey{resource: name}, func() cache.SharedIndexInformer {
		c := &resourceCache{Cache: health.Cache{Name: name, Ping: f.ping}}
		fill(c)
		c.listener = newListener(cache.NewTypedSharedIndexInformer[T](c.Informer))
		f.caches = append(f.caches, c)
		return c.Informer
	})
	c := f.caches[slices.IndexFunc(f.caches, func(c *resourceCache) bool { return c.Informer == shared })]
	return informer[T]{cache.NewTypedSharedIndexInformer[T](shared), c, f.Namespaced}
}

// Start runs the watches until ctx ends.
func (f *Factory) Start(ctx context.Context) {
	for _, shared := range f.shared {
		shared.StartWithContext(ctx)
	}
	if f.Namespaced != nil {
		go f.Namespaced.Run(ctx)
	}
}

// WaitForSync waits for every cache to be filled, and gives up at the first list that fails.
func (f *Factory) WaitForSync(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		synced := true
		for _, c := range f.caches {
			if err := c.ListError(); err != nil {
				return false, err
			}
			synced = synced && c.Informer.HasSynced()
		}
		return synced, nil
	})
}

// Ready says why the caches are not synced and current, or returns nil.
func (f *Factory) Ready() error {
	causes := []error{f.Namespaced.Ready()}
	for _, c := range f.caches {
		causes = append(causes, c.Ready())
	}
	return errors.Join(causes...)
}

// Probe keeps Ready current until ctx ends.
func (f *Factory) Probe(ctx context.Context) {
	var probes sync.WaitGroup
	for _, c := range f.caches {
		probes.Go(func() { c.Probe(ctx, probePeriod) })
	}
	probes.Wait()
}

// ping asks a path that is exempt from priority and fairness. Any answer shows that the connection works.
func (f *Factory) ping(ctx context.Context) error {
	err := f.Client.Discovery().RESTClient().Get().AbsPath("/livez").MaxRetries(0).Do(ctx).Error()
	if _, isAnswer := errors.AsType[*apierrors.StatusError](err); isAnswer {
		return nil
	}
	return err
}

// Watches reports whether any informer has been asked for the kind.
func (f *Factory) Watches(kind object.Kind) bool {
	return slices.ContainsFunc(f.caches, func(c *resourceCache) bool { return c.Name == kind.Resource().Plural })
}

// Frozen is a cache that no longer follows the API server.
type Frozen struct {
	Resource string
	Store    cache.Store
	// Slim makes what the Store holds of an object that the API server could have sent.
	Slim func(raw runtime.Object) runtime.Object
}

// Freeze stops the caches from following the API server, for good.
func (f *Factory) Freeze() []Frozen {
	frozen := make([]Frozen, len(f.caches))
	for i, c := range f.caches {
		c.Freeze()
		frozen[i] = Frozen{Resource: c.Name, Store: c.Informer.GetStore(), Slim: c.slim}
	}
	return frozen
}
