package sources

import (
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// These jobs queue the targets that a change affects. They are jobs, so that the time they take counts towards one tenant's share.
const (
	findDownstream  plan.Job = "find downstream"
	findInNamespace plan.Job = "find in namespace"
	findGranted     plan.Job = "find granted"
)

// ObjectChanged adds the job that finds the targets of a source.
func (g Graph) ObjectChanged(change factory.Change[*informers.Object], work plan.Work) {
	ref := SourceOrSelf(change.Latest())
	if !change.Initial && (len(g.targetsBySource.Get(ref)) > 0 || len(g.Holders.Get(ref)) > 0) {
		work[plan.Key{Ref: ref, Job: findDownstream}] = plan.LaneOf(ref)
	}
}

// SourceOrSelf returns the source of a history, and else the object itself. To a source's targets, a change to its history is a change to the source.
func SourceOrSelf(o *informers.Object) object.Ref {
	if source := o.Rules.HistoryOf; source != nil {
		return *source
	}
	return o.Ref()
}

// NamespaceChanged adds the jobs that find the targets whose consent may depend on a Namespace.
// Those in it depend on its labels, and those that are filled from it on its grants.
func (g Graph) NamespaceChanged(change factory.Change[*informers.Namespace], work plan.Work) {
	if change.Initial {
		return
	}
	ref := change.Latest().Ref()
	if len(g.targetsByNamespace.Get(ref)) > 0 {
		work[plan.Key{Ref: ref, Job: findInNamespace}] = plan.LaneOf(ref)
	}
	if slices.ContainsFunc(change.Versions(), func(n *informers.Namespace) bool { return n.Grants.Stated }) {
		work[plan.Key{Ref: ref, Job: findGranted}] = plan.LaneOf(ref)
	}
}

// ListedChanged adds the job that finds the targets whose sources have become known or unknown.
func (g Graph) ListedChanged(change factory.Change[*informers.Namespace], work plan.Work) {
	if ref := change.Latest().Ref(); !change.Initial {
		work[plan.Key{Ref: ref, Job: findGranted}] = plan.LaneOf(ref)
	}
}

// PlanJob plans one of those jobs. It queues only the objects that are the caller's targets.
func (g Graph) PlanJob(key plan.Key, isTarget func(*informers.Object) bool) plan.Plan {
	var affected []*informers.Object
	switch key.Job {
	case findInNamespace:
		affected = g.withDownstream(g.targetsByNamespace.Get(key.Ref))
	case findGranted:
		affected = g.withDownstream(g.filledFrom(key.Name))
	default:
		affected = append(g.withDownstream(g.targetsBySource.Get(key.Ref)), g.Holders.Get(key.Ref)...)
	}
	work := plan.Work{}
	for _, o := range affected {
		if isTarget(o) {
			work.Add(o.Ref(), plan.LaneOf(key.Ref))
		}
	}
	return plan.Plan{Next: work}
}

func (g Graph) filledFrom(namespace string) []*informers.Object {
	return slices.DeleteFunc(g.targets.List(), func(target *informers.Object) bool {
		return !slices.ContainsFunc(sourcesOf(target), func(source object.Ref) bool { return source.Namespace == namespace })
	})
}

// withDownstream adds the objects that are filled from these, as far as trace looks.
// A change affects them too, because it may close or break a cycle, or make a chain too long.
func (g Graph) withDownstream(objects []*informers.Object) []*informers.Object {
	refs := make([]object.Ref, len(objects))
	for i, o := range objects {
		refs[i] = o.Ref()
	}
	return append(objects, factory.Dependents(g.targetsBySource, maxChain, refs...)...)
}
