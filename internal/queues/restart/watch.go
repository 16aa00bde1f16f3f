package restart

import (
	"maps"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/kinds/workload"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

type indexes struct {
	workloadsWithRules slim.Subset[*workload.Workload]
	// workloadsByObject has each under the objects that it uses or names, and under its Namespace if it has patterns.
	workloadsByObject slim.Index[object.Ref, *workload.Workload]
	workloadsByPlace  slim.Index[placeTag, *workload.Workload]
	// objectsByNamespace is for those patterns. It is empty unless Reloader's dialect is on.
	objectsByNamespace slim.Index[object.Ref, *informers.Object]
}

func newIndexes(workloads slim.Informers[*workload.Workload], objects informers.Cache[*informers.Object], dialects dialect.Set) indexes {
	i := indexes{
		workloadsWithRules: slim.NewSubset(workloads, "workloadsWithRules", func(w *workload.Workload) bool { return w.Rules != nil }),
		workloadsByObject: slim.NewIndex(workloads, "workloadsByObject", func(w *workload.Workload) []object.Ref {
			if w.Pods == nil {
				return nil
			}
			if _, hasPatterns := w.Rules.Named(w.Namespace); hasPatterns {
				return append(namedBy(w), object.NamespaceRef(w.Namespace))
			}
			return namedBy(w)
		}),
		workloadsByPlace: slim.NewIndex(workloads, "workloadsByPlace", placesHeldBy),
	}
	if dialects.HasReloader() {
		i.objectsByNamespace = slim.NewIndex(objects, "objectsByNamespace", func(o *informers.Object) []object.Ref {
			return []object.Ref{object.NamespaceRef(o.Namespace)}
		})
	}
	return i
}

// namedBy returns the objects that the pods use, and those that the annotations spell out.
func namedBy(w *workload.Workload) []object.Ref {
	refs, _ := w.Rules.Named(w.Namespace)
	for ref := range w.Pods.Uses {
		refs = append(refs, ref.In(w.Namespace))
	}
	return refs
}

// placesHeldBy does not check the mark's signature.
func placesHeldBy(w *workload.Workload) []placeTag {
	if w.Rules == nil || w.Deleting() {
		return nil
	}
	var tags []placeTag
	for _, tag := range w.Rules.Marks.Rollout.Places {
		tags = append(tags, placeTag(tag))
	}
	return tags
}

func (r *restarter) Inputs() []plan.Input {
	return []plan.Input{
		plan.AtStart(r.keyCheck()),
		plan.On(r.graph.Namespaces, func(*informers.Namespace, plan.Work) {}),
		plan.OnChange(r.objects.Cache, r.objectChanged),
		plan.OnChange(r.workloads, r.workloadChanged),
	}
}

func (r *restarter) keyCheck() plan.Work {
	return plan.Work{{Ref: r.KeySecret(), Job: checkKey}: plan.LaneOf(r.KeySecret())}
}

func (r *restarter) objectChanged(change slim.Change[*informers.Object], work plan.Work) {
	ref := change.Latest().Ref()
	if change.Initial {
		return
	}
	if ref == r.KeySecret() {
		maps.Copy(work, r.keyCheck())
	}
	for _, w := range r.workloadsByObject.Get(ref) {
		addWorkload(work, w)
	}
	for _, w := range r.workloadsByObject.Get(object.NamespaceRef(ref.Namespace)) {
		if w.Rules.Follows(ref, false, nil) != dialect.NotFollowed {
			addWorkload(work, w)
		}
	}
}

func (r *restarter) workloadChanged(change slim.Change[*workload.Workload], work plan.Work) {
	r.templates.record(change)
	for _, w := range change.Versions() {
		if w.Rules != nil {
			addWorkload(work, w)
		}
		for _, tag := range placesHeldBy(w) {
			if source, waits := r.waiting.sourceOf(tag); waits {
				addAdmission(work, source)
			}
		}
	}
}

func laneOf(ref object.Ref) plan.Lane {
	return plan.LaneOf(object.NamespaceRef(ref.Namespace))
}

func addWorkload(work plan.Work, w *workload.Workload) {
	work.Add(w.Ref(), laneOf(w.Ref()))
}

func addAdmission(work plan.Work, source object.Ref) {
	work[plan.Key{Ref: source, Job: admitWaiting}] = plan.LaneOf(source)
}
