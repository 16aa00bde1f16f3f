package slim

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
	"k8s.io/client-go/util/watchlist"
)

// Where the server cannot stream a list, one page at a time is held in full.
const (
	// PayloadPageSize is for Secrets and ConfigMaps, each of which may weigh a megabyte.
	PayloadPageSize = 10
	// PageSize is for other kinds.
	PageSize = 250
)

// Resource says how to list and watch objects of the type Raw.
type Resource[Raw runtime.Object] struct {
	name     string
	example  Raw
	list     cache.ListWithContextFunc
	watch    cache.WatchFuncWithContext
	pageSize int64
	// optional is nil for a resource that is required.
	optional *optionalAPI
}

// Client is the part of a typed or dynamic client that an informer needs.
type Client[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// NewResource describes a resource that every server has. The name appears in readiness errors.
func NewResource[Raw, List runtime.Object](name string, example Raw, client Client[List], pageSize int64) Resource[Raw] {
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}
	return Resource[Raw]{name: name, example: example, list: list, watch: client.Watch, pageSize: pageSize}
}

// informerID is a Go type for each slim type, so that one resource can be cached as two.
type informerID[T Object] struct {
	runtime.Object
}

// Inform returns the shared informer that caches what slim makes of each object of the resource.
func Inform[Raw runtime.Object, T Object](f *Factory, r Resource[Raw], slim func(Raw) T) cache.TypedSharedIndexInformer[T] {
	informer := f.sharedFor(r.name).InformerFor(informerID[T]{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return newInformer(f, r, slim)
	})
	// One caller that requires the resource makes it required for all.
	for _, w := range f.watched {
		if w.informer == informer && r.optional == nil {
			w.optional = nil
		}
	}
	return cache.NewTypedSharedIndexInformer[T](informer)
}

type listerWatcher struct {
	*cache.ListWatch
	watched *watched
}

// IsWatchListSemanticsUnSupported makes the informer of an optional resource begin with a list, which checks that it is available.
func (l listerWatcher) IsWatchListSemanticsUnSupported() bool {
	return l.watched.optional != nil || l.watched.cannotStream
}

func newInformer[Raw runtime.Object, T Object](f *Factory, r Resource[Raw], slim func(Raw) T) cache.SharedIndexInformer {
	w := &watched{name: r.name, watch: r.watch, optional: r.optional, cannotStream: watchlist.DoesClientNotSupportWatchListSemantics(f.Client)}
	listWatch := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			available, err := w.optional.discover(ctx, len(w.informer.GetStore().ListKeys()) > 0)
			var list runtime.Object = &metav1.List{}
			if available {
				list, err = listSlim(ctx, r, slim)
			}
			w.listing.set("list "+r.name, err)
			return list, err
		},
		WatchFuncWithContext: w.open,
	}
	options := cache.SharedIndexInformerOptions{Indexers: cache.Indexers{}, ObjectDescription: r.name}
	w.informer = cache.NewSharedIndexInformerWithOptions(listerWatcher{listWatch, w}, r.example, options)
	// Listed objects arrive slim already, and streamed ones pass through twice.
	utilruntime.Must(w.informer.SetTransform(func(item any) (any, error) {
		if raw, isRaw := item.(Raw); isRaw {
			return slim(raw), nil
		}
		return item, nil
	}))
	f.watched = append(f.watched, w)
	return w.informer
}

// listSlim lists page by page and slims each. Left to itself, client-go holds
// the whole raw list, and asks for a version at which the server ignores paging.
func listSlim[Raw runtime.Object, T Object](ctx context.Context, r Resource[Raw], slim func(Raw) T) (runtime.Object, error) {
	all := &metav1.List{}
	options := metav1.ListOptions{Limit: r.pageSize}
	for {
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
		options.Continue = position.GetContinue()
		if options.Continue == "" {
			all.ResourceVersion = position.GetResourceVersion()
			return all, nil
		}
	}
}

// open starts a watch for the informer and records how that went.
func (w *watched) open(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if w.optional.isAbsent() {
		w.watching.set("", nil)
		return w.optional.awaitAppearance(ctx), nil
	}
	stream, err := w.watch(ctx, options)
	_, answered := errors.AsType[*apierrors.StatusError](err)
	switch streamsList := options.SendInitialEvents != nil; {
	case streamsList && answered:
		// The informer falls back to a list, and the result of that is recorded.
	case streamsList:
		w.listing.set("list "+w.name, err)
		w.watching.set("", nil)
	default:
		w.watching.set("watch "+w.name, err)
	}
	return stream, err
}
