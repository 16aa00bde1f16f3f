package rotation

import (
	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

func (s *stager) Triggers() []plan.Trigger {
	triggers := []plan.Trigger{plan.OnChange(s.graph.Namespaces, s.namespaceChanged), plan.OnChange(s.graph.Objects.Cache, s.objectChanged), plan.OnChange(s.leases.Cache, s.leaseChanged)}
	for _, overlapper := range s.overlappers {
		triggers = append(triggers, overlapper.OverlapTrigger(func(source object.Ref, work plan.Work) { addSource(work, source) }))
	}
	return append(triggers, s.Reads(s.addSourcesOf)...)
}

// Reads lists the caches that a survey reads besides those of the graph. For each workload that changes, it calls affected with the objects that the workload may follow.
func (s Surveyor) Reads(affected func(used *informers.Object, work plan.Work)) []plan.Trigger {
	var triggers []plan.Trigger
	for _, deliverer := range s.deliverers() {
		triggers = append(triggers, plan.Reading(deliverer))
	}
	if s.judge != nil {
		triggers = append(triggers, s.judge.Trigger(func(used object.Ref, work plan.Work) {
			if o := s.graph.Objects.Get(used); o != nil {
				affected(o, work)
			}
		}))
	}
	return triggers
}

func (s *stager) namespaceChanged(change factory.Change[*informers.Namespace], work plan.Work) {
	if change.Initial {
		return
	}
	for _, source := range s.ordered.List() {
		addSource(work, source.Ref())
	}
}

func (s *stager) objectChanged(change factory.Change[*informers.Object], work plan.Work) {
	for _, o := range change.Versions() {
		if s.needsValues(o) || o.Rules.HistoryOf != nil {
			addSource(work, sources.SourceOrSelf(o))
		}
		if !change.Initial {
			s.addSourcesOf(o, work)
		}
	}
	// A history outlasts the waves of its source, and records its values meanwhile. A source may also come after a target with overlap.
	if ref := change.Latest().Ref(); !change.Initial && (s.graph.Objects.Get(annotations.HistoryRef(ref)) != nil || s.mayHaveOverlaps(change)) {
		addSource(work, ref)
	}
}

// mayHaveOverlaps reports whether the object is one that a bundle can be made from.
func (s *stager) mayHaveOverlaps(change factory.Change[*informers.Object]) bool {
	o := change.Latest()
	namespace := s.graph.Namespaces.Get(object.NamespaceRef(o.Namespace))
	return len(s.overlappers) > 0 && !o.Rules.IsCopy() && (o.Ref() == s.config.ServiceCA || len(sources.PermitsOf(o, namespace)) > 0)
}

// addSourcesOf adds the sources with waves that the object is filled from. A change further down a chain is found by the next survey, which a rollout has every few seconds.
func (s *stager) addSourcesOf(o *informers.Object, work plan.Work) {
	for _, ref := range o.Rules.Fills().Sources() {
		if source := s.graph.Objects.Get(ref); source != nil && source.Rules.HasWaves() {
			addSource(work, ref)
		}
	}
}

func addSource(work plan.Work, source object.Ref) {
	work.Add(source, plan.LaneOf(object.NamespaceRef(source.Namespace)))
}
