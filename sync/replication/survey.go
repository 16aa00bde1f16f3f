package replication

import (
	"context"
	"fmt"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// This file looks at all the copies of a source with waves, and opens the next wave.

const (
	// surveyPeriod finds finished restarts and soaks while copies wait.
	surveyPeriod = time.Second
	// surveyPause is how many times as long as a survey the pause after it is. So the work grows with the copies, and not with their square.
	surveyPause = 10
)

// Restarts knows the workloads that use a source's copies.
type Restarts interface {
	// Trigger is the cache that Unfinished reads.
	Trigger() plan.Trigger
	// Unfinished returns the workloads whose restart for the copies' present data has not finished, and those of them that need help.
	Unfinished(ctx context.Context, source object.Ref, copies []object.Ref) (all, stuck []object.Ref, err error)
}

func (r *replicator) planWaves(ctx context.Context, ref object.Ref) (plan.Plan, error) {
	o, err := r.sourceWithWaves(ctx, ref)
	if o == nil {
		return plan.Plan{}, err
	}
	known, began := r.stagings.of(o), time.Now()
	if began.Before(known.nextSurvey) {
		known.report.Recheck = known.nextSurvey.Sub(began)
		return known.report, nil
	}
	waves, err := r.survey(ctx, o, known)
	if err != nil {
		return plan.Plan{}, err
	}
	next := known.advance(waves, o.Rules.Waves.Soak, time.Now())
	p := plan.Plan{Findings: reportWaves(plan.About(o), o.Rules.Waves, waves), WaitingCopies: countLacking(waves[next.lastOpen+1:])}
	r.stagings.update(ref, next, p, time.Now().Add(surveyPause*time.Since(began)))

	if p.WaitingCopies > 0 {
		p.Recheck = surveyPeriod
	}
	p.Next = plan.Work{}
	for _, opened := range waves[known.lastOpen+1 : next.lastOpen+1] {
		for _, target := range opened.lacking {
			p.Next.Add(target, plan.LaneOf(ref))
		}
	}
	return p, nil
}

// sourceWithWaves returns nil unless the source has waves and can be pushed.
func (r *replicator) sourceWithWaves(ctx context.Context, ref object.Ref) (*informers.Loaded, error) {
	cached := r.objects.Alive(ref)
	if cached == nil || cached.Rules.Waves == nil || len(cached.Rules.Pushes()) == 0 {
		r.stagings.forget(ref)
		return nil, nil
	}
	if err := throttleCostly(ctx, cached); err != nil {
		return nil, err
	}
	if fault, err := r.faultOf(ctx, cached); fault != nil || err != nil {
		r.stagings.forget(ref)
		return nil, err
	}
	return informers.Load(ctx, r.objects, cached)
}

func (r *replicator) survey(ctx context.Context, o *informers.Loaded, known staging) ([]wave, error) {
	order, version := o.Rules.Waves, o.ResourceVersion
	waves := make([]wave, order.Count())
	coverage := r.objects.Coverage()
	for target := range r.selectedBy(o.Cached()) {
		s, err := r.observe(ctx, target)
		if err != nil {
			return nil, err
		}
		if s.namespaceIsGone() || target == o.Ref() {
			continue
		}
		w := &waves[order.Of(s.namespace.Name, s.namespace.Labels)]
		switch d := decide(s); {
		case d.source.Ref != o.Ref(), d.lacksValue && known.refused.Has(target):
			w.blocked++
		case d.lacksValue:
			w.lacking = append(w.lacking, target)
		case d.action == "":
			w.blocked++
		default:
			w.having = append(w.having, target)
		}
	}
	if err := r.surveyRestarts(ctx, o.Ref(), waves); err != nil {
		return nil, err
	}
	for _, name := range sources.UnknownFor(o.Cached(), coverage) {
		w := &waves[order.Of(name, nil)]
		w.unknown = append(w.unknown, object.NamespaceRef(name))
	}
	// The runner would drop such a plan, but a wave that the survey has opened would stay open.
	if latest := r.objects.Get(o.Ref()); latest == nil || latest.ResourceVersion != version || r.objects.Coverage() != coverage {
		return nil, fmt.Errorf("%w: %s or its namespaces have changed", object.ErrOutdated, o.Ref())
	}
	return waves, nil
}

// surveyRestarts looks only at the waves that others wait for.
func (r *replicator) surveyRestarts(ctx context.Context, source object.Ref, waves []wave) (err error) {
	for i := range waves {
		if r.restarts == nil || countLacking(waves[i+1:]) == 0 {
			break
		}
		waves[i].restarting, waves[i].stuck, err = r.restarts.Unfinished(ctx, source, waves[i].having)
		if err != nil {
			return err
		}
	}
	return nil
}
