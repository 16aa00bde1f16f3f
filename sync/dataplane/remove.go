package dataplane

import (
	"context"
	"fmt"
	"slices"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/metrics"
)

// consultBrake brings the brake up to date if it bears on the decision, or the decision on it.
func (f *feeder) consultBrake(ctx context.Context, secret object.Ref, d *decision, p *plan.Plan) error {
	if f.brake.maxDeletes == 0 || len(d.unwanted)+len(d.hostsInUse) == 0 && !f.brake.isOn.Load() {
		return nil
	}
	f.brake.Changed(secret)
	affected, err := f.countUnwanted(ctx)
	for _, other := range affected {
		p.Next.Add(other, sharedLane)
	}
	return err
}

// planUnwanted deletes the entities that nothing replaces, after the delay, unless the brake holds them.
func (f *feeder) planUnwanted(ctx context.Context, s situation, unwanted []*entity, p *plan.Plan) error {
	if len(unwanted) == 0 {
		return nil
	}
	p.Gauges.AddCount(metrics.PendingDeletions, s.subject.Ref, len(unwanted))
	if f.brake.holds(s.subject.Ref) {
		f.planHeld(s, unwanted, p)
		return nil
	}
	for _, e := range unwanted {
		step := f.deleteStep(s, e)
		var err error
		step.Immediate, err = f.hasHostForAnother(ctx, e)
		if err != nil {
			return err
		}
		if !step.Immediate {
			p.Delay.Duration = f.deletionDelay
			p.Delay.For += e.ref.Name
		}
		p.Steps = append(p.Steps, step)
	}
	return nil
}

func (f *feeder) planHeld(s situation, unwanted []*entity, p *plan.Plan) {
	p.Findings = append(p.Findings, s.subject.Warning(plan.DeletionHeld,
		"more than --max-deletes=%d certificates in the gateway are no longer wanted, so they are held and get no updates; "+
			"refer to the Secret again, or annotate it with keyferry.io/deletion-policy=Delete, or run keyferry prune with the daemon's Kong flags",
		f.brake.maxDeletes))
	for _, e := range unwanted {
		p.Findings = append(p.Findings, s.subject.Held(plan.DeletionHeld, e.ref, s.whyUnwanted(e)))
		p.Prunable = append(p.Prunable, plan.Prunable{CopyOf: s.subject, StaysBecause: plan.DeletionHeld, Removal: plan.Deletion, Step: f.pruneStep(s, e)})
	}
}

// hasHostForAnother reports whether a usable Secret waits for one of the entity's hosts.
func (f *feeder) hasHostForAnother(ctx context.Context, e *entity) (bool, error) {
	for _, h := range e.hosts {
		next, err := f.oldestClaimant(ctx, f.hostClaims(h))
		if next != nil || err != nil {
			return next != nil, err
		}
	}
	return false, nil
}

// planHostsInUse tells of the hosts that another Secret's certificate must give up first.
func (f *feeder) planHostsInUse(s situation, hostsInUse map[host]object.Ref, p *plan.Plan) {
	for h, other := range hostsInUse {
		p.Incomplete = true
		finding := s.subject.Note(plan.Waiting, "the certificate of %s has yet to give the host up", other)
		if f.brake.holds(other) {
			finding = s.subject.Warning(plan.GatewayConflict, "the certificate of %s has it, and is held by --max-deletes; end that hold", other)
		}
		p.Findings = append(p.Findings, finding.For(h.ref()))
	}
}

func (f *feeder) deleteStep(s situation, e *entity) plan.Step {
	return plan.Step{
		Action: plan.Delete, Source: s.subject.Ref, Target: e.ref, Why: s.whyUnwanted(e),
		Write: func(ctx context.Context) error {
			defer f.brake.Changed(s.subject.Ref)
			return f.mirror.delete(ctx, e)
		},
	}
}

// pruneStep leaves an entity that is wanted again by the time that a person has agreed.
func (f *feeder) pruneStep(s situation, e *entity) plan.Step {
	step, secret := f.deleteStep(s, e), s.subject.Ref
	remove := step.Write
	step.Write = func(ctx context.Context) error {
		if err := f.secrets.Confirm(ctx, secret, f.secrets.Alive(secret)); err != nil {
			return err
		}
		now, err := f.observe(ctx, secret)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(decide(now).unwanted, func(unwanted *entity) bool { return unwanted.ref == e.ref }) {
			return fmt.Errorf("%w: %s is wanted again", object.ErrOutdated, e.ref)
		}
		return remove(ctx)
	}
	return step
}
