package health

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
)

// Open starts a watch for the informer and records how that went.
func (w *Watch) Open(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	startsWithList := options.SendInitialEvents != nil
	open := w.resume
	if startsWithList {
		open = w.streamList
	}
	source, err := open(ctx, options)
	if err != nil {
		return nil, err
	}
	return w.continuity.follow(source, startsWithList, w.storeVersion), nil
}

func (w *Watch) storeVersion() string {
	return w.Informer.GetStore().LastStoreSyncResourceVersion()
}

func (w *Watch) streamList(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	// The informer asks for a version no older than its own, which a restored server may never have.
	options.ResourceVersion = ""
	source, err := w.Watch(ctx, options)
	// After any other refusal the informer falls back to a list, and the result of that is recorded.
	switch _, answered := errors.AsType[*apierrors.StatusError](err); {
	case apierrors.IsTooManyRequests(err):
		w.watching.set("list "+w.Name(), fmt.Errorf("the API server answers 429 Too Many Requests: %w", err))
	case !answered:
		w.listing.set("list "+w.Name(), err)
		w.watching.set("", nil)
	}
	return source, err
}

// resume opens a watch at the informer's version. If that is not safe, it returns the error that makes the informer list again.
func (w *Watch) resume(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if w.Resource.IsAbsent() {
		w.watching.set("", nil)
		return w.Resource.AwaitAppearance(ctx), nil
	}
	if _, continues := w.continuity.gap(); continues {
		if err := w.checkResumable(ctx, options.ResourceVersion); err != nil {
			return nil, err
		}
	}
	source, err := w.Watch(ctx, options)
	w.watching.set("watch "+w.Name(), err)
	if err == nil && w.wasInterrupted() {
		source.Stop()
		return nil, w.listAgain(ctx, "the watch was interrupted")
	}
	return source, err
}

func (w *Watch) wasInterrupted() bool {
	gap, continues := w.continuity.gap()
	return continues && (gap > maxGap || w.isUnanswered())
}

func (w *Watch) checkResumable(ctx context.Context, version string) error {
	if w.wasInterrupted() || w.watching.get() != nil {
		return w.listAgain(ctx, "the watch was interrupted")
	}
	current, err := w.serverVersion(ctx)
	if err != nil {
		w.watching.set("watch "+w.Name(), err)
		return err
	}
	// A server takes a watch from a version that it has yet to reach, and sends nothing until then.
	if order, err := resourceversion.CompareResourceVersion(current, version); err == nil && order < 0 {
		return w.listAgain(ctx, "the API server is behind the cache, as after etcd was restored")
	}
	return nil
}

func (w *Watch) serverVersion(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	list, err := w.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", err
	}
	position, err := meta.ListAccessor(list)
	if err != nil {
		return "", err
	}
	return position.GetResourceVersion(), nil
}

func (w *Watch) listAgain(ctx context.Context, because string) error {
	klog.FromContext(ctx).Info("Listing again", "resource", w.Name(), "because", because)
	return apierrors.NewResourceExpired(because)
}
