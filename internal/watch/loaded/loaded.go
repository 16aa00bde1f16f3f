// Package loaded gives Secrets and ConfigMaps that have their data a type of their
// own. The cache drops the data of most objects, and a function that takes a
// loaded.Object cannot be handed one of those.
package loaded

import (
	"context"
	"fmt"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/model/object"
)

// Object is a Secret or ConfigMap whose Body is never nil.
type Object informers.Object

// FromCache returns a cached object if the cache has kept its data.
func FromCache(cached *informers.Object) (o *Object, hasData bool) {
	if cached.Body == nil {
		return nil, false
	}
	return (*Object)(cached), true
}

// Of returns this very version of a cached object with its data, or nil for nil.
// If the cache dropped the data, it is read from the API server.
func Of(ctx context.Context, objects informers.Objects, cached *informers.Object) (*Object, error) {
	if cached == nil {
		return nil, nil
	}
	live, err := objects.WithBody(ctx, cached)
	if err != nil {
		return nil, err
	}
	// What was decided on the cached version, such as consent, may not hold for another.
	if live == nil || live.ResourceVersion != cached.ResourceVersion {
		return nil, fmt.Errorf("%w: %s has changed", object.ErrOutdated, cached.Ref())
	}
	return (*Object)(live), nil
}

// Cached returns the same object as the type that the cache holds.
func (o *Object) Cached() *informers.Object {
	return (*informers.Object)(o)
}

// Content is what a plan compares and edits.
func (o *Object) Content() object.Content {
	return o.Cached().Content()
}

// Confirm asks the API server whether the object is still at the cached version. With nil, it must not exist.
func Confirm(ctx context.Context, objects informers.Objects, ref object.Ref, cached *informers.Object) error {
	live, err := objects.Read(ctx, ref)
	if err != nil {
		return err
	}
	if (live == nil) != (cached == nil) || live != nil && live.ResourceVersion != cached.ResourceVersion {
		return fmt.Errorf("%w: %s has changed", object.ErrOutdated, ref)
	}
	return nil
}
