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
	// currentSource is the source that the marks name, if it exists.
	currentSource *informers.Object

	// sources push under the target's name, to whichever namespaces.
	sources []*loaded.Object
	// claims are from those that select the target and may push there, oldest first.
	claims []claim
	// refusals are the findings for those that select it and may not.
	refusals []plan.Finding
}

// observe reads the situation from the caches.
func (r *replicator) observe(ctx context.Context, target object.Ref) (*situation, error) {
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
		s.currentSource = r.objects.Alive(s.marks.Source)
		sources = slices.DeleteFunc(sources, func(o *informers.Object) bool { return o.Ref() == s.marks.Source })
		if s.currentSource != nil && len(s.currentSource.Rules.Pushes()) > 0 {
			sources = append(sources, s.currentSource)
		}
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
	if s.currentSource == nil {
		return plan.AboutName(s.marks.Source)
	}
	return plan.About(s.currentSource)
}

// retention is what the source states. Where it states nothing, the copy's marks count.
func (s *situation) retention() dialect.Retention {
	if s.currentSource == nil {
		return s.marks.Retention
	}
	return s.currentSource.Rules.Retention.Or(s.marks.Retention)
}
