package replication

import (
	"context"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/plan"
)

// finalizerRecheck is how often a source that is being deleted checks whether its copies are gone.
const finalizerRecheck = time.Second

// planFinalizers removes the finalizers that a predecessor would have removed, had it still been running.
func (r *replicator) planFinalizers(ctx context.Context, cached *informers.Object) (plan.Plan, error) {
	finalizers := cached.Rules.Finalizers()
	if len(finalizers) == 0 {
		return plan.Plan{}, nil
	}
	subject := plan.About(cached)
	for _, existing := range r.copiesBySource.Get(cached.Ref()) {
		s, err := r.observe(ctx, existing.Ref())
		if err != nil {
			return plan.Plan{}, err
		}
		// While the event for the source is on its way, a copy has no action yet, and is still going to be deleted.
		if decide(s).action != "" || s.isUnwanted() && s.sourceIsChanging() {
			note := subject.Note(plan.Waiting, "its predecessor's finalizer will be removed once its copies are gone")
			return plan.Plan{Findings: []plan.Finding{note}, Recheck: finalizerRecheck}, nil
		}
	}
	o, err := r.objects.Load(ctx, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	return plan.Plan{EventSubject: subject, Steps: []plan.Step{{
		Action: plan.Update, Source: o.Ref(), Target: o.Ref(),
		Why:   plan.Because(plan.FinalizerLeft, "the object is being deleted, and still has replikator's finalizer"),
		Write: func(ctx context.Context) error { return r.writer.RemoveFinalizers(ctx, o, finalizers) },
	}}}, nil
}
