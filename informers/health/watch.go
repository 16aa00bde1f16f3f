package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const (
	probeTimeout = 5 * time.Second
	pingTimeout  = 2 * time.Second
)

// Watch is one informer that follows the API server, and what is known of its health.
type Watch struct {
	// Namespace is empty for a watch of the whole cluster.
	Namespace string
	Informer  cache.SharedIndexInformer
	List      cache.ListWithContextFunc
	Watch     cache.WatchFuncWithContext
	Resource  Resource

	cache                      *Cache
	listing, watching, probing lastError
	continuity                 continuity
	isLeftOut                  atomic.Bool
}

// Resource says whether the API server has what is watched.
type Resource interface {
	IsAbsent() bool
	// AwaitAppearance returns a watch that expires once the resource is there.
	AwaitAppearance(context.Context) watch.Interface
}

// Name is what errors and the log call the watch.
func (w *Watch) Name() string {
	if w.Namespace == "" {
		return w.cache.Name
	}
	return w.cache.Name + " in namespace " + w.Namespace
}

// Listed records a list that has ended at that version.
func (w *Watch) Listed(version string) {
	w.listing.set("", nil)
	w.continuity.listed(listedVersions{before: w.storeVersion(), listed: version})
}

// ListFailed records a list that has failed.
func (w *Watch) ListFailed(err error) {
	w.listing.set("list "+w.Name(), err)
}

// SetLeftOut says whether the cache goes on without this watch, because its namespace has refused keyferry.
func (w *Watch) SetLeftOut(isLeftOut bool) {
	w.isLeftOut.Store(isLeftOut)
}

// IsRefused reports whether the watch is of one namespace, which does not exist or has no Role for it. The API server answers both alike.
func (w *Watch) IsRefused() bool {
	return w.Namespace != "" && (apierrors.IsForbidden(w.listing.get()) || apierrors.IsForbidden(w.watching.get()))
}

// IsCurrent reports whether the informer has every change up to now, as far as anyone can tell.
func (w *Watch) IsCurrent() bool {
	return !w.isUnanswered() && w.continuity.follows(w.storeVersion)
}

// isUnanswered reports whether the last probe got no answer, so that an open watch is probably dead too.
func (w *Watch) isUnanswered() bool {
	return w.cache.unanswered.get() != nil
}

func (w *Watch) ready() error {
	if err := cmp.Or(w.probing.get(), w.listing.get(), w.watching.get()); err != nil {
		return err
	}
	if gap, hasEnded := w.continuity.gap(); hasEnded && gap > maxGap {
		return fmt.Errorf("the watch of %s has ended, and the cache is not current yet", w.Name())
	}
	return nil
}

// probeUnlessThrottled passes over a probe that priority and fairness refuses or holds back, since the open watch is not affected.
func (w *Watch) probeUnlessThrottled(ctx context.Context) error {
	began := time.Now()
	err := w.probe(ctx)
	if apierrors.IsTooManyRequests(err) {
		return nil
	}
	if err == nil || time.Since(began) < probeTimeout {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if w.cache.Ping(ctx) != nil {
		return err
	}
	return nil
}

// probe opens a watch and closes it again. That finds a silent connection, and
// also a revoked right, which an open watch outlives by up to ten minutes.
func (w *Watch) probe(ctx context.Context) error {
	if !w.Informer.HasSynced() || w.Resource.IsAbsent() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	stream, err := w.Watch(ctx, metav1.ListOptions{
		FieldSelector:   "metadata.name=keyferry-probe",
		ResourceVersion: w.Informer.LastSyncResourceVersion(),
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
