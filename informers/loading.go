package informers

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/workqueue"
)

// Load returns this very version of a cached object with its data, or nil for nil.
// If the cache has dropped the data, it is read from the API server.
func (s Objects) Load(ctx context.Context, cached *Object) (*Loaded, error) {
	if cached == nil {
		return nil, nil
	}
	if err := checkUsable(ctx, cached); err != nil {
		return nil, err
	}
	if cached.body != nil {
		return cached.loaded(), nil
	}
	live, err := s.restore(ctx, cached)
	if err != nil {
		return nil, err
	}
	// What was decided on the cached version, such as consent, may not hold for another.
	if live == nil || live.ResourceVersion != cached.ResourceVersion {
		return nil, fmt.Errorf("%w: %s has changed", object.ErrOutdated, cached.Ref())
	}
	return live.loaded(), nil
}

// restore finds the body of an object that was cached without it. If that takes a read, the result may be a newer version, or nil.
func (s Objects) restore(ctx context.Context, cached *Object) (*Object, error) {
	extras := cached.needExtras()
	extras.loading.Lock()
	defer extras.loading.Unlock()
	entry := s.caches.payloads.Get(cached.digest)
	if entry == nil {
		return s.fetch(ctx, cached.Ref(), cached.UID)
	}
	if last := entry.Shared.loaded.Load(); last != nil && last.Ref() == cached.Ref() && isSameVersion(last, cached) {
		return last, nil
	}
	o := &Object{
		identity: cached.identity, Rules: cached.Rules, digest: cached.digest, size: cached.size,
		class: cached.class, isImmutable: cached.isImmutable, hasPlaceStamp: cached.hasPlaceStamp,
	}
	o.needExtras().timeStamp, o.needExtras().applied = extras.timeStamp, extras.applied
	o.body = &entry.Body
	entry.Shared.loaded.Store(o)
	return o, nil
}

// checkUsable fails if the object's data may not be used, or not without a permit.
func checkUsable(ctx context.Context, cached *Object) error {
	switch {
	case cached.hasTooManyFields:
		return &content.ReadError{Ref: cached.Ref(), UID: cached.UID, Err: content.ErrTooManyFields}
	case cached.size > workqueue.HeavySize:
		return workqueue.CheckHeavy(ctx)
	}
	return nil
}

// Peek returns the data of this very version of an object, and keeps none that the cache does not have already.
// It returns false if the API server has another version.
func (s Objects) Peek(ctx context.Context, cached *Object) (data object.Data, isCurrent bool, err error) {
	if err := checkUsable(ctx, cached); err != nil {
		return nil, false, err
	}
	if cached.body != nil {
		return cached.body.Data, true, nil
	}
	a, err := s.caches.read(ctx, cached.Ref())
	switch {
	case apierrors.IsNotFound(err):
		return nil, false, nil
	case err != nil:
		return nil, false, &content.ReadError{Ref: cached.Ref(), UID: cached.UID, Err: err}
	case !isSameVersion(a.Object, cached):
		return nil, false, nil
	}
	return a.summary.Raw().Data(), true, nil
}

// Read asks the API server for an object. It returns nil if the object is gone or being deleted.
func (s Objects) Read(ctx context.Context, ref object.Ref) (*Loaded, error) {
	o, err := s.fetch(ctx, ref, "")
	if alive(o) == nil {
		return nil, err
	}
	return o.loaded(), nil
}

// Confirm asks the API server whether the object is still at the cached version. With nil, it must not exist.
func (s Objects) Confirm(ctx context.Context, ref object.Ref, cached *Object) error {
	live, err := s.Read(ctx, ref)
	if err != nil {
		return err
	}
	if (live == nil) != (cached == nil) || live != nil && live.ResourceVersion != cached.ResourceVersion {
		return fmt.Errorf("%w: %s has changed", object.ErrOutdated, ref)
	}
	return nil
}

// fetch returns nil for an object that does not exist. The UID is only for the error.
func (s Objects) fetch(ctx context.Context, ref object.Ref, uid types.UID) (*Object, error) {
	a, err := s.caches.read(ctx, ref)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, &content.ReadError{Ref: ref, UID: uid, Err: err}
	case a.hasTooManyFields:
		return nil, &content.ReadError{Ref: ref, UID: a.UID, Err: content.ErrTooManyFields}
	}
	entry := s.caches.payloads.Add(a.summary)
	s.caches.noteChange()
	a.Rules = a.parse()
	a.body = &entry.Body
	entry.Shared.loaded.Store(a.Object)
	return a.Object, nil
}

func (c *Caches) read(ctx context.Context, ref object.Ref) (arrival, error) {
	switch overlaid := c.factory.Overlaid[ref].(type) {
	case *corev1.Secret:
		return c.secretArrives(overlaid), nil
	case *corev1.ConfigMap:
		return c.configMapArrives(overlaid), nil
	}
	if ref.Kind == object.Secret {
		secret, err := c.factory.Client.CoreV1().Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return arrival{}, err
		}
		return c.secretArrives(secret), nil
	}
	configMap, err := c.factory.Client.CoreV1().ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return arrival{}, err
	}
	return c.configMapArrives(configMap), nil
}
