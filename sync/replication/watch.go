package replication

import (
	"context"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/slim"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

func (r *replicator) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	r.startTerm()
	if err := plan.Watch(ctx, r.namespaces, enqueue, r.namespaceChanged); err != nil {
		return err
	}
	return slim.OnChange(ctx, r.objects.Cache, func(change slim.Change[*informers.Object]) {
		r.memory.record(change)
		enqueue(plan.AffectedBy(change, r.objectChanged))
	})
}

func (r *replicator) namespaceChanged(namespace *informers.Namespace, work plan.Work) {
	if namespace.Admission.Err != nil {
		work[plan.Key{Ref: namespace.Ref(), Job: checkNamespace}] = plan.LaneOf(namespace.Ref())
	}
	for _, source := range r.allSources.List() {
		for _, push := range source.Rules.Pushes() {
			if push.Selects(namespace.Name, namespace.Labels) {
				work.Add(copyName{source.Ref().Kind, push.Name}.in(namespace.Name), plan.LaneOf(source.Ref()))
			}
			isListed := slices.ContainsFunc(push.Lists(), func(list dialect.NamespaceList) bool { return list.Includes(namespace.Name) })
			if isListed && r.censuses.namespaceChanged(source.Ref()) {
				addCount(work, source.Ref())
			}
		}
	}
	for _, existing := range r.copiesByNamespace.Get(namespace.Ref()) {
		work.Add(existing.Ref(), laneOfTarget(existing))
		r.recount(existing, work)
	}
}

// recount has a copy looked at again, if its source has a census.
func (r *replicator) recount(o *informers.Object, work plan.Work) {
	if marks := o.Rules.Copy; marks != nil && r.censuses.copyChanged(marks.Source, o.Ref()) {
		addCount(work, marks.Source)
	}
}

func addCount(work plan.Work, source object.Ref) {
	// A lane of its own keeps the Warning from waiting behind the copies that it is about.
	work[plan.Key{Ref: source, Job: countCopies}] = plan.Lane(countCopies)
}

func (r *replicator) objectChanged(o *informers.Object, work plan.Work) {
	ref := o.Ref()
	if o.Rules.IsCopy() || len(r.sourcesByCopyName.Get(nameOf(ref))) > 0 {
		work.Add(ref, laneOfTarget(o))
	}
	lane := plan.LaneOf(ref)
	if needsSourceCheck(o.Rules) {
		work[plan.Key{Ref: ref, Job: checkSource}] = lane
	}
	r.recount(o, work)
	if r.censuses.has(ref) || r.stateOf(ref).last != nil {
		addCount(work, ref)
	}
	plan.AddAll(work, r.copiesBySource.Get(ref), lane)
	plan.AddAll(work, r.unadoptedByOrigin.Get(ref), lane)
	for target := range r.warned.take(ref) {
		work.Add(target, lane)
	}
	for _, push := range o.Rules.Pushes() {
		name := copyName{ref.Kind, push.Name}
		for _, namespace := range r.namespacesSelectedBy(push) {
			work.Add(name.in(namespace.Name), lane)
		}
		// Whether a predecessor's copy can be adopted depends on every source of its name.
		plan.AddAll(work, r.unadoptedByName.Get(name), lane)
	}
}

func (r *replicator) namespacesSelectedBy(push dialect.Push) []*informers.Namespace {
	var selected []*informers.Namespace
	for _, namespace := range r.namespacesWithin(push) {
		if push.Selects(namespace.Name, namespace.Labels) {
			selected = append(selected, namespace)
		}
	}
	return selected
}

// namespacesWithin spares a source that spells its namespaces out a pass over all of them.
func (r *replicator) namespacesWithin(push dialect.Push) []*informers.Namespace {
	names, known := push.Within()
	if !known {
		return r.namespaces.List()
	}
	var namespaces []*informers.Namespace
	for name := range names {
		if namespace := r.namespaces.Get(object.NamespaceRef(name)); namespace != nil {
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces
}

// laneOfTarget has all the copies of one source wait in one lane.
func laneOfTarget(target *informers.Object) plan.Lane {
	if marks := target.Rules.Copy; marks != nil {
		return plan.LaneOf(marks.Source)
	}
	return plan.LaneOf(nameOf(target.Ref()))
}
