package informers

import (
	"context"
	"fmt"

	"github.com/keyferry/keyferry/internal/object"
)

// Loaded is a Secret or ConfigMap whose Body is never nil. The cache drops the data
// of most objects, and a function that takes a Loaded cannot be handed one of those by mistake.
type Loaded Object

// AsLoaded returns a cached object if the cache has kept its data.
func AsLoaded(cached *Object) (o *Loaded, hasData bool) {
	if cached.Body == nil {
		return nil, false
	}
	return (*Loaded)(cached), true
}

// Load returns this very version of a cached object with its data, or nil for nil.
// If the cache dropped the data, it is read from the API server.
func Load(ctx context.Context, objects Objects, cached *Object) (*Loaded, error) {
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
	return (*Loaded)(live), nil
}

// Cached returns the same object as the type that the cache holds.
func (o *Loaded) Cached() *Object {
	return (*Object)(o)
}

// Content is what a plan compares and edits.
func (o *Loaded) Content() object.Content {
	return o.Cached().Content()
}

// Confirm asks the API server whether the object is still at the cached version. With nil, it must not exist.
func Confirm(ctx context.Context, objects Objects, ref object.Ref, cached *Object) error {
	live, err := objects.Read(ctx, ref)
	if err != nil {
		return err
	}
	if (live == nil) != (cached == nil) || live != nil && live.ResourceVersion != cached.ResourceVersion {
		return fmt.Errorf("%w: %s has changed", object.ErrOutdated, ref)
	}
	return nil
}

// WithEarlierData returns the source as it would be with data that it once had. It is to be read in the source's place, and never written.
func (o *Loaded) WithEarlierData(data object.Data) *Loaded {
	earlier := &Object{identity: o.identity, Rules: o.Rules, Body: &Body{Type: o.Type, Data: data}}
	earlier.needExtras().isEarlier = true
	return (*Loaded)(earlier)
}

// HasEarlierData reports whether the object is the result of WithEarlierData.
func (o *Loaded) HasEarlierData() bool {
	return o.Cached().needExtras().isEarlier
}
