package sources

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// This file has the rule of waves for every kind of target: it gets a value only if that has passed every earlier wave, and until then the stable one.
// A target that has the present value already, as after its namespace has moved to a later wave, keeps it.

// historyPeriod finds that the history cannot be written, which no event tells.
const historyPeriod = time.Second

// Wait says that it is not yet a target's turn for the present value of a source.
type Wait struct {
	// Stable is what it gets instead. It is nil if there is nothing to give.
	Stable *informers.Loaded
	// Forward goes with Stable to a cluster.
	Forward annotations.Forward
	// KeepsData says that Stable must not overwrite data.
	KeepsData bool
	Note      plan.Finding
	Recheck   time.Duration
}

// WaveOf returns the wave of a target. A target outside namespaces, or in a namespace whose labels are not known, is in the last.
func WaveOf(order *annotations.Waves, namespace *informers.Namespace) int {
	if namespace == nil {
		return order.Count() - 1
	}
	return order.Of(namespace.Name, namespace.Labels)
}

// WaitFor returns nil if the target may have the source's present value. The source is given as the cache has it, and with its data.
func WaitFor(ctx context.Context, objects informers.Objects, cached *informers.Object, source *informers.Loaded, target object.Ref, namespace *informers.Namespace) (*Wait, error) {
	if !source.Rules.HasWaves() {
		return nil, nil
	}
	stage, err := StageOf(ctx, objects, source)
	if err != nil || stage.IsStable {
		return nil, err
	}

	order := source.Rules.Waves
	wave, wait := WaveOf(order, namespace), &Wait{Stable: stage.Stable, KeepsData: true}
	if stage.Stable != nil {
		wait.Forward = cmp.Or(stage.History.Stable.Forward, source.Rules.Forward)
	}
	switch {
	case stage.Rollout != nil && wave <= stage.Rollout.Open:
		return nil, nil
	case stage.Rollout != nil:
		wait.KeepsData = stage.Rollout.KeepsData
	case wave == 0 && stage.isUnwritable(cached):
		return nil, nil
	case wave == 0:
		// The history first records which workloads were failing before the value came.
		wait.Recheck = historyPeriod
	}
	wait.Note = plan.About(source).Note(plan.LaterWave, "the target gets the new value when it is the turn of %s", order.Describe(wave)).For(target).As(plan.Held)
	return wait, nil
}

// Forbids reports whether a target must not be written, given what it has compared with Stable, or with the present value if there is no Stable.
func (w *Wait) Forbids(holding plan.Holding) bool {
	return holding == plan.HoldsOther && (w.Stable == nil || w.KeepsData) || holding == plan.HoldsNothing && w.Stable == nil
}

// Staged returns the plan for a target that is filled. planWith makes it from the present values of the sources, or else from the stable
// values of those that the target waits for, and returns those Waits.
func Staged(planWith func(Choice) (plan.Plan, []*Wait, error)) (plan.Plan, error) {
	present, waits, err := planWith(PresentValues)
	if err != nil || len(waits) == 0 {
		return present, err
	}
	p := present
	if !slices.ContainsFunc(waits, func(w *Wait) bool { return w.Stable == nil }) {
		if p, waits, err = planWith(StableValues); err != nil {
			return p, err
		}
		if p.Holding == plan.HoldsOffered {
			p.Holding = plan.HoldsStable
		}
	}
	if present.Holding == plan.HoldsOffered {
		// The new value may differ only in keys that the target does not take.
		if p.Holding == plan.HoldsStable {
			present.Holding = plan.HoldsStable
		}
		return present, nil
	}

	p.Steps = slices.DeleteFunc(p.Steps, func(step plan.Step) bool { return step.Action == plan.InSync })
	for _, wait := range waits {
		if wait.Forbids(p.Holding) {
			p.Steps, p.DesiredState = nil, 0
		}
		p.Findings, p.Recheck = append(p.Findings, wait.Note), plan.Sooner(p.Recheck, wait.Recheck)
	}
	return p, nil
}
