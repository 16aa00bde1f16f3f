package replication

import (
	"context"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/workqueue"
)

// findTargets queues the copies that a source has, and those that it should have.
func (r *replicator) findTargets(ctx context.Context, ref object.Ref) (plan.Plan, error) {
	work, lane := plan.Work{}, plan.LaneOf(ref)
	source := r.objects.Get(ref)
	if source != nil {
		if err := checkCostly(ctx, source); err != nil {
			return plan.Plan{}, err
		}
		for target := range r.selectedBy(source) {
			work.Add(target, lane)
		}
	}
	plan.AddAll(work, r.copiesOf(ref), lane)
	plan.AddAll(work, slices.DeleteFunc(r.holders.Get(ref), func(o *informers.Object) bool { return o.Rules.Copy == nil }), lane)
	return plan.Plan{Next: work}, nil
}

// TargetsOf makes the replicator a plan.Deliverer.
func (r *replicator) TargetsOf(source *informers.Object) []object.Ref {
	return r.selectedBy(source).Delete(source.Ref()).UnsortedList()
}

// selectedBy returns the targets that a source selects.
func (r *replicator) selectedBy(source *informers.Object) sets.Set[object.Ref] {
	targets := sets.New[object.Ref]()
	for _, push := range source.Rules.Pushes() {
		for _, namespace := range r.namespacesOpenTo(source, push) {
			if push.Selects(namespace.Name, namespace.Labels) {
				targets.Insert(copyName{source.Ref().Kind, push.Name}.in(namespace.Name))
			}
		}
	}
	return targets
}

// findSources queues the copies that one tenant's costly or invited sources should have in a namespace.
func (r *replicator) findSources(ctx context.Context, tenant, name string) (plan.Plan, error) {
	if err := workqueue.CheckHeavy(ctx); err != nil {
		return plan.Plan{}, err
	}
	work := plan.Work{}
	guests := r.unnamedByNamespace.Get(namespaceName(tenant))
	for _, guest := range guests {
		// Its Warning depends on who invites it.
		work[plan.Key{Ref: guest.Ref(), Job: checkSource}] = plan.LaneOf(guest.Ref())
	}
	if namespace := r.namespaces.Get(object.NamespaceRef(name)); namespace != nil {
		addTargetsIn(namespace, r.costlySources.Get(namespaceName(tenant)), work)
		if namespace.Admission.Invites(tenant) {
			addTargetsIn(namespace, guests, work)
		}
	}
	return plan.Plan{Next: work}, nil
}

func addTargetsIn(namespace *informers.Namespace, sources []*informers.Object, work plan.Work) {
	for _, source := range sources {
		for _, push := range source.Rules.Pushes() {
			if push.Selects(namespace.Name, namespace.Labels) {
				work.Add(copyName{source.Ref().Kind, push.Name}.in(namespace.Name), plan.LaneOf(source.Ref()))
			}
		}
	}
}

func checkCostly(ctx context.Context, source *informers.Object) error {
	if !source.Rules.IsCostly() {
		return nil
	}
	return workqueue.CheckHeavy(ctx)
}

// namespacesOpenTo is namespacesWithin. But a source that --source-namespaces does not name has only its own,
// and those that invite it. So a tenant who selects "*" causes no work for each namespace of the cluster.
func (r *replicator) namespacesOpenTo(source *informers.Object, push annotations.Push) []*informers.Namespace {
	if r.config.SourceNamespaces.Matches(source.Namespace) {
		return r.namespacesWithin(push)
	}
	return append(r.namespacesThatInvite(source), r.existingNamespaces(slices.Values(dotNamespace(source, push)))...)
}

func (r *replicator) namespacesThatInvite(source *informers.Object) []*informers.Namespace {
	if !r.config.IsGuest(source.Namespace) {
		return nil
	}
	return slices.DeleteFunc(r.inviting.List(), func(n *informers.Namespace) bool { return !n.Admission.Invites(source.Namespace) })
}

// namespacesWithin spares a source that spells its namespaces out a pass over all of them.
func (r *replicator) namespacesWithin(push annotations.Push) []*informers.Namespace {
	if names, known := push.Within(); known {
		return r.existingNamespaces(names.All())
	}
	return r.namespaces.List()
}

func (r *replicator) existingNamespaces(names iter.Seq[string]) []*informers.Namespace {
	var namespaces []*informers.Namespace
	for name := range names {
		if namespace := r.namespaces.Get(object.NamespaceRef(name)); namespace != nil {
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces
}
