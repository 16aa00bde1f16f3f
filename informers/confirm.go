package informers

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/keyferry/keyferry/internal/object"
)

// Whoever is cut off must get no later value. Someone withdraws a grant and then rotates the Secret, but the two watches are
// independent, so the cache can show the new value beside the old grant. The resourceVersions of two resources cannot be compared.
// Instead, the Namespace is read from the API server after the source's version has arrived, and must match the cache.

const (
	// singleReads is how many Namespaces are read one by one for a version of a source. For more, one list of all is cheaper.
	singleReads = 4
	// confirmPageSize keeps a list of 10,000 Namespaces to ten requests.
	confirmPageSize = 1000
)

// tick orders the arrival of sources and the reads of Namespaces within this process.
type tick = int64

// confirmation is what reads have shown of one cached version of a Namespace.
type confirmation struct {
	// at is when the latest read began that found this version.
	at         atomic.Int64
	isOutdated atomic.Bool
}

// confirmer shares the reads of Namespaces among all sources and queues.
type confirmer struct {
	clock atomic.Int64
	// listing is a lock that a context can give up on. It guards listedAt, which is when the last list of all Namespaces began.
	listing  chan struct{}
	listedAt tick
	lastRead atomic.Pointer[namespaceRead]
	// spent is the time that the reads have taken.
	spent atomic.Int64
}

type namespaceRead struct {
	began tick
	// version is that of the list. A Namespace with a higher one was written after the read.
	version string
}

// arrivalOf returns a tick after this version of the object entered the cache. It is the same at every call.
func (c *confirmer) arrivalOf(o *Object) tick {
	arrived := &o.needExtras().arrived
	if arrived.Load() == 0 {
		arrived.CompareAndSwap(0, c.clock.Add(1))
	}
	return arrived.Load()
}

// ConfirmNamespace fails unless that cached version of the Namespace is at least as new as that cached version of the source.
func (s Objects) ConfirmNamespace(ctx context.Context, namespace *Namespace, source *Object) error {
	c := s.caches
	arrived := c.confirmer.arrivalOf(source)
	isSettled := func() bool {
		return c.confirmer.vouchesFor(namespace, arrived) || namespace.confirmation.isOutdated.Load()
	}
	if !isSettled() && c.factory.Namespaced == nil && source.needExtras().namespaceReads.Add(1) > singleReads {
		if err := c.listNamespacesAfter(ctx, arrived); err != nil {
			return err
		}
	}
	if !isSettled() {
		if err := c.readNamespace(ctx, namespace); err != nil {
			return err
		}
	}
	if !c.confirmer.vouchesFor(namespace, arrived) {
		return fmt.Errorf("%w: namespace %s has changed", object.ErrOutdated, namespace.Name)
	}
	return nil
}

// TimeSpentConfirming is how long the reads of ConfirmNamespace have taken so far.
func (c *Caches) TimeSpentConfirming() time.Duration {
	return time.Duration(c.confirmer.spent.Load())
}

func (c *confirmer) vouchesFor(namespace *Namespace, arrived tick) bool {
	// An unread Namespace has no labels or annotations that a write could rest on.
	if namespace.Admission.Unread || namespace.confirmation.at.Load() > arrived {
		return true
	}
	last := c.lastRead.Load()
	if last == nil || last.began < arrived {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(namespace.ResourceVersion, last.version)
	return err == nil && order > 0
}

func (c *confirmer) addTimeSince(began time.Time) {
	c.spent.Add(int64(time.Since(began)))
}

// listNamespacesAfter lists them all, unless that has been done since the tick.
func (c *Caches) listNamespacesAfter(ctx context.Context, arrived tick) error {
	select {
	case c.confirmer.listing <- struct{}{}:
		defer func() { <-c.confirmer.listing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.confirmer.listedAt > arrived {
		return nil
	}
	began := c.confirmer.clock.Add(1)
	err := c.listNamespaces(ctx, began, metav1.ListOptions{Limit: confirmPageSize}, func(live *corev1.Namespace) {
		if namespace := c.namespaceCache.Get(object.NamespaceRef(live.Name)); namespace != nil {
			namespace.confirmBy(live, began)
		}
	})
	if err == nil {
		c.confirmer.listedAt = began
	}
	return err
}

// readNamespace confirms that version, or finds it outdated.
func (c *Caches) readNamespace(ctx context.Context, namespace *Namespace) (err error) {
	began := c.confirmer.clock.Add(1)
	confirm := func(live *corev1.Namespace) { namespace.confirmBy(live, began) }
	if watcher := c.factory.Namespaced; watcher != nil {
		defer c.confirmer.addTimeSince(time.Now())
		var live *corev1.Namespace
		if live, err = watcher.ReadNamespace(ctx, namespace.Name); live != nil {
			confirm(live)
		}
	} else {
		// The ClusterRole allows list, and not get.
		err = c.listNamespaces(ctx, began, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", namespace.Name).String()}, confirm)
	}
	if err == nil && namespace.confirmation.at.Load() < began {
		namespace.confirmation.isOutdated.Store(true)
	}
	return err
}

// listNamespaces makes a consistent read: it names no resourceVersion, so the API server answers with nothing older than the request.
func (c *Caches) listNamespaces(ctx context.Context, began tick, options metav1.ListOptions, visit func(*corev1.Namespace)) error {
	defer c.confirmer.addTimeSince(time.Now())
	for {
		page, err := c.factory.Client.CoreV1().Namespaces().List(ctx, options)
		if err != nil {
			return fmt.Errorf("the Namespace cannot be confirmed: %w", err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if options.Continue = page.Continue; options.Continue == "" {
			c.confirmer.lastRead.Store(&namespaceRead{began: began, version: page.ResourceVersion})
			return nil
		}
	}
}

func (n *Namespace) confirmBy(live *corev1.Namespace, began tick) {
	if live.UID != n.UID || live.ResourceVersion != n.ResourceVersion {
		return
	}
	// Two reads may end in either order.
	for at := n.confirmation.at.Load(); at < began && !n.confirmation.at.CompareAndSwap(at, began); {
		at = n.confirmation.at.Load()
	}
}
