package slim

import (
	"cmp"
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// scopePeriod is how soon the caches follow a namespace that begins or ceases to refuse keyferry.
const scopePeriod = 100 * time.Millisecond

// Scope is the namespaces that a Factory watches one by one, so that it needs only a Role in each.
// The caches have either all the objects of a namespace or none. A nil Scope is the whole cluster.
type Scope struct {
	namespaces []*listedNamespace
	byName     map[string]*listedNamespace
	// settled is closed once each namespace has been read or has refused.
	settled chan struct{}
	// standIns has an object for each known namespace, in place of the Namespaces. It is nil unless it is asked for.
	standIns   *feed
	newStandIn func(*corev1.Namespace) fedObject
}

// listedNamespace is changed only by Scope.run, once that has started.
type listedNamespace struct {
	name  string
	parts []*part
	// state is nil until the namespace has been read or has refused.
	state atomic.Pointer[namespaceState]
}

type namespaceState struct {
	// refused has the resources that keyferry may not read. It is empty while the namespace is known.
	refused []string
}

// part is one resource of one namespace.
type part struct {
	watched *watched
	feed    *feed
	// relay is nil while the objects are kept out of the feed.
	relay *relay
}

// NewScope returns the scope of these namespaces, or nil for none.
func NewScope(names []string) *Scope {
	if len(names) == 0 {
		return nil
	}
	s := &Scope{byName: map[string]*listedNamespace{}, settled: make(chan struct{})}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		s.byName[name] = &listedNamespace{name: name}
		s.namespaces = append(s.namespaces, s.byName[name])
	}
	return s
}

// Names returns the listed namespaces in order.
func (s *Scope) Names() []string {
	return slices.Sorted(maps.Keys(s.byName))
}

// Lists reports whether the namespace is one that keyferry is to watch.
func (s *Scope) Lists(namespace string) bool {
	return s == nil || s.byName[namespace] != nil
}

// Unknown says why the caches do not have the objects of a namespace, or returns nil. It changes before the
// objects leave the caches and after they have entered, so ask it after the lookup that found nothing.
func (s *Scope) Unknown(namespace string) error {
	if s == nil {
		return nil
	}
	n := s.byName[namespace]
	switch {
	case n == nil:
		return fmt.Errorf("namespace %s is not in --namespaces", namespace)
	case !n.isKnown():
		return fmt.Errorf("namespace %s does not exist, or keyferry may not read it", namespace)
	}
	return nil
}

// Refused returns the resources that keyferry may not read in a listed namespace.
func (s *Scope) Refused(namespace string) []string {
	return cmp.Or(s.byName[namespace].state.Load(), &namespaceState{}).refused
}

// InformOfScope is Inform for Namespaces in a factory with a Scope. They cannot be read there, so each has only its name.
func InformOfScope[T Object](f *Factory, slim func(*corev1.Namespace) T) cache.TypedSharedIndexInformer[T] {
	return sharedCache[T](f, "namespaces", func(c *resourceCache) {
		f.Scope.standIns = newFeed[T](f.Scope, c.name)
		f.Scope.newStandIn = func(raw *corev1.Namespace) fedObject { return slim(raw) }
		c.informer = f.Scope.standIns.informer
	})
}

func (s *Scope) ready() error {
	if s == nil || slices.ContainsFunc(s.namespaces, func(n *listedNamespace) bool { return len(s.Refused(n.name)) == 0 }) {
		return nil
	}
	first := s.namespaces[0].name
	return fmt.Errorf("no namespace of --namespaces can be read; in %s, keyferry may not list and watch %s", first, strings.Join(s.Refused(first), ", "))
}

func (s *Scope) run(ctx context.Context) {
	settle := sync.OnceFunc(func() { close(s.settled) })
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, n := range s.namespaces {
			s.update(ctx, n)
		}
		if !slices.ContainsFunc(s.namespaces, func(n *listedNamespace) bool { return n.state.Load() == nil }) {
			settle()
		}
	}, scopePeriod)
}

func (s *Scope) update(ctx context.Context, n *listedNamespace) {
	wasKnown := n.isKnown()
	switch refused := n.refused(); {
	case !n.hasAnswered():
	case len(refused) > 0:
		n.state.Store(&namespaceState{refused: refused})
		if wasKnown {
			s.announce(ctx, watch.Deleted, n)
		}
		n.closeRelays(ctx)
	case !wasKnown && n.openRelays(ctx):
		n.state.Store(&namespaceState{})
		s.announce(ctx, watch.Added, n)
	}
}

func (s *Scope) announce(ctx context.Context, eventType watch.EventType, n *listedNamespace) {
	if s.standIns != nil {
		s.standIns.send(ctx, eventType, s.newStandIn(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.name}}))
	}
}

func (n *listedNamespace) add(w *watched, to *feed) {
	w.namespace = n
	n.parts = append(n.parts, &part{watched: w, feed: to})
	utilruntime.Must(w.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		// A refusal is reported once, and not at each retry.
		if !apierrors.IsForbidden(err) {
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}
	}))
}

func (n *listedNamespace) isKnown() bool {
	state := n.state.Load()
	return state != nil && len(state.refused) == 0
}

// hasAnswered reports whether each resource has been listed or refused.
func (n *listedNamespace) hasAnswered() bool {
	return !slices.ContainsFunc(n.parts, func(p *part) bool { return !p.watched.informer.HasSynced() && !p.watched.isRefused() })
}

func (n *listedNamespace) refused() []string {
	var resources []string
	for _, p := range n.parts {
		if p.watched.isRefused() {
			resources = append(resources, p.watched.cache.name)
		}
	}
	return resources
}

// openRelays reports whether all the namespace's objects have reached the caches.
func (n *listedNamespace) openRelays(ctx context.Context) bool {
	if slices.ContainsFunc(n.parts, func(p *part) bool { return !p.watched.isCurrent() }) {
		return false
	}
	for _, p := range n.parts {
		if p.relay != nil {
			continue
		}
		opened, err := openRelay(ctx, p.watched, p.feed)
		// It fails only because ctx has ended.
		if err != nil {
			return false
		}
		p.relay = opened
	}
	return !slices.ContainsFunc(n.parts, func(p *part) bool { return !p.relay.hasCaughtUp() })
}

func (n *listedNamespace) closeRelays(ctx context.Context) {
	for _, p := range n.parts {
		if p.relay != nil {
			p.relay.close(ctx)
			p.relay = nil
		}
	}
}

// isRefused reports whether the watch is of one namespace, which does not exist or has no Role for it. The API server answers both alike.
func (w *watched) isRefused() bool {
	return w.namespace != nil && (apierrors.IsForbidden(w.listing.get()) || apierrors.IsForbidden(w.watching.get()))
}

// isLeftOut reports whether the watch's namespace has refused, so that the others go on without it.
func (w *watched) isLeftOut() bool {
	return w.namespace != nil && w.namespace.state.Load() != nil && !w.namespace.isKnown()
}
