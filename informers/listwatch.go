package informers

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// resource is how to list and watch objects of the type Raw.
type resource[Raw runtime.Object] struct {
	name     string
	example  Raw
	list     cache.ListWithContextFunc
	watch    cache.WatchFuncWithContext
	pageSize int64
	// optional is set for an API that the server may not have.
	optional *optionalAPI
}

type listerWatcher[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func resourceOf[Raw, List runtime.Object](name string, example Raw, client listerWatcher[List], pageSize int64) resource[Raw] {
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}
	return resource[Raw]{name: name, example: example, list: list, watch: client.Watch, pageSize: pageSize}
}

// inform returns the factory's informer for the resource, which caches what slim returns.
func inform[Raw runtime.Object, T Cached](c *Caches, r resource[Raw], slim func(Raw) T) cache.TypedSharedIndexInformer[T] {
	// The factory tells informers apart by Go type, and all dynamic objects have the same.
	var identity runtime.Object = r.example
	if r.optional != nil {
		identity = *new(T)
	}
	return cache.NewTypedSharedIndexInformer[T](c.factory.InformerFor(identity, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		w := &watched{name: r.name, watch: r.watch, optional: r.optional}
		listWatch := &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				list, err := listSlim(ctx, r, slim)
				w.listing.set("list "+r.name, err)
				return list, err
			},
			WatchFuncWithContext: w.open,
		}
		listerWatcher := cache.ToListWatcherWithWatchListSemantics(listWatch, client)
		if r.optional != nil {
			listerWatcher = cache.ToListWatcherWithWatchListSemantics(listWatch, r.optional)
		}
		w.informer = cache.NewSharedIndexInformerWithOptions(listerWatcher, r.example,
			cache.SharedIndexInformerOptions{ResyncPeriod: resync, Indexers: cache.Indexers{}, ObjectDescription: r.name})
		// Listed objects arrive slim already, and streamed ones pass through twice.
		utilruntime.Must(w.informer.SetTransform(func(item any) (any, error) {
			if raw, isRaw := item.(Raw); isRaw {
				return slim(raw), nil
			}
			return item, nil
		}))
		c.watched = append(c.watched, w)
		return w.informer
	}))
}

// listSlim lists page by page and slims each. Left to itself, client-go holds
// the whole raw list, and asks for a version at which the server ignores paging.
func listSlim[Raw runtime.Object, T Cached](ctx context.Context, r resource[Raw], slim func(Raw) T) (runtime.Object, error) {
	all := &metav1.List{}
	if r.optional != nil {
		if served, err := r.optional.discover(ctx); !served {
			return all, err
		}
	}
	for options := (metav1.ListOptions{Limit: r.pageSize}); ; {
		page, err := r.list(ctx, options)
		if err != nil {
			return nil, err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return nil, err
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error {
			all.Items = append(all.Items, runtime.RawExtension{Object: slim(item.(Raw))})
			return nil
		}); err != nil {
			return nil, err
		}
		if options.Continue = position.GetContinue(); options.Continue == "" {
			all.ResourceVersion = position.GetResourceVersion()
			return all, nil
		}
	}
}

// open starts a watch for the informer and records how that went.
func (w *watched) open(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if w.optional != nil && w.optional.absent.Load() {
		w.watching.set("", nil)
		return w.optional.awaitAppearance(ctx), nil
	}
	stream, err := w.watch(ctx, options)
	_, answered := errors.AsType[*apierrors.StatusError](err)
	switch streamsList := options.SendInitialEvents != nil; {
	case streamsList && answered:
		// The informer lists instead, and that has the last word.
	case streamsList:
		w.listing.set("list "+w.name, err)
		w.watching.set("", nil)
	default:
		w.watching.set("watch "+w.name, err)
	}
	return stream, err
}
