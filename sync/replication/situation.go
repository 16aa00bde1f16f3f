package replication

import (
	"context"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/loaded"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// situation is all that bears on one target.
type situation struct {
	policy    *Policy
	target    object.Ref
	namespace *informers.Namespace

	// existing is the object that has the target's name, if any.
	existing *informers.Object
	// marked is existing with its data, if it is keyferry's copy or could be adopted. No other object is ever written.
	marked *loaded.Object
	// marks is set if existing is keyferry's copy.
	marks *dialect.Marks
	// source is the one that the marks name.
	source sourceState

	// sources push under the target's name, to whichever namespaces.
	sources []*loaded.Object
	// claims are from those that select the target and may push there, oldest first.
	claims []claim
	// refusals are the findings for those that select it and may not.
	refusals []plan.Finding

	// tally counts an unwanted copy and the others of its source.
	// For a free name, it counts the copies of a source that had that name.
	tally tally
	// tallyIsOutdated says that the source changed while its copies were counted.
	tallyIsOutdated bool
	// successor is the tally's successor with its data.
	successor *loaded.Object
	// origin is the source that a predecessor's marks name, if it exists.
	origin *informers.Object
}

// observe reads the situation from the caches, and from the census if it depends on other copies.
func (r *replicator) observe(ctx context.Context, target object.Ref) (*situation, error) {
	s, err := r.observeCaches(ctx, target)
	switch {
	case err != nil:
		return nil, err
	case s.isMissingAndWanted() && len(r.copiesBySource.Get(target)) > 0:
		s.tally, err = r.tallyFor(ctx, target)
	case s.isUnwanted():
		// The event that made this copy unwanted may not have been handled yet.
		r.censuses.copyChanged(s.marks.Source, target)
		s.tally, err = r.tallyFor(ctx, s.marks.Source)
		s.tallyIsOutdated = s.tally.source != s.source || r.stateOf(s.marks.Source) != s.source
	}
	if err != nil {
		return nil, err
	}
	s.successor, err = loaded.Of(ctx, r.objects, s.tally.successor.copy)
	return s, err
}

func (r *replicator) observeCaches(ctx context.Context, target object.Ref) (*situation, error) {
	s := &situation{policy: &r.policy, target: target, namespace: r.namespaces.Get(object.NamespaceRef(target.Namespace)), existing: r.objects.Get(target)}
	if s.namespaceIsGone() {
		return s, nil
	}
	sources := r.sourcesByCopyName.Get(nameOf(target))
	var err error
	if s.existing != nil && (s.existing.Rules.Copy != nil || s.existing.Rules.IsAdoptable()) {
		s.marks = s.existing.Rules.Copy
		s.marked, err = loaded.Of(ctx, r.objects, s.existing)
		if err != nil {
			return nil, err
		}
	}
	if s.marks != nil {
		// The cache may move on between two lookups, and a decision must see only one version of a source.
		s.source = r.stateOf(s.marks.Source)
		sources = slices.DeleteFunc(sources, func(o *informers.Object) bool { return o.Ref() == s.marks.Source })
		if s.source.current != nil && len(s.source.current.Rules.Pushes()) > 0 {
			sources = append(sources, s.source.current)
		}
	} else if s.marked != nil {
		s.origin = r.originOf(s.marked.Rules)
	}
	for _, cached := range sources {
		source, err := loaded.Of(ctx, r.objects, cached)
		if err != nil {
			return nil, err
		}
		s.sources = append(s.sources, source)
	}
	s.claims, s.refusals = s.findClaims()
	return s, nil
}

// targetVersion is empty while the target does not exist.
func (s *situation) targetVersion() string {
	if s.existing == nil {
		return ""
	}
	return s.existing.ResourceVersion
}

// selecting returns those of the pushes that select the target.
func (s *situation) selecting(pushes []dialect.Push) []dialect.Push {
	var selecting []dialect.Push
	for _, push := range pushes {
		if push.Name == s.target.Name && push.Selects(s.namespace.Name, s.namespace.Labels) {
			selecting = append(selecting, push)
		}
	}
	return selecting
}

// isCurrentSource reports whether the target is keyferry's copy of that source.
func (s *situation) isCurrentSource(source *loaded.Object) bool {
	return s.marks != nil && s.marks.Source == source.Ref()
}

// sourceSubject addresses the copy's source, which may be gone.
func (s *situation) sourceSubject() plan.Subject {
	return subjectOf(s.marks.Source, s.source)
}

// isBesideSource reports whether the copy is in its source's namespace.
func (s *situation) isBesideSource() bool {
	return s.marks.Source.Namespace == s.target.Namespace
}

// retention is what the source states. Where it states nothing, the copy's marks count.
func (s *situation) retention() dialect.Retention {
	return s.source.stated().Or(s.marks.Retention)
}

func (r *replicator) originOf(rules *dialect.Rules) *informers.Object {
	for _, predecessor := range rules.Predecessors() {
		if predecessor.NamesSource() {
			return r.objects.Alive(predecessor.Source)
		}
	}
	return nil
}
