package verify

import (
	"context"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
)

// This file adds the objects that no plan links to the source, and that have its data or may have.

// addInvalid adds those whose annotations keyferry cannot follow, and may name the source.
func (v *Verifier) addInvalid(ctx context.Context, source *informers.Loaded, invalid []object.Ref, c chain) error {
	hasCertificates, namespaces := false, sets.New[string]()
	for _, value := range source.Data {
		hasCertificates = hasCertificates || certs.LooksLikeBundle(value.Reveal())
	}
	for ref := range c.holders {
		namespaces.Insert(ref.Namespace)
	}

	unknown := verdict(Unknown, Blocked, "it may ask for the value by an annotation that is invalid or has no effect; keyferry status says which")
	for _, ref := range invalid {
		if _, isInChain := c.verdicts[ref]; isInChain {
			continue
		}
		if !ref.HoldsData() {
			// The caches do not keep the annotations of these kinds.
			takesCertificates := ref.Kind == object.Route && namespaces.Has(ref.Namespace) || ref.Namespace == "" && ref.Kind != object.Namespace
			if hasCertificates && takesCertificates {
				c.add(ref, unknown)
			}
			continue
		}
		cached := v.objects.Get(ref)
		if cached == nil || cached.HasTooManyFields() {
			continue
		}
		o, err := v.objects.Load(ctx, cached)
		if err != nil {
			return err
		}
		if annotations.MayName(o.Annotations, ref.Namespace, source.Ref()) {
			c.add(ref, unknown)
			c.addHolder(cached, mayLackValue)
		}
	}
	return nil
}

// addOutsiders adds the objects that hold one of the source's values, and the namesakes that keyferry does not fill.
func (v *Verifier) addOutsiders(ctx context.Context, source *informers.Loaded, c chain) error {
	old, newest := v.search.classify(source.Data)
	for _, o := range v.objects.List() {
		ref, found := o.Ref(), v.search.foundIn(o.Ref())
		_, isHolder := c.holders[ref]
		isOutsider := !isHolder && len(o.Rules.Fills()) == 0
		switch {
		case ref == source.Ref():
		case c.verdicts[ref].Reason != LacksValue && len(found.Intersection(old)) > 0:
			c.add(ref, verdict(Stale, OldValue, "it holds a value that the source once had and no longer has; update or delete it"))
			c.addHolder(o, lacksValue)
		case isOutsider && ref.Kind == source.Ref().Kind && c.names.Has(o.Name) && !o.HasTooManyFields():
			if err := v.addNamesake(ctx, source, o, c); err != nil {
				return err
			}
		case isOutsider && len(found) > 0:
			c.add(ref, verdict(Unrelated, PresentValue, "keyferry does not fill it, and it holds one of the source's values; if it is a copy made by hand, it will miss the next value"))
			// An object that only shares a host name with the source says nothing about its Pods.
			if len(newest) > 0 && found.IsSuperset(newest) {
				c.addHolder(o, holdsValue)
			}
		}
		if !isHolder && v.isIgnored(ref) {
			delete(c.holders, ref)
		}
	}
	return nil
}

func (v *Verifier) addNamesake(ctx context.Context, source *informers.Loaded, o *informers.Object, c chain) error {
	data, isCurrent, err := v.objects.Peek(ctx, o)
	switch {
	case err != nil:
		return err
	case !isCurrent:
		return fmt.Errorf("%w: %s has changed", object.ErrOutdated, o.Ref())
	case maps.Equal(data, source.Data):
		c.add(o.Ref(), verdict(Unrelated, EqualData, "keyferry does not fill it, and it has equal data; if it is a copy made by hand, it will miss the next value"))
		c.addHolder(o, holdsValue)
	default:
		c.add(o.Ref(), verdict(Unrelated, OtherData, "keyferry does not fill it, and it has other data; if it is a copy made by hand, it may have an old value"))
		c.addHolder(o, mayLackValue)
	}
	return nil
}
