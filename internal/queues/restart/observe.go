package restart

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/kinds/workload"
	"github.com/keyferry/keyferry/internal/watch/payload"
)

// situation is all that bears on one workload.
type situation struct {
	workload *workload.Workload
	// key is zero while there is none.
	key signingKey
	// pastLimit is set if the workload follows too much.
	pastLimit error
	followed  []followed
}

// followed is an object whose changes restart the workload.
type followed struct {
	ref dialect.LocalRef
	use workload.Use
	// object is nil if it does not exist.
	object *informers.Object
	// digest has no Values then.
	digest dialect.Digest
	// isRolledOut says that the pod template was changed after the object, so that the new pods have its data.
	isRolledOut bool
}

func (s situation) sources() []object.Ref {
	var sources []object.Ref
	for _, f := range s.followed {
		sources = append(sources, f.ref.In(s.workload.Namespace))
	}
	return sources
}

var errFollowsTooMuch = fmt.Errorf("it uses or follows more than %d Secrets and ConfigMaps, or single keys whose names have more than %d KiB together, which are the limits",
	dialect.MaxFollowed, workload.MaxKeysSize>>10)

func (r *restarter) observe(ctx context.Context, w *workload.Workload) (situation, error) {
	s := situation{workload: w}
	hasValidRules := w.Rules.Err(dialect.Restarting) == nil
	if w.Pods == nil || !hasValidRules {
		return s, nil
	}
	s.followed = r.findFollowed(w)
	if w.Pods.Uses == nil || len(s.followed) > dialect.MaxFollowed {
		return situation{workload: w, pastLimit: errFollowsTooMuch}, nil
	}
	var err error
	s.key, err = r.key(ctx)
	if err != nil || s.key == (signingKey{}) {
		return s, err
	}
	for i := range s.followed {
		f := &s.followed[i]
		switch {
		case f.object == nil:
			f.digest.Keys = s.key.keysTag(f.use.Keys)
		case f.object.HasTooManyFields():
			s.pastLimit = fmt.Errorf("it uses %s, and %w", f.object.Ref(), payload.ErrTooManyFields)
		default:
			f.isRolledOut = r.templates.isNewerThan(w, f.object)
			f.digest, err = r.digestFor(ctx, s.key, w, f.object, f.use.Keys)
		}
		if err != nil {
			return s, err
		}
	}
	return s, nil
}

// findFollowed returns the objects in order, without their digests.
func (r *restarter) findFollowed(w *workload.Workload) []followed {
	candidates := sets.New(namedBy(w)...)
	if _, hasPatterns := w.Rules.Named(w.Namespace); hasPatterns {
		for _, o := range r.objectsByNamespace.Get(object.NamespaceRef(w.Namespace)) {
			candidates.Insert(o.Ref())
		}
		// One that was deleted may come back with other data.
		for ref := range w.Rules.Marks.UsedData.Objects {
			candidates.Insert(ref.In(w.Namespace))
		}
	}

	var all []followed
	for ref := range candidates {
		f := followed{ref: dialect.LocalRef{Kind: ref.Kind, Name: ref.Name}, object: r.objects.Alive(ref)}
		var rules *dialect.Rules
		if f.object != nil {
			rules = f.object.Rules
		}
		use, isUsed := w.Pods.Uses[f.ref]
		switch w.Rules.Follows(ref, isUsed, rules) {
		case dialect.NotFollowed:
			continue
		case dialect.UsedKeys:
			f.use = use
		case dialect.EveryKey:
			f.use.IsOptional = use.IsOptional
		}
		all = append(all, f)
	}
	// A pattern over names that keep changing would otherwise reach the limit with objects that are long gone.
	if len(all) > dialect.MaxFollowed {
		all = slices.DeleteFunc(all, func(f followed) bool {
			_, isUsed := w.Pods.Uses[f.ref]
			return f.object == nil && !isUsed
		})
	}
	slices.SortFunc(all, func(a, b followed) int { return a.ref.In(w.Namespace).Compare(b.ref.In(w.Namespace)) })
	return all
}
