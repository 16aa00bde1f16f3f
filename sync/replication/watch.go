package replication

import (
	"context"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

func (r *replicator) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	if err := plan.Watch(ctx, r.namespaces, enqueue, r.affectedByNamespace); err != nil {
		return err
	}
	return plan.Watch(ctx, r.objects.Cache, enqueue, r.affectedByObject)
}

func (r *replicator) affectedByNamespace(namespace *informers.Namespace, work plan.Work) {
	if namespace.Admission.Invalid != nil {
		work[plan.Key{Ref: namespace.Ref(), AsSource: true}] = namespace.Ref()
	}
	for _, source := range r.sources.Referrers(anySource) {
		for _, push := range source.Rules.Pushes {
			addIfSelected(work, source, push, namespace)
		}
	}
	for _, existing := range r.copies.Referrers(namespace.Ref()) {
		work.Add(existing.Ref(), causeOf(existing))
	}
}

func (r *replicator) affectedByObject(o *informers.Object, work plan.Work) {
	ref := o.Ref()
	if o.Rules.IsCopy() || len(r.sources.Referrers(anywhere(ref.Kind, ref.Name))) > 0 {
		work.Add(ref, causeOf(o))
	}
	if hasSourcePlan(o.Rules) {
		work[plan.Key{Ref: ref, AsSource: true}] = ref
	}
	plan.AddAll(work, r.copies.Referrers(ref), ref)
	for _, push := range o.Rules.Pushes {
		for _, namespace := range r.namespacesWithin(push) {
			addIfSelected(work, o, push, namespace)
		}
		// Whether one of these can be adopted depends on every source of its name.
		plan.AddAll(work, r.copies.Referrers(anywhere(ref.Kind, push.Name)), ref)
	}
}

// namespacesWithin spares a source that spells its namespaces out a pass over all of them.
func (r *replicator) namespacesWithin(push dialect.Push) []*informers.Namespace {
	names, known := push.Within()
	if !known {
		return r.namespaces.List()
	}
	var namespaces []*informers.Namespace
	for name := range names {
		if namespace := r.namespaces.Get(object.Ref{Kind: object.Namespace, Name: name}); namespace != nil {
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces
}

func addIfSelected(work plan.Work, source *informers.Object, push dialect.Push, namespace *informers.Namespace) {
	if push.Selects(namespace.Name, namespace.Labels) {
		work.Add(object.Ref{Kind: source.Ref().Kind, Namespace: namespace.Name, Name: push.Name}, source.Ref())
	}
}

// causeOf has all the copies of one source wait in one lane.
func causeOf(target *informers.Object) object.Ref {
	if marks := target.Rules.Copy; marks != nil {
		return marks.Source
	}
	return anywhere(target.Ref().Kind, target.Name)
}
