package namespaced

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/informers/health"
)

// Feed fills one informer from memory, so that the watches of many namespaces share its indexes and handlers.
type Feed struct {
	Informer cache.SharedIndexInformer
	watcher  *Watcher
	name     string

	mu sync.Mutex
	// unlisted is what the informer is to list. It is nil once that is done, and changes then go to events.
	unlisted map[cache.ObjectName]Item
	events   chan watch.Event
}

// Item is a slim object of any type.
type Item interface {
	GetNamespace() string
	GetName() string
	runtime.Object
}

// NewFeed returns a feed whose informer syncs once each namespace of --namespaces has been read or has refused.
func (s *Watcher) NewFeed(name string, example Item) *Feed {
	f := &Feed{watcher: s, name: name, unlisted: map[cache.ObjectName]Item{}, events: make(chan watch.Event)}
	listWatch := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			select {
			case <-s.settled:
				return f.list(), nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		},
		// This watch never ends, so the informer lists only once.
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
			return watch.NewProxyWatcher(f.events), nil
		},
	}
	options := cache.SharedIndexInformerOptions{Indexers: cache.Indexers{}, ObjectDescription: name}
	f.Informer = cache.NewSharedIndexInformerWithOptions(listsFirst{listWatch}, example, options)
	return f
}

type listsFirst struct {
	*cache.ListWatch
}

func (listsFirst) IsWatchListSemanticsUnSupported() bool { return true }

func (f *Feed) list() *metav1.List {
	f.mu.Lock()
	defer f.mu.Unlock()
	list := &metav1.List{}
	for _, o := range f.unlisted {
		list.Items = append(list.Items, runtime.RawExtension{Object: o})
	}
	f.unlisted = nil
	return list
}

func (f *Feed) send(ctx context.Context, eventType watch.EventType, o Item) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.unlisted == nil:
		select {
		case f.events <- watch.Event{Type: eventType, Object: o}:
		case <-ctx.Done():
		}
	case eventType == watch.Deleted:
		delete(f.unlisted, nameOf(o))
	default:
		f.unlisted[nameOf(o)] = o
	}
}

// shows reports whether the informer has the object, or will have it from the start.
func (f *Feed) shows(name cache.ObjectName) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, exists, _ := f.Informer.GetStore().GetByKey(name.String()) // A store in memory cannot fail.
	return exists || f.unlisted != nil
}

func nameOf(o Item) cache.ObjectName {
	return cache.NewObjectName(o.GetNamespace(), o.GetName())
}

// relay passes the objects of one namespace's watch on to a feed.
type relay struct {
	from         *health.Watch
	to           *Feed
	registration cache.ResourceEventHandlerRegistration

	mu sync.Mutex
	// passed is nil once the relay is closed.
	passed map[cache.ObjectName]Item
}

// openRelay begins with all that the watch has cached.
func openRelay(ctx context.Context, from *health.Watch, to *Feed) (*relay, error) {
	r := &relay{from: from, to: to, passed: map[cache.ObjectName]Item{}}
	var err error
	r.registration, err = from.Informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { r.put(ctx, added.(Item)) },
		UpdateFunc: func(_, updated any) { r.put(ctx, updated.(Item)) },
		DeleteFunc: func(deleted any) { r.remove(ctx, deleted) },
	})
	return r, err
}

func (r *relay) put(ctx context.Context, o Item) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.passed != nil && r.passed[nameOf(o)] != o {
		r.passed[nameOf(o)] = o
		r.to.send(ctx, watch.Modified, o)
	}
}

func (r *relay) remove(ctx context.Context, deleted any) {
	name, err := cache.DeletionHandlingObjectToName(deleted)
	utilruntime.Must(err) // Every cached object has a name.
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.passed[name]
	if last == nil {
		return
	}
	// The event has the object's final version, unless the deletion was found by a list.
	if final, isObject := deleted.(Item); isObject {
		last = final
	}
	delete(r.passed, name)
	r.to.send(ctx, watch.Deleted, last)
}

// hasCaughtUp reports whether the feed's informer has all that the watch had when the relay was opened.
func (r *relay) hasCaughtUp() bool {
	if !r.registration.HasSynced() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.passed {
		if !r.to.shows(name) {
			return false
		}
	}
	return true
}

// close takes the namespace's objects out of the feed.
func (r *relay) close(ctx context.Context) {
	utilruntime.Must(r.from.Informer.RemoveEventHandler(r.registration))
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.passed {
		r.to.send(ctx, watch.Deleted, o)
	}
	r.passed = nil
}
