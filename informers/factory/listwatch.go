package factory

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/watchlist"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/informers/health"
	"github.com/keyferry/keyferry/informers/namespaced"
)

// Where the server cannot stream a list, one page at a time is held in full.
const (
	// PayloadPageSize is for Secrets and ConfigMaps, each of which may weigh a megabyte.
	PayloadPageSize = 10
	// PageSize is for other kinds.
	PageSize = 250

	// Pages that prove too small grow by pageGrowth, until they pass maxPageSize.
	pageGrowth  = 5
	maxPageSize = 5000
)

// Resource says how to list and watch objects of the type Raw.
type Resource[Raw runtime.Object] struct {
	name     string
	example  Raw
	pageSize int64
	// connect returns the functions for one namespace, or for the whole cluster if that is empty.
	connect func(namespace string) (cache.ListWithContextFunc, cache.WatchFuncWithContext)
	// optional is nil for a resource that is required.
	optional *availability
}

// Client is the part of a typed or dynamic client that an informer needs.
type Client[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// NewResource describes a namespaced resource that every server has. The name appears in readiness errors.
func NewResource[Raw, List runtime.Object, C Client[List]](name string, example Raw, clientFor func(namespace string) C, pageSize int64) Resource[Raw] {
	connect := func(namespace string) (cache.ListWithContextFunc, cache.WatchFuncWithContext) {
		client := clientFor(namespace)
		return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		}, client.Watch
	}
	return Resource[Raw]{name: name, example: example, connect: connect, pageSize: pageSize}
}

// NewClusterResource is NewResource for objects that are in no namespace. With --namespaces, a factory cannot watch those.
func NewClusterResource[Raw, List runtime.Object](name string, example Raw, client Client[List], pageSize int64) Resource[Raw] {
	return NewResource(name, example, func(string) Client[List] { return client }, pageSize)
}

// Inform returns the shared informer that caches what slim makes of each object of the resource.
func Inform[Raw runtime.Object, T Slim](f *Factory, r Resource[Raw], slim func(Raw) T) cache.TypedSharedIndexInformer[T] {
	shared := sharedCache[T](f, r.name, func(c *resourceCache) {
		c.slim = func(raw runtime.Object) runtime.Object { return slim(convert(raw, r.example)) }
		if f.Namespaced == nil {
			c.Informer = addWatch(f, c, r, metav1.NamespaceAll, slim).Informer
			return
		}
		var example T
		merged := f.Namespaced.NewFeed(r.name, example)
		c.Informer = merged.Informer
		for _, namespace := range f.Namespaced.Names() {
			sharedInformer[T](f, sharedKey{r.name, namespace}, func() cache.SharedIndexInformer {
				w := addWatch(f, c, r, namespace, slim)
				merged.Add(w)
				return w.Informer
			})
		}
	})
	// One caller that requires the resource makes it required for all.
	if r.optional == nil {
		for _, w := range shared.cache.watches {
			w.optionalAPI = nil
		}
	}
	return shared
}

// convert takes an object in typed or unstructured form, which must fit the example's type.
func convert[Raw runtime.Object](raw runtime.Object, example Raw) Raw {
	if same, isSame := raw.(Raw); isSame {
		return same
	}
	converted := example.DeepCopyObject().(Raw)
	text, err := json.Marshal(raw)
	utilruntime.Must(err)
	utilruntime.Must(json.Unmarshal(text, converted))
	return converted
}

// InformOfListed is Inform for Namespaces under --namespaces.
func InformOfListed[T Slim](f *Factory, slim func(*corev1.Namespace) T) cache.TypedSharedIndexInformer[T] {
	return sharedCache[T](f, "namespaces", func(c *resourceCache) {
		var example T
		c.slim = func(raw runtime.Object) runtime.Object { return slim(convert(raw, &corev1.Namespace{})) }
		c.Informer = f.Namespaced.Namespaces(example, func(raw *corev1.Namespace) namespaced.Item { return slim(raw) })
	})
}

// watched is what an informer lists and watches.
type watched struct {
	*cache.ListWatch
	// optionalAPI is nil for a resource that is required.
	*optionalAPI
	// cannotStream says that the client has no streaming lists, as a fake does.
	cannotStream bool
}

// IsWatchListSemanticsUnSupported makes the informer of an optional resource begin with a list, which checks that it is available.
func (w *watched) IsWatchListSemanticsUnSupported() bool {
	return w.optionalAPI != nil || w.cannotStream
}

func addWatch[Raw runtime.Object, T Slim](f *Factory, c *resourceCache, r Resource[Raw], namespace string, slim func(Raw) T) *health.Watch {
	source := &watched{cannotStream: watchlist.DoesClientNotSupportWatchListSemantics(f.Client)}
	if r.optional != nil {
		source.optionalAPI = &optionalAPI{availability: *r.optional, namespace: namespace}
	}
	w := &health.Watch{Namespace: namespace, Resource: source}
	w.List, w.Watch = r.connect(namespace)
	c.Add(w)
	c.watches = append(c.watches, source)

	pages := &lister{name: w.Name(), list: w.List, pageSize: r.pageSize}
	source.ListWatch = &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			available, err := source.discover(ctx, len(w.Informer.GetStore().ListKeys()) > 0)
			list := &metav1.List{}
			if available {
				list, err = listSlim(ctx, pages, slim)
			}
			if err != nil {
				w.ListFailed(err)
				return nil, err
			}
			w.Listed(list.ResourceVersion)
			return list, nil
		},
		WatchFuncWithContext: w.Open,
	}
	options := cache.SharedIndexInformerOptions{Indexers: cache.Indexers{}, ObjectDescription: w.Name()}
	w.Informer = cache.NewSharedIndexInformerWithOptions(source, r.example, options)
	// Listed objects arrive slim already, and streamed ones pass through twice.
	utilruntime.Must(w.Informer.SetTransform(func(item any) (any, error) {
		if raw, isRaw := item.(Raw); isRaw {
			return slim(raw), nil
		}
		return item, nil
	}))
	return w
}

// lister keeps its page size from one list to the next.
type lister struct {
	name     string
	list     cache.ListWithContextFunc
	pageSize int64
}

// listSlim lists page by page and slims each. Left to itself, client-go holds
// the whole raw list, and asks for a version at which the server ignores paging.
func listSlim[Raw runtime.Object, T Slim](ctx context.Context, r *lister, slim func(Raw) T) (*metav1.List, error) {
	all := &metav1.List{}
	options := metav1.ListOptions{Limit: r.pageSize}
	for {
		page, err := r.list(ctx, options)
		if apierrors.IsResourceExpired(err) && options.Continue != "" && r.pageSize < maxPageSize {
			// etcd compacts the list's revision after a few minutes, so a list that took that long would never end.
			r.pageSize *= pageGrowth
			klog.FromContext(ctx).Info("The list expired before its last page, and starts again with larger pages", "resource", r.name, "pageSize", r.pageSize)
			all.Items, options = nil, metav1.ListOptions{Limit: r.pageSize}
			continue
		}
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
