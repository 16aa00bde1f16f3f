package replication

import (
	"context"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// situation is all that bears on one target.
type situation struct {
	config    *config.Config
	target    object.Ref
	namespace *informers.Namespace
	// isReserved says that the target has the name of one of keyferry's own Secrets.
	isReserved bool

	// existing is the object that has the target's name, if any.
	existing *informers.Object
	// marked is existing with its data, if it is keyferry's copy or could be adopted. No other object is ever written.
	// It is not set while copies are counted, which decides without data.
	marked *informers.Loaded
	// marks is set if existing is keyferry's copy.
	marks *annotations.Marks
	// lost is set with marked.
	lost sources.Lost
	// source is the one that the marks name.
	source sourceState
	// sourceUnknown says why keyferry cannot tell whether the source that the marks name exists, whichever tool wrote them.
	sourceUnknown error

	// sources push under the target's name, and may select its namespace.
	sources []*informers.Object
	// sourceIsFaulty says that source cannot be pushed as it is.
	sourceIsFaulty bool
	// claims are from those that select the target and may push there, oldest first.
	claims []claim
	// refusals are the findings for those that select it and may not.
	refusals []plan.Finding
	// nearMisses are the Warnings for the sources that have no claim because of a slip. sourceHasNearMiss says that source is among them.
	nearMisses        []plan.Finding
	sourceHasNearMiss bool

	now time.Time

	// count is for an unwanted copy and the others of its source.
	// For a free name, it counts the copies of a source that had that name.
	count copyCount
	// countIsOutdated says that the source changed while its copies were counted.
	countIsOutdated bool
	// successor is the count's successor with its data.
	successor *informers.Loaded
	// origin is the source that a predecessor's marks name, if it exists.
	origin *informers.Object
}

// observe reads the situation from the caches, and from the counter if it depends on other copies.
func (r *replicator) observe(ctx context.Context, target object.Ref) (*situation, error) {
	s, err := r.observeCaches(ctx, target)
	switch {
	case err != nil:
		return nil, err
	case s.isMissingAndWanted() && len(r.copiesBySource.Get(target)) > 0:
		s.count, err = r.countFor(ctx, target)
	case s.isUnwanted():
		// The event that made this copy unwanted may not have been handled yet.
		r.counters.copyChanged(s.marks.Source, target)
		s.count, err = r.countFor(ctx, s.marks.Source)
		s.countIsOutdated = s.count.source != s.source || r.stateOf(s.marks.Source) != s.source
	}
	if err != nil {
		return nil, err
	}
	if err := r.loadData(ctx, s); err != nil {
		return nil, err
	}
	s.now = time.Now()
	return s, nil
}

// loadData loads the target, and only those sources whose data could be written to it.
func (r *replicator) loadData(ctx context.Context, s *situation) (err error) {
	if s.isMarked() && !s.namespaceIsGone() {
		s.marked, err = r.objects.Load(ctx, s.existing)
		if err != nil {
			return err
		}
		s.lost, err = sources.LostOrigins(ctx, r.objects, s.existing)
		if err != nil {
			return err
		}
	}
	for i, c := range s.claims {
		if s.mayTakeDataFrom(c, i == 0) {
			s.claims[i].data, err = r.objects.Load(ctx, c.source)
			if err != nil {
				return err
			}
			s.claims[i].wait, err = sources.WaitFor(ctx, r.objects, c.source, s.claims[i].data, s.target, s.namespace)
			if err != nil {
				return err
			}
		}
	}
	if successor := s.count.successor.copy; successor != nil && !successor.HasTooManyFields() {
		s.successor, err = r.objects.Load(ctx, successor)
	}
	return err
}

func (s *situation) isMarked() bool {
	return s.existing != nil && (s.marks != nil || s.existing.Rules.IsAdoptable())
}

func (s *situation) mayTakeDataFrom(c claim, isOldest bool) bool {
	switch {
	case s.isMissing():
		return isOldest
	case s.marks != nil:
		return s.isCurrentSource(c.source) || isOldest && !s.isWanted()
	}
	clone := s.existing.Rules.Clone
	return s.isUnadoptedCopyFor(c) || clone != nil && clone.Source == c.source.Ref()
}

func (r *replicator) newSituation(target object.Ref, namespace *informers.Namespace) *situation {
	return &situation{config: r.config, target: target, namespace: namespace, isReserved: r.parser.IsReserved(target)}
}

func (r *replicator) observeCaches(ctx context.Context, target object.Ref) (*situation, error) {
	s := r.newSituation(target, r.namespaces.Get(object.NamespaceRef(target.Namespace)))
	s.existing = r.objects.Get(target)
	if s.namespaceIsGone() {
		return s, nil
	}
	s.sources = r.sourcesFor(target, s.namespace)
	if s.existing != nil {
		s.marks = s.existing.Rules.Copy
	}
	switch {
	case s.marks != nil:
		// The cache may move on between two lookups, and a decision must see only one version of a source.
		s.source = r.stateOf(s.marks.Source)
		s.sourceUnknown = s.source.unknown
		s.sources = slices.DeleteFunc(s.sources, s.isCurrentSource)
		if s.source.current != nil && len(s.source.current.Rules.Pushes()) > 0 {
			s.sources = append(s.sources, s.source.current)
		}
	case s.existing != nil && s.existing.Rules.IsCopy():
		if origin, isNamed := originOf(s.existing.Rules); isNamed {
			s.origin, s.sourceUnknown = r.objects.LookupAlive(origin)
		}
		s.sources = append(s.sources, r.unnamedSources.Get(nameOf(target))...)
	}
	slices.SortFunc(s.sources, informers.ByAge)
	s.sources = slices.CompactFunc(s.sources, func(a, b *informers.Object) bool { return a.Ref() == b.Ref() })
	return s, r.findClaims(ctx, s)
}

// targetVersion is empty while the target does not exist.
func (s *situation) targetVersion() string {
	if s.existing == nil {
		return ""
	}
	return s.existing.ResourceVersion
}

// selecting returns those of the pushes that select the target.
func (s *situation) selecting(pushes []annotations.Push) []annotations.Push {
	var selecting []annotations.Push
	for _, push := range pushes {
		if push.Name == s.target.Name && push.Selects(s.namespace.Name, s.namespace.Labels) {
			selecting = append(selecting, push)
		}
	}
	return selecting
}

// isCurrentSource reports whether the target is keyferry's copy of that source.
func (s *situation) isCurrentSource(source *informers.Object) bool {
	return s.marks != nil && s.marks.Source == source.Ref()
}

// claimWith returns the claim that the data was loaded for. Data that was loaded for no claim gets one that need not wait.
func (s *situation) claimWith(data *informers.Loaded) claim {
	if i := slices.IndexFunc(s.claims, func(c claim) bool { return c.data.Cached() == data.Cached() }); i >= 0 {
		return s.claims[i]
	}
	return claim{source: data.Cached(), data: data}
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
func (s *situation) retention() annotations.Retention {
	return s.source.stated().Or(s.marks.Retention)
}

// originOf returns the source that a predecessor's marks name.
func originOf(rules *annotations.Rules) (origin object.Ref, isNamed bool) {
	for _, predecessor := range rules.Predecessors() {
		if predecessor.NamesSource() {
			return predecessor.Source, true
		}
	}
	return object.Ref{}, false
}
