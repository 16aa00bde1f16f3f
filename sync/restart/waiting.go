package restart

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

const (
	// admissionPeriod finds the slots that come free without an event, as after a refused patch.
	admissionPeriod = time.Second
	// namedWorkloads is how many of those that roll a Warning names.
	namedWorkloads = 5
)

// planAdmission has as many waiting workloads planned again as the source has room for, and reports if there is no room for long.
func (r *restarter) planAdmission(ctx context.Context, ref object.Ref) (plan.Plan, error) {
	waiting, key, now := r.store.waitingFor(ref), r.key(), time.Now()
	if len(waiting) == 0 {
		return plan.Plan{}, nil
	}
	isServed := slices.ContainsFunc(slices.Collect(maps.Values(waiting)), func(p pool) bool { return p.isServed })
	s, err := r.withTags(ctx, key, source{Ref: ref, isServed: isServed})
	if err != nil {
		return plan.Plan{}, err
	}
	workloads, rolling := r.rollingFor(key, s, now), occupancy{}
	r.addRolling(rolling, s, workloads)

	p, held := plan.Plan{Next: plan.Work{}, Recheck: admissionPeriod}, occupancy{}
	for w, needed := range waiting {
		// If the limit has changed, the pool that the workload waits for is empty, and it is planned again.
		if rolling.hasRoom(needed, w.Namespace) {
			rolling.add(needed, w.Namespace)
			addWorkload(p.Next, w)
		} else {
			held.add(needed, w.Namespace)
		}
	}
	if len(p.Next) > 0 {
		return p, nil
	}
	for full, namespaces := range held {
		inPool := slices.DeleteFunc(slices.Clone(workloads), func(w rollingWorkload) bool { return !rolling[full].Has(w.workload.Namespace) })
		if !slices.ContainsFunc(inPool, func(w rollingWorkload) bool { return now.Sub(w.rollout.started) < r.RestartPatience() }) {
			p.Findings = append(p.Findings, r.heldWarning(full, inPool, len(namespaces)))
		}
	}
	return p, nil
}

func (r *restarter) heldWarning(full pool, rolling []rollingWorkload, waitingNamespaces int) plan.Finding {
	subject := plan.AboutName(full.source)
	if o := r.graph.Objects.Get(full.source); o != nil {
		subject = plan.About(o)
	}
	var names []string
	for _, w := range rolling[:min(len(rolling), namedWorkloads)] {
		names = append(names, w.workload.Ref().String())
	}
	which := "of its namespaces"
	if !full.isServed {
		which = "namespaces that it does not serve"
	}
	return subject.Warning(plan.RestartsHeld,
		"the restarts in %d more %s are held, since rollouts that have not finished have all the slots of %s, such as %s; "+
			"if the new data is at fault, correct it, and these restart first; if not, repair or delete those workloads",
		waitingNamespaces, which, full.setting(), strings.Join(names, ", "))
}
