package replication

import (
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

func (r *replicator) Triggers() []plan.Trigger {
	return []plan.Trigger{plan.OnChange(r.namespaces, r.namespaceChanged), plan.OnChange(r.listed, r.listedChanged), plan.OnChange(r.objects.Cache, r.objectChanged)}
}

func (r *replicator) namespaceChanged(change factory.Change[*informers.Namespace], work plan.Work) {
	ref := change.Latest().Ref()
	if slices.ContainsFunc(change.Versions(), func(n *informers.Namespace) bool { return n.Admission.Err != nil }) {
		work[plan.Key{Ref: ref, Job: checkNamespace}] = plan.LaneOf(ref)
	}
	if change.Initial {
		return
	}
	work[plan.Key{Job: checkAllSlips}] = plan.Lane{}
	if change.Before == nil || change.After == nil {
		for _, source := range r.counters.namespacesChanged() {
			addCount(work, source)
		}
	}

	for _, target := range r.warned.in(ref.Name) {
		work.Add(target, plan.LaneOf(ref))
	}
	if change.After != nil {
		r.addNewTargets(change.After, work)
	}
	for _, namespace := range change.Versions() {
		r.addGuests(namespace, work)
	}
	for _, existing := range r.copiesByNamespace.Get(ref) {
		work.Add(existing.Ref(), laneOfTarget(existing))
		r.recount(existing, work)
	}
}

// listedChanged adds the copies that freeze or thaw when keyferry loses or gains the right to read their sources' namespace.
func (r *replicator) listedChanged(change factory.Change[*informers.Namespace], work plan.Work) {
	if change.Initial {
		return
	}
	for _, o := range r.objects.List() {
		source, isCopy := originOf(o.Rules)
		if marks := o.Rules.Copy; marks != nil {
			source, isCopy = marks.Source, true
		}
		if isCopy && source.Namespace == change.Latest().Name {
			work.Add(o.Ref(), laneOfTarget(o))
			r.recount(o, work)
		}
	}
}

// addNewTargets leaves the sources with costly rules to a job for each of their namespaces.
func (r *replicator) addNewTargets(namespace *informers.Namespace, work plan.Work) {
	addTargetsIn(namespace, r.sourcesByNamespace.Get(namespaceName(namespace.Name)), work)
	addTargetsIn(namespace, r.sourcesByNamespace.Get(anyNamespace), work)
	for _, tenant := range r.costlySources.Keys() {
		addFindSources(work, namespace, tenant)
	}
}

// addGuests adds a job for each tenant with sources whom the namespace invites.
func (r *replicator) addGuests(namespace *informers.Namespace, work plan.Work) {
	if !namespace.Admission.HasInvitations() {
		return
	}
	for _, tenant := range r.unnamedByNamespace.Keys() {
		if namespace.Admission.Invites(tenant) {
			addFindSources(work, namespace, tenant)
		}
	}
}

func addFindSources(work plan.Work, namespace *informers.Namespace, tenant string) {
	work[plan.Key{Ref: namespace.Ref(), Job: findSources, Tenant: tenant}] = plan.LaneOf(object.NamespaceRef(tenant))
}

// recount has a copy looked at again, if its source has a counter.
func (r *replicator) recount(o *informers.Object, work plan.Work) {
	if marks := o.Rules.Copy; marks != nil && r.counters.copyChanged(marks.Source, o.Ref()) {
		addCount(work, marks.Source)
	}
}

func addCount(work plan.Work, source object.Ref) {
	// A lane of its own keeps the Warning from waiting behind the copies that it is about.
	work[plan.Key{Ref: source, Job: countCopies}] = plan.LaneOf(object.NamespaceRef(source.Namespace))
}

func (r *replicator) objectChanged(change factory.Change[*informers.Object], work plan.Work) {
	ref := change.Latest().Ref()
	lane := plan.LaneOf(ref)
	if r.counters.get(ref) != nil || r.stateOf(ref).last != nil {
		addCount(work, ref)
	}
	for _, o := range change.Versions() {
		if r.needsOwnKey(o, change.Initial) {
			work.Add(ref, laneOfTarget(o))
		}
		if needsSourceCheck(o.Rules) {
			work[plan.Key{Ref: ref, Job: checkSource}] = lane
		}
		if len(o.Rules.Pushes()) > 0 {
			work[plan.Key{Ref: ref, Job: checkSlips}] = lane
		}
		if source := o.Rules.HistoryOf; source != nil && !change.Initial {
			work[plan.Key{Ref: *source, Job: findTargets}] = plan.LaneOf(*source)
		}
		r.recount(o, work)
		if !change.Initial {
			r.addNamesakes(o, work)
		}
	}
	if len(change.Latest().Rules.Pushes()) > 0 || !change.Initial && len(r.copiesOf(ref))+len(r.holders.Get(ref)) > 0 {
		work[plan.Key{Ref: ref, Job: findTargets}] = lane
	}
}

// needsOwnKey reports whether the object is to be planned as a target.
func (r *replicator) needsOwnKey(o *informers.Object, isInitial bool) bool {
	if !isInitial {
		return o.Rules.IsCopy() || len(r.sourcesFor(o.Ref(), r.namespaces.Get(object.NamespaceRef(o.Namespace)))) > 0
	}
	// At the start, a source that pushes has a job that queues its copies. They would otherwise be planned twice.
	if marks := o.Rules.Copy; marks != nil {
		source := r.objects.Get(marks.Source)
		return source == nil || len(source.Rules.Pushes()) == 0
	}
	return o.Rules.IsCopy()
}

// addNamesakes adds the targets that depend on every source of their name.
func (r *replicator) addNamesakes(source *informers.Object, work plan.Work) {
	lane := plan.LaneOf(source.Ref())
	for _, push := range source.Rules.Pushes() {
		name := copyName{source.Ref().Kind, push.Name}
		plan.AddAll(work, r.unadoptedByName.Get(name), lane)
		for _, target := range r.warned.named(name) {
			work.Add(target, lane)
		}
	}
}

// laneOfTarget has all the copies of one source wait in one lane.
func laneOfTarget(target *informers.Object) plan.Lane {
	if marks := target.Rules.Copy; marks != nil {
		return plan.LaneOf(marks.Source)
	}
	return plan.LaneOfNamesakes(target.Ref())
}
