package sources

import (
	"context"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// A generated value exists nowhere else. While the Secret that it was made in is gone or has lost it, a target may be its last holder, and no write takes a value from that target.

// OriginsOf returns the Secrets whose generated values may be in what leaves the source.
func OriginsOf(source *informers.Object) annotations.Origins {
	if !source.Rules.HasGenerated() {
		return source.Rules.GeneratedIn
	}
	return append(annotations.Origins{{Ref: source.Ref(), UID: source.UID}}, source.Rules.GeneratedIn...)
}

// Holders returns the index of the objects by the origins in their marks. The first call adds it.
func Holders(objects informers.Cache[*informers.Object]) factory.Index[object.Ref, *informers.Object] {
	return factory.NewIndex(objects, "holdersByOrigin", func(o *informers.Object) []object.Ref {
		var refs []object.Ref
		for _, origin := range o.Rules.GeneratedIn {
			refs = append(refs, origin.Ref)
		}
		return refs
	})
}

// HasGeneratedValues reports whether each key that the Secret asks to have generated has a value.
func HasGeneratedValues(o *informers.Loaded) bool {
	return !o.Rules.HasOwnError(annotations.Building) && !slices.ContainsFunc(o.Rules.Parts().Generated, func(g annotations.Generated) bool { return o.Data[g.Key].Empty() })
}

var rememberedValues = informers.Remember(HasGeneratedValues)

// Lost has the origins of a target that are not known to have their values still.
type Lost annotations.Origins

// LostOrigins goes by the UID, which nobody can guess. So a forged mark does not show whether a Secret in another namespace exists.
func LostOrigins(ctx context.Context, objects informers.Objects, target *informers.Object) (lost Lost, err error) {
	for _, origin := range target.Rules.GeneratedIn {
		hasValues := false
		if o := objects.Alive(origin.Ref); o != nil && o.UID == origin.UID && !o.HasTooManyFields() {
			if hasValues, err = rememberedValues(ctx, objects, o); err != nil {
				return nil, err
			}
		}
		if !hasValues {
			lost = append(lost, origin)
		}
	}
	return lost, nil
}

// Refuse returns a Warning, on the subject, for a write that would empty or remove a key of the target, and else nil.
// An origin that was created again and has values, which the write's own origins show, has lost nothing that is wanted.
func (lost Lost) Refuse(subject plan.Subject, next annotations.Origins, present, nextData object.Data) *plan.Finding {
	for _, origin := range lost {
		if slices.ContainsFunc(next, func(other annotations.Origin) bool { return other.Ref == origin.Ref && other.UID != origin.UID }) {
			continue
		}
		if taken := slices.DeleteFunc(present.Keys(), func(key string) bool { return present[key].Empty() || !nextData[key].Empty() }); len(taken) > 0 {
			return new(subject.Warning(plan.GeneratedValueLost, "the target stays as it is, since it would lose %s, and may be the last to have a value that was generated in %s; "+
				"give that Secret keyferry.io/generate and its values again, or delete the target", strings.Join(taken, ", "), origin.Ref))
		}
	}
	return nil
}
