package restart

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
)

// Judge tells waves how the workloads fare. It goes by the marks alone, as a new leader does, and shares no state with the queue.
type Judge struct {
	*restarter
}

// NewJudge reads the same caches as the queue.
func NewJudge(caches *informers.Caches, w writer.Writer, cfg *config.Config) Judge {
	return Judge{prepare(caches, w, cfg)()}
}

// Trigger is the cache of the workloads. For each that changes, it calls affected with the objects that the workload may follow.
func (j Judge) Trigger(affected func(used object.Ref, work plan.Work)) plan.Trigger {
	return plan.OnChange(j.workloads, func(change factory.Change[*workloads.Workload], work plan.Work) {
		for _, w := range change.Versions() {
			if change.Initial || w.Rules == nil {
				continue
			}
			uses, _ := j.usesOf(w)
			for _, used := range namedBy(w, uses) {
				affected(used, work)
			}
			for used := range w.Rules.Marks.UsedData.Objects {
				affected(used.In(w.Namespace), work)
			}
		}
	})
}

// Standings returns one for each workload that has opted in to restarts for any of the objects, or that may have.
func (j Judge) Standings(ctx context.Context, objects []object.Ref) ([]workloads.Standing, error) {
	candidates, isAsked := sets.New[*workloads.Workload](), sets.New(objects...)
	for _, ref := range objects {
		candidates.Insert(j.mayFollow(ref)...)
	}
	if len(candidates) == 0 {
		return nil, nil
	}
	if _, err := j.planKey(ctx); err != nil {
		return nil, err
	}

	var standings []workloads.Standing
	for w := range candidates {
		s, err := j.observe(ctx, record{history: firstSight(w, false, time.Now())})
		if err != nil {
			return nil, err
		}
		standing := decide(s).standing
		follows := slices.ContainsFunc(s.followed, func(f followed) bool { return isAsked.Has(f.ref.In(w.Namespace)) })
		if !w.Deleting() && (follows || standing.State == workloads.Unjudged) {
			standings = append(standings, standing)
		}
	}
	return standings, nil
}
