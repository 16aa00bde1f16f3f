// Package health knows whether a cache follows the API server at this moment. An informer's HasSynced
// alone stays true through any outage.
package health

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
)

// unansweredPeriod is shorter than the usual period of probes, because writes wait for the next answer.
const unansweredPeriod = time.Second

// Cache is one informer that sync functions read, and the watches that fill it.
type Cache struct {
	// Name is that of the resource.
	Name     string
	Informer cache.SharedIndexInformer
	// Ping makes a request that priority and fairness never holds back, and fails only if it gets no answer.
	Ping func(context.Context) error
	// watches has one for the whole cluster, whose informer is the one above, or one for each listed namespace.
	watches []*Watch
	// unanswered is set while the API server does not answer the probes.
	unanswered lastError
}

// Add must be called before the informers start.
func (c *Cache) Add(w *Watch) {
	w.cache = c
	c.watches = append(c.watches, w)
}

// Ready says why the cache is not synced and current, or returns nil. It gives one cause, however many namespaces share it.
func (c *Cache) Ready() error {
	if err := c.unanswered.get(); err != nil {
		return err
	}
	for _, w := range c.watches {
		if err := w.ready(); err != nil && !w.isLeftOut.Load() {
			return err
		}
	}
	if !c.Informer.HasSynced() {
		return fmt.Errorf("the cache of %s is not synced yet", c.Name)
	}
	return nil
}

// ListError returns why the last list failed. A namespace that refuses keyferry is no error.
func (c *Cache) ListError() error {
	for _, w := range c.watches {
		if err := w.listing.get(); err != nil && !w.IsRefused() {
			return err
		}
	}
	return nil
}

// Stale names a watch of these caches that is known to miss changes at this moment. It is empty if there is none.
func Stale(caches []*Cache) string {
	for _, c := range caches {
		for _, w := range c.watches {
			if !w.isLeftOut.Load() && !w.IsCurrent() {
				return w.Name()
			}
		}
	}
	return ""
}

// Freeze keeps all further events from the cache.
func (c *Cache) Freeze() {
	for _, w := range c.watches {
		w.continuity.isFrozen.Store(true)
	}
}

// Probe keeps Ready current until ctx ends. It probes one watch in each period, so that the cost is the same for any number of namespaces.
func (c *Cache) Probe(ctx context.Context, period time.Duration) {
	for turn := 0; ctx.Err() == nil && len(c.watches) > 0; {
		w := c.watches[turn%len(c.watches)]
		c.record(w, w.probeUnlessThrottled(ctx))
		pause := period
		switch {
		case w.isUnanswered():
			pause = unansweredPeriod
		case w.probing.get() == nil:
			turn++
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (c *Cache) record(w *Watch, probeErr error) {
	var refusal, silence error
	switch _, answered := errors.AsType[*apierrors.StatusError](probeErr); {
	case w.Namespace != "" && apierrors.IsForbidden(probeErr):
		// The informer then meets the refusal itself, and tries again until it has the right.
		w.continuity.interrupt()
	case answered:
		refusal = probeErr
	default:
		silence = probeErr
	}
	w.probing.set("watch "+w.Name(), refusal)
	c.unanswered.set("watch "+c.Name, silence)
}
