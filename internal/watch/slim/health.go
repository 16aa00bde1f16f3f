package slim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// A fault shows in Ready after at most the sum of these.
const (
	probePeriod  = 10 * time.Second
	probeTimeout = 5 * time.Second
)

// unansweredPeriod is shorter than probePeriod, because writes wait for the next answer.
const unansweredPeriod = time.Second

// watched is one informer that follows the API server, and what is known of its
// health. HasSynced alone stays true through any outage.
type watched struct {
	name     string
	informer cache.SharedIndexInformer
	cache    *resourceCache
	// namespace is nil for a watch of the whole cluster.
	namespace *listedNamespace
	list      cache.ListWithContextFunc
	watch     cache.WatchFuncWithContext
	// optional is nil for a resource that is required.
	optional *optionalAPI
	// cannotStream says that the client has no streaming lists, as a fake does.
	cannotStream bool

	listing, watching, probing lastError
	continuity                 continuity
}

// isUnanswered reports whether the last probe got no answer, so that an open watch is probably dead too.
func (w *watched) isUnanswered() bool {
	return w.cache.unanswered.get() != nil
}

func (w *watched) isCurrent() bool {
	return !w.isUnanswered() && w.continuity.follows(w.storeVersion)
}

// ready gives one cause, however many namespaces share it.
func (c *resourceCache) ready() error {
	if err := c.unanswered.get(); err != nil {
		return err
	}
	for _, w := range c.watches {
		if err := w.ready(); err != nil && !w.isLeftOut() {
			return err
		}
	}
	if !c.informer.HasSynced() {
		return fmt.Errorf("the cache of %s is not synced yet", c.name)
	}
	return nil
}

func (w *watched) ready() error {
	if err := cmp.Or(w.probing.get(), w.listing.get(), w.watching.get()); err != nil {
		return err
	}
	if gap, hasEnded := w.continuity.gap(); hasEnded && gap > maxGap {
		return fmt.Errorf("the watch of %s has ended, and the cache is not current yet", w.name)
	}
	return nil
}

// Probe keeps Ready current until ctx ends.
func (f *Factory) Probe(ctx context.Context) {
	var probes sync.WaitGroup
	for _, c := range f.caches {
		if len(c.watches) > 0 {
			probes.Go(func() { c.probeInTurn(ctx) })
		}
	}
	probes.Wait()
}

// probeInTurn probes one watch in each period, so that the cost is the same for any number of namespaces.
func (c *resourceCache) probeInTurn(ctx context.Context) {
	for turn := 0; ctx.Err() == nil; {
		w := c.watches[turn%len(c.watches)]
		c.record(w, w.probe(ctx))
		pause := probePeriod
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

func (c *resourceCache) record(w *watched, probeErr error) {
	var refusal, silence error
	switch _, answered := errors.AsType[*apierrors.StatusError](probeErr); {
	case w.namespace != nil && apierrors.IsForbidden(probeErr):
		// The informer then meets the refusal itself, and tries again until it has the right.
		w.continuity.interrupt()
	case answered:
		refusal = probeErr
	default:
		silence = probeErr
	}
	w.probing.set("watch "+w.name, refusal)
	c.unanswered.set("watch "+c.name, silence)
}

// probe opens a watch and closes it again. That finds a silent connection, and
// also a revoked right, which an open watch outlives by up to ten minutes.
func (w *watched) probe(ctx context.Context) error {
	if !w.informer.HasSynced() || w.optional.isAbsent() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	stream, err := w.watch(ctx, metav1.ListOptions{
		FieldSelector:   "metadata.name=keyferry-probe",
		ResourceVersion: w.informer.LastSyncResourceVersion(),
	})
	if err != nil {
		return err
	}
	defer stream.Stop()
	select {
	case _, open := <-stream.ResultChan():
		// client-go reports a timeout or a cut connection as a watch that is closed already.
		if !open {
			return errors.New("the API server does not answer")
		}
	default:
	}
	return nil
}

type lastError struct {
	err atomic.Pointer[error]
}

func (l *lastError) set(action string, err error) {
	if err != nil {
		err = fmt.Errorf("cannot %s: %w", action, err)
	}
	l.err.Store(&err)
}

func (l *lastError) get() error {
	return *cmp.Or(l.err.Load(), new(error))
}
