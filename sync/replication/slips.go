package replication

import (
	"context"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// This file warns of the namespaces that a source seems to mean, and that a slip such as "team-sandbx" leaves without a copy.
// Nothing else would plan for such a namespace. Where a copy exists, the plan for that copy has the Warning.

// planSlips needs no data, so a large source is not read again whenever the namespaces change.
func (r *replicator) planSlips(ctx context.Context, ref object.Ref) (plan.Plan, error) {
	source := r.objects.Alive(ref)
	if source == nil || len(source.Rules.Pushes()) == 0 || rulesFault(source) != nil {
		return plan.Plan{}, nil
	}
	// Finding out whether an item matches takes a pass over all the namespaces, which a tenant whom nobody invites must not cause.
	candidates := r.namespaces.List
	if !r.config.SourceNamespaces.Matches(ref.Namespace) {
		inviting := r.namespacesThatInvite(source)
		if len(inviting) == 0 {
			return plan.Plan{}, nil
		}
		candidates = func() []*informers.Namespace { return inviting }
	}
	if err := checkCostly(ctx, source); err != nil {
		return plan.Plan{}, err
	}
	var p plan.Plan
	for _, push := range source.Rules.Pushes() {
		slipFor := push.Omissions(r.census)
		if slipFor == nil {
			continue
		}
		for _, namespace := range candidates() {
			target := copyName{ref.Kind, push.Name}.in(namespace.Name)
			slip := slipFor(target, namespace.Labels)
			if slip == nil || namespace.Terminating {
				continue
			}
			// No event of the source's tells when the copy comes or goes.
			p.Recheck = plan.NearMissPeriod
			if r.objects.Get(target) == nil {
				p.Findings = append(p.Findings, plan.About(source).NearMiss(slip, target))
			}
		}
	}
	return p, nil
}

// planAllSlips queues planSlips for every source after the namespaces have changed. That takes a pass over the
// namespaces for each source, so it is done at most once in a period, however many namespaces are created.
func (r *replicator) planAllSlips() plan.Plan {
	if wait := time.Until(r.allSlipsPlanned.Add(plan.NearMissPeriod)); wait > 0 {
		return plan.Plan{Recheck: wait}
	}
	r.allSlipsPlanned = time.Now()
	work := plan.Work{}
	for _, source := range r.pushing.List() {
		work[plan.Key{Ref: source.Ref(), Job: checkSlips}] = plan.LaneOf(object.NamespaceRef(source.Namespace))
	}
	return plan.Plan{Next: work}
}
