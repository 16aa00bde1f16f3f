package replication

import (
	"context"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

func (r *replicator) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	if err := plan.Watch(ctx, r.namespaces, enqueue, r.namespaceChanged); err != nil {
		return err
	}
	return plan.Watch(ctx, r.objects.Cache, enqueue, r.objectChanged)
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
		}
	}
	for _, existing := range r.copiesByNamespace.Get(namespace.Ref()) {
		work.Add(existing.Ref(), laneOfTarget(existing))
	}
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
	plan.AddAll(work, r.copiesBySource.Get(ref), lane)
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
