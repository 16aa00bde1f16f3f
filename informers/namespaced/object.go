package namespaced

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// This file reads the Namespace objects. A Role can allow get on its own Namespace, but no list or watch, so they are polled.

const (
	// pollPeriod is how soon a change to accept-from or a grant takes effect. A rotation does not wait for it, since it reads the Namespace itself.
	pollPeriod = 10 * time.Second
	// refusedPeriod is longer, because each refusal is an entry in the audit log.
	refusedPeriod = time.Minute
	retryPeriod   = time.Second
	readTimeout   = 30 * time.Second
)

// namespaceObject is the Namespace of a listed namespace.
type namespaceObject struct {
	// polling is nil while the namespace refuses keyferry. Only Watcher.Run uses it.
	polling *polling
	// reading lets one read at a time through, so that an older answer never follows a newer one.
	reading chan struct{}

	mu sync.Mutex
	// last has only a name while keyferry may not get the Namespace.
	last        *corev1.Namespace
	isAnnounced bool
}

type polling struct {
	stop        context.CancelFunc
	hasAnswered atomic.Bool
}

// Namespaces returns an informer with what slim makes of the Namespace of each known namespace.
// A Namespace that keyferry may not get has nothing but its name.
func (s *Watcher) Namespaces(example Item, slim func(*corev1.Namespace) Item) cache.SharedIndexInformer {
	s.objects, s.slim = s.NewFeed("namespaces", example), slim
	return s.objects.Informer
}

// hasReadObject starts the polling, and reports whether it has had an answer. Until then, nobody knows what the namespace accepts.
func (s *Watcher) hasReadObject(ctx context.Context, n *listedNamespace) bool {
	if s.objects == nil {
		return true
	}
	if n.object.polling == nil {
		ctx, stop := context.WithCancel(ctx)
		n.object.polling = &polling{stop: stop}
		go s.poll(ctx, n.name, n.object.polling)
	}
	return n.object.polling.hasAnswered.Load()
}

func (o *namespaceObject) stopPolling() {
	if o.polling != nil {
		o.polling.stop()
		o.polling = nil
	}
}

func (s *Watcher) poll(ctx context.Context, name string, p *polling) {
	for {
		pause := retryPeriod
		if live, err := s.ReadNamespace(ctx, name); err == nil {
			p.hasAnswered.Store(true)
			pause = pollPeriod
			if live == nil {
				pause = refusedPeriod
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// ReadNamespace gets a listed Namespace, and brings the informer up to date. It returns nil if keyferry may not get it, or it does not exist.
func (s *Watcher) ReadNamespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	o := &s.byName[name].object
	select {
	case o.reading <- struct{}{}:
		defer func() { <-o.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	inTime, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	live, err := s.client.CoreV1().Namespaces().Get(inTime, name, metav1.GetOptions{})
	next := live
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		live, next = nil, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	case err != nil:
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last == nil || o.last.UID != next.UID || o.last.ResourceVersion != next.ResourceVersion {
		if o.isAnnounced {
			s.send(ctx, watch.Modified, next)
		}
		// If the event may not have gone out, the next read sends it.
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		o.last = next
	}
	return live, nil
}

// announce puts the Namespace into the informer, or takes it out.
func (s *Watcher) announce(ctx context.Context, n *listedNamespace, isKnown bool) {
	if s.objects == nil {
		return
	}
	n.object.mu.Lock()
	defer n.object.mu.Unlock()
	n.object.isAnnounced = isKnown
	if isKnown {
		s.send(ctx, watch.Added, n.object.last)
	} else {
		s.send(ctx, watch.Deleted, n.object.last)
	}
}

func (s *Watcher) send(ctx context.Context, eventType watch.EventType, namespace *corev1.Namespace) {
	if eventType != watch.Deleted && namespace.ResourceVersion == "" {
		klog.FromContext(ctx).Info("keyferry may not get this Namespace, so its accept-from and grants have no effect; allow get on namespaces in its Role", "namespace", namespace.Name)
	}
	s.objects.send(ctx, eventType, s.slim(namespace))
}
