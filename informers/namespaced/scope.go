// Package namespaced is --namespaces. It merges the watches of single namespaces into one informer for each
// resource, and knows which of those namespaces keyferry can read.
package namespaced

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

	"github.com/keyferry/keyferry/informers/health"
)

// scopePeriod is how soon the caches follow a namespace that begins or ceases to refuse keyferry.
const scopePeriod = 100 * time.Millisecond

// Scope is the namespaces that are watched one by one, so that keyferry needs only a Role in each. The objects
// of a namespace enter and leave the caches one after the other, and it is unknown meanwhile. A nil Scope is the whole cluster.
type Scope struct {
	namespaces []*listedNamespace
	byName     map[string]*listedNamespace
	// settled is closed once each namespace has been read or has refused.
	settled chan struct{}
	// standIns has an object for each known namespace, in place of the Namespaces. It is nil unless it is asked for.
	standIns   *Feed
	newStandIn func(*corev1.Namespace) Object
}

// listedNamespace is changed only by Scope.Run, once that has started.
type listedNamespace struct {
	name      string
	resources []*resource
	// state is nil until the namespace has been read or has refused.
	state atomic.Pointer[namespaceState]
}

type namespaceState struct {
	// refused has the resources that keyferry may not read. It is empty while the namespace is known.
	refused []string
}

// resource is the objects of one kind in one namespace.
type resource struct {
	watch *health.Watch
	feed  *Feed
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

// CountUnknown returns how many of the listed namespaces keyferry cannot read at this moment.
func (s *Scope) CountUnknown() (count int) {
	if s == nil {
		return 0
	}
	for _, n := range s.namespaces {
		if !n.isKnown() {
			count++
		}
	}
	return count
}

// Refused returns the resources that keyferry may not read in a listed namespace.
func (s *Scope) Refused(namespace string) []string {
	return cmp.Or(s.byName[namespace].state.Load(), &namespaceState{}).refused
}

// Namespaces returns an informer with what standIn makes of each known namespace. Namespaces cannot be read with Roles alone, so each has only its name.
func (s *Scope) Namespaces(example Object, standIn func(*corev1.Namespace) Object) cache.SharedIndexInformer {
	s.standIns, s.newStandIn = s.NewFeed("namespaces", example), standIn
	return s.standIns.Informer
}

// Ready fails if no namespace can be read.
func (s *Scope) Ready() error {
	if s == nil || slices.ContainsFunc(s.namespaces, func(n *listedNamespace) bool { return len(s.Refused(n.name)) == 0 }) {
		return nil
	}
	first := s.namespaces[0].name
	return fmt.Errorf("no namespace of --namespaces can be read; in %s, keyferry may not list and watch %s", first, strings.Join(s.Refused(first), ", "))
}

// Run follows the namespaces until ctx ends.
func (s *Scope) Run(ctx context.Context) {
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
		n.setLeftOut(true)
		if wasKnown {
			s.announce(ctx, watch.Deleted, n)
		}
		n.closeRelays(ctx)
	case !wasKnown && n.openRelays(ctx):
		n.setLeftOut(false)
		n.state.Store(&namespaceState{})
		s.announce(ctx, watch.Added, n)
	}
}

func (s *Scope) announce(ctx context.Context, eventType watch.EventType, n *listedNamespace) {
	if s.standIns != nil {
		s.standIns.send(ctx, eventType, s.newStandIn(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.name}}))
	}
}

// Add passes the objects of one namespace's watch on to the feed, for as long as that namespace is known.
func (f *Feed) Add(w *health.Watch) {
	n := f.scope.byName[w.Namespace]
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

func (n *listedNamespace) isKnown() bool {
	state := n.state.Load()
	return state != nil && len(state.refused) == 0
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

// openRelays reports whether all the namespace's objects have reached the caches.
func (n *listedNamespace) openRelays(ctx context.Context) bool {
	if slices.ContainsFunc(n.resources, func(r *resource) bool { return !r.watch.IsCurrent() }) {
		return false
	}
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
