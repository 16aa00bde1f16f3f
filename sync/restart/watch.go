package restart

import (
	"maps"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

type indexes struct {
	// workloadsByObject has each under the objects that it uses or names, and under its Namespace if it has patterns or its Uses are not known.
	workloadsByObject factory.Index[object.Ref, *workloads.Workload]
	// borrowers has the Rollouts by the Deployment whose template they use.
	borrowers factory.Index[object.Ref, *workloads.Workload]
	// objectsByNamespace is for those patterns. It is empty unless Reloader's dialect is on.
	objectsByNamespace factory.Index[object.Ref, *informers.Object]
}

func newIndexes(workloadCache factory.Informers[*workloads.Workload], objects informers.Cache[*informers.Object], dialects annotations.Dialects) indexes {
	i := indexes{
		workloadsByObject: factory.NewIndex(workloadCache, "workloadsByObject", func(w *workloads.Workload) []object.Ref {
			if w.Rules == nil || !w.Rules.Asks() {
				return nil
			}
			if _, hasPatterns := w.Rules.Named(w.Namespace); hasPatterns || w.Pods.Uses == nil {
				return append(namedBy(w, w.Pods.Uses), object.NamespaceRef(w.Namespace))
			}
			return namedBy(w, w.Pods.Uses)
		}),
		borrowers: factory.NewIndex(workloadCache, "borrowers", func(w *workloads.Workload) []object.Ref {
			if lender, borrows := w.Lender(); borrows {
				return []object.Ref{lender}
			}
			return nil
		}),
	}
	if dialects.HasReloader() {
		i.objectsByNamespace = factory.NewIndex(objects, "objectsByNamespace", func(o *informers.Object) []object.Ref {
			return []object.Ref{object.NamespaceRef(o.Namespace)}
		})
	}
	return i
}

// namedBy returns the objects that the pods use, and those that the annotations spell out.
func namedBy(w *workloads.Workload, uses workloads.Uses) []object.Ref {
	refs, _ := w.Rules.Named(w.Namespace)
	for ref := range uses {
		refs = append(refs, ref.In(w.Namespace))
	}
	return refs
}

func (r *restarter) Triggers() []plan.Trigger {
	return []plan.Trigger{
		plan.AtStart(r.keyCheck()),
		// Grants and labels decide which pool a restart counts in.
		plan.On(r.graph.Namespaces, func(*informers.Namespace, plan.Work) {}),
		plan.OnChange(r.graph.Listed, r.listedChanged),
		plan.OnChange(r.graph.Objects.Cache, r.objectChanged),
		plan.OnChange(r.workloads, r.workloadChanged),
	}
}

func (r *restarter) keyCheck() plan.Work {
	return plan.Work{{Ref: r.RestartKey(), Job: checkKey}: plan.LaneOf(r.RestartKey())}
}

func (r *restarter) objectChanged(change factory.Change[*informers.Object], work plan.Work) {
	ref := change.Latest().Ref()
	if change.Initial {
		return
	}
	if ref == r.RestartKey() {
		maps.Copy(work, r.keyCheck())
	}
	for _, w := range r.mayFollow(ref) {
		addWorkload(work, w.Ref())
	}
}

// mayFollow returns the workloads that use, name or match an object.
func (i indexes) mayFollow(ref object.Ref) []*workloads.Workload {
	workloads := i.workloadsByObject.Get(ref)
	for _, w := range i.workloadsByObject.Get(object.NamespaceRef(ref.Namespace)) {
		if w.Pods.Uses == nil || w.Rules.Follows(ref, false, nil) != annotations.NotFollowed {
			workloads = append(workloads, w)
		}
	}
	return workloads
}

// listedChanged queues the workloads of a namespace that keyferry can read again, or no longer.
func (r *restarter) listedChanged(change factory.Change[*informers.Namespace], work plan.Work) {
	if change.Initial {
		return
	}
	for _, known := range r.store.all() {
		if ref := known.workload.Ref(); ref.Namespace == change.Latest().Name {
			addWorkload(work, ref)
			r.store.update(ref, func(known *record) {
				if known.isHidden && change.After != nil && r.workloads.Get(ref) == nil {
					*known = record{}
				}
			})
		}
	}
}

func (r *restarter) workloadChanged(change factory.Change[*workloads.Workload], work plan.Work) {
	w, ref, now := change.After, change.Latest().Ref(), time.Now()
	_, unknown := r.workloads.Lookup(ref)
	before := r.store.update(ref, func(known *record) {
		switch {
		case w == nil && unknown != nil:
			known.isHidden, known.waitsFor = true, nil
		case w == nil || w.Rules == nil || w.Deleting():
			*known = record{}
		case known.workload == nil || known.workload.UID != w.UID:
			*known = record{history: firstSight(w, change.Before == nil && !change.Initial, now)}
		default:
			if w.Pods.RestartedAt.After(known.restartedAt) {
				known.changedAt, known.wasHealthy = time.Time{}, false
			}
			*known = record{history: known.then(w, now), notes: known.notes}
		}
	})
	if before.workload != nil || w != nil && w.Rules != nil {
		addWorkload(work, ref)
	}
	for _, borrower := range r.borrowers.Get(ref) {
		addWorkload(work, borrower.Ref())
	}
	for _, version := range change.Versions() {
		if lender, borrows := version.Lender(); borrows && lender.Kind == object.Deployment {
			addWorkload(work, lender)
		}
	}
	if before.waitsFor != nil {
		addAdmission(work, before.waitsFor.source)
	}
	if slots := rolloutIn(before.marks.Rollout).slots; len(slots) > 0 {
		for _, source := range r.store.awaitedSources() {
			if slices.Contains(slots, r.key().slotTag(source)) {
				addAdmission(work, source)
			}
		}
	}
}

func addWorkload(work plan.Work, ref object.Ref) {
	work.Add(ref, plan.LaneOf(object.NamespaceRef(ref.Namespace)))
}

func addAdmission(work plan.Work, source object.Ref) {
	work[plan.Key{Ref: source, Job: admitWaiting}] = plan.LaneOf(source)
}
