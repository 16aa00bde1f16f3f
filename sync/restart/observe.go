package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/writer"
)

// situation is all that bears on one workload.
type situation struct {
	*config.Config
	record
	now time.Time
	// key is zero while there is none.
	key signingKey
	// pastLimit is set if the workload follows too much, and lacksTemplate if it borrows one that keyferry does not have.
	pastLimit, lacksTemplate error
	// borrowers are the Rollouts that use the workload's template.
	borrowers []*workloads.Workload
	followed  []followed
	data      comparison
	// sources are those of the objects that have changed, and rolling has the slots that are taken in their pools.
	sources []source
	rolling occupancy
}

// followed is an object whose changes restart the workload.
type followed struct {
	ref annotations.LocalRef
	use workloads.Use
	// object is nil if it does not exist.
	object *informers.Object
	// digest has no Values then.
	digest annotations.Digest
	// isImmutable says that the object is, or that it was when the pods got its data.
	isImmutable bool
	// isRolledOut says that the pod template was changed after the object, so that the new pods have its data.
	isRolledOut bool
	sources     []source
}

var errFollowsTooMuch = fmt.Errorf("it uses or follows more than %d Secrets and ConfigMaps, or single keys whose names have more than %d KiB together, which are the limits",
	annotations.MaxFollowed, workloads.MaxKeysSize>>10)

func (s situation) canCompare() bool {
	return s.pastLimit == nil && s.key != signingKey{}
}

func (r *restarter) observe(ctx context.Context, known record) (situation, error) {
	s, w := situation{Config: r.Config, record: known, now: time.Now(), key: r.key()}, known.workload
	if !w.Rules.IsOn() || w.Rules.Freezes(annotations.Restarting) {
		return s, nil
	}
	s.borrowers = r.borrowers.Get(w.Ref())
	uses, lacksTemplate := r.usesOf(w)
	if s.lacksTemplate = lacksTemplate; lacksTemplate != nil {
		return s, nil //nolint:nilerr // It becomes a Warning.
	}
	var unknown error
	s.followed, unknown = r.findFollowed(w, uses, known.marks.UsedData)
	if unknown != nil {
		return s, fmt.Errorf("%w: %w", object.ErrOutdated, unknown)
	}
	if uses == nil || len(s.followed) > annotations.MaxFollowed {
		s.followed, s.pastLimit = nil, errFollowsTooMuch
	}
	for _, f := range s.followed {
		if f.object != nil && f.object.HasTooManyFields() {
			s.pastLimit = fmt.Errorf("it uses %s, and %w", f.object.Ref(), content.ErrTooManyFields)
		}
	}
	if !s.canCompare() {
		return s, nil
	}
	for i := range s.followed {
		if err := r.observeObject(ctx, s, &s.followed[i]); err != nil {
			return s, err
		}
	}
	s.data = compare(s)
	return s, r.observeSources(ctx, &s)
}

// usesOf returns what the pods use, by the workload's own template or by the one that it borrows. It is nil past the limits.
func (r *restarter) usesOf(w *workloads.Workload) (workloads.Uses, error) {
	ref, borrows := w.Lender()
	if !borrows {
		return w.Pods.Uses, nil
	}
	if ref.Kind != object.Deployment {
		return nil, errors.New("its workloadRef names no Deployment; give it a template of its own")
	}
	switch lender := r.workloads.Get(ref); {
	case lender == nil:
		return nil, fmt.Errorf("its workloadRef names %s, which does not exist; create that", ref)
	case lender.Loan == nil:
		return nil, fmt.Errorf("its workloadRef names %s, which still has replicas; scale that to zero, or let it opt in to restarts too", ref)
	default:
		return lender.Loan.Uses, nil
	}
}

func (r *restarter) observeObject(ctx context.Context, s situation, f *followed) (err error) {
	if f.object == nil {
		// Whether it went before or after the template came is not known, and a restart too many does less harm.
		f.digest.Keys, f.isRolledOut = s.key.keysTag(f.use.Keys), s.hasNewTemplate(s.now)
		return nil
	}
	f.sources = r.sourcesOf(f.object, s.objects[f.ref].servedBy)
	f.digest, err = r.digestFor(ctx, s.key, s.workload, f.object, f.use.Keys)
	f.isImmutable = f.object.IsImmutable() || s.objects[f.ref].isImmutable
	marked, isMarked := s.marks.UsedData.Objects[f.ref]
	switch {
	case err != nil, marked == f.digest, !isMarked && !mayBeNewerThanPods(*f, s.workload):
	case isMarked && f.isCachedByNodes(s.workload.Pods):
		f.isRolledOut = !s.stoppedAt.IsZero() && !s.stoppedAt.Before(f.object.Changed())
	case s.hasNewTemplate(s.now) && factory.IsAtMost(f.object.ResourceVersion, s.newTemplate.version):
		// The two watches can deliver in any order, so only resourceVersions tell which came first.
		f.isRolledOut, err = r.factory.SharesRevisions(ctx, f.object.Ref(), r.clientOf(s.workload).List)
		err = writer.Classify(err)
	}
	return err
}

// isCachedByNodes reports whether a restart would not bring the object's present data. A node never
// reads an immutable object again while any of its pods names it, so a new pod beside an old one gets the old data.
func (f followed) isCachedByNodes(pods *workloads.Pods) bool {
	return f.isImmutable && !pods.StopsOldPodsFirst
}

func (r *restarter) observeSources(ctx context.Context, s *situation) (err error) {
	for _, f := range s.data.changed {
		for _, from := range f.sources {
			s.sources = addSource(s.sources, from)
		}
	}
	for i := range s.sources {
		s.sources[i], err = r.withTags(ctx, s.key, s.sources[i])
		if err != nil {
			return err
		}
	}
	s.rolling = r.occupancyOf(s.key, s.sources, s.now)
	return nil
}

// findFollowed returns the objects in order, without their digests.
func (r *restarter) findFollowed(w *workloads.Workload, uses workloads.Uses, marked annotations.UsedData) (all []followed, unknown error) {
	candidates := sets.New(namedBy(w, uses)...)
	if _, hasPatterns := w.Rules.Named(w.Namespace); hasPatterns {
		for _, o := range r.objectsByNamespace.Get(object.NamespaceRef(w.Namespace)) {
			candidates.Insert(o.Ref())
		}
		// One that was deleted may come back with other data.
		for ref := range marked.Objects {
			candidates.Insert(ref.In(w.Namespace))
		}
	}

	for ref := range candidates {
		f := followed{ref: annotations.LocalRef{Kind: ref.Kind, Name: ref.Name}}
		f.object, unknown = r.graph.Objects.LookupAlive(ref)
		if unknown != nil {
			return nil, unknown
		}
		var rules *annotations.Rules
		if f.object != nil {
			rules = f.object.Rules
		}
		use, isUsed := uses[f.ref]
		switch w.Rules.Follows(ref, isUsed, rules) {
		case annotations.NotFollowed:
			continue
		case annotations.UsedKeys:
			f.use = use
		case annotations.EveryKey:
			f.use.IsOptional = use.IsOptional
		}
		all = append(all, f)
	}
	// A pattern over names that keep changing would otherwise reach the limit with objects that are long gone.
	if len(all) > annotations.MaxFollowed {
		all = slices.DeleteFunc(all, func(f followed) bool {
			_, isUsed := uses[f.ref]
			return f.object == nil && !isUsed
		})
	}
	slices.SortFunc(all, func(a, b followed) int { return a.ref.In(w.Namespace).Compare(b.ref.In(w.Namespace)) })
	return all, nil
}
