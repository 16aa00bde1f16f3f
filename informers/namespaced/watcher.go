// Package namespaced is --namespaces. It merges the watches of single namespaces into one informer for each
// resource, and knows which of those namespaces keyferry can read.
package namespaced

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/informers/health"
)

// followPeriod is how soon the caches follow a namespace that begins or ceases to refuse keyferry.
const followPeriod = 100 * time.Millisecond

// Watcher is the namespaces that are watched one by one, so that keyferry needs only a Role in each. The objects
// of a namespace enter and leave the caches one after the other, and it is unknown meanwhile. A nil Watcher is the whole cluster.
type Watcher struct {
	client     kubernetes.Interface
	namespaces []*listedNamespace
	byName     map[string]*listedNamespace
	coverage   atomic.Pointer[Coverage]
	// settled is closed once each namespace has been read or has refused.
	settled chan struct{}
	// objects has the Namespace of each known namespace. It is nil unless it is asked for.
	objects *Feed
	slim    func(*corev1.Namespace) Item
}

// listedNamespace is one namespace of --namespaces. Only Watcher.Run changes its resources, once that has started.
type listedNamespace struct {
	name      string
	resources []*resource
	object    namespaceObject
}

// resource is the objects of one kind in one namespace.
type resource struct {
	watch *health.Watch
	feed  *Feed
	// relay is nil while the objects are kept out of the feed.
	relay *relay
}

// NewWatcher returns the watcher of these namespaces, or nil for none.
func NewWatcher(client kubernetes.Interface, names []string) *Watcher {
	if len(names) == 0 {
		return nil
	}
	s := &Watcher{client: client, byName: map[string]*listedNamespace{}, settled: make(chan struct{})}
	unanswered := &Coverage{listed: map[string]state{}}
	s.coverage.Store(unanswered)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		s.byName[name], unanswered.listed[name] = &listedNamespace{name: name, object: namespaceObject{reading: make(chan struct{}, 1)}}, state{}
		s.namespaces = append(s.namespaces, s.byName[name])
	}
	return s
}

// Names returns the listed namespaces in order.
func (s *Watcher) Names() []string {
	return slices.Sorted(maps.Keys(s.byName))
}

// Coverage changes before the objects of a namespace leave the caches, and after they have all entered.
func (s *Watcher) Coverage() *Coverage {
	if s == nil {
		return nil
	}
	return s.coverage.Load()
}

func (s *Watcher) set(n *listedNamespace, next state) {
	s.coverage.Store(s.Coverage().with(n.name, next))
}

// Ready fails if no namespace can be read.
func (s *Watcher) Ready() error {
	if s == nil || slices.ContainsFunc(s.namespaces, func(n *listedNamespace) bool { return len(s.Coverage().Refused(n.name)) == 0 }) {
		return nil
	}
	first := s.namespaces[0].name
	return fmt.Errorf("no namespace of --namespaces can be read; in %s, keyferry may not list and watch %s", first, strings.Join(s.Coverage().Refused(first), ", "))
}

// Run follows the namespaces until ctx ends.
func (s *Watcher) Run(ctx context.Context) {
	settle := sync.OnceFunc(func() { close(s.settled) })
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, n := range s.namespaces {
			s.update(ctx, n)
		}
		if !slices.ContainsFunc(s.namespaces, s.isUnsettled) {
			settle()
		}
	}, followPeriod)
}

func (s *Watcher) isUnsettled(n *listedNamespace) bool {
	present := s.Coverage().listed[n.name]
	return !present.isKnown && len(present.refused) == 0
}

func (s *Watcher) update(ctx context.Context, n *listedNamespace) {
	present := s.Coverage().listed[n.name]
	switch refused := n.refused(); {
	case !n.hasAnswered():
	case len(refused) > 0:
		if present.isEntering || !slices.Equal(refused, present.refused) {
			s.set(n, state{refused: refused})
		}
		n.setLeftOut(true)
		n.object.stopPolling()
		if present.isKnown {
			s.announce(ctx, n, false)
		}
		n.closeRelays(ctx)
	case !present.isKnown && n.isCurrent() && s.hasReadObject(ctx, n):
		if !present.isEntering {
			s.set(n, state{isEntering: true, refused: present.refused})
		}
		if n.openRelays(ctx) {
			n.setLeftOut(false)
			s.set(n, state{isKnown: true})
			s.announce(ctx, n, true)
		}
	}
}

// Add passes the objects of one namespace's watch on to the feed, for as long as that namespace is known.
func (f *Feed) Add(w *health.Watch) {
	n := f.watcher.byName[w.Namespace]
	n.resources = append(n.resources, &resource{watch: w, feed: f})
	utilruntime.Must(w.Informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		// A refusal is reported once, and not at each retry.
		if !apierrors.IsForbidden(err) {
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}
	}))
}

func (n *listedNamespace) setLeftOut(isLeftOut bool) {
	for _, r := range n.resources {
		r.watch.SetLeftOut(isLeftOut)
	}
}

// hasAnswered reports whether each resource has been listed or refused.
func (n *listedNamespace) hasAnswered() bool {
	return !slices.ContainsFunc(n.resources, func(r *resource) bool { return !r.watch.Informer.HasSynced() && !r.watch.IsRefused() })
}

func (n *listedNamespace) refused() []string {
	var names []string
	for _, r := range n.resources {
		if r.watch.IsRefused() {
			names = append(names, r.feed.name)
		}
	}
	return names
}

func (n *listedNamespace) isCurrent() bool {
	return !slices.ContainsFunc(n.resources, func(r *resource) bool { return !r.watch.IsCurrent() })
}

// openRelays reports whether all the namespace's objects have reached the caches.
func (n *listedNamespace) openRelays(ctx context.Context) bool {
	for _, r := range n.resources {
		if r.relay != nil {
			continue
		}
		opened, err := openRelay(ctx, r.watch, r.feed)
		// It fails only because ctx has ended.
		if err != nil {
			return false
		}
		r.relay = opened
	}
	return !slices.ContainsFunc(n.resources, func(r *resource) bool { return !r.relay.hasCaughtUp() })
}

func (n *listedNamespace) closeRelays(ctx context.Context) {
	for _, r := range n.resources {
		if r.relay != nil {
			r.relay.close(ctx)
			r.relay = nil
		}
	}
}
