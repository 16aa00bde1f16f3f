package replication

import (
	"context"
	"fmt"
	"time"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/metrics"
)

// This file has the holds, which keep one mistake from deleting a source's copies.

// holdFor returns the reason why the leaving copies are held, or "".
func holdFor(cfg *config.Config, count copyCount) plan.Reason {
	switch {
	case count.unwanted == 0, count.source.stated().Policy == annotations.Delete:
		return ""
	case count.emptyList.exists():
		return plan.NothingSelected
	case cfg.MaxDeletes > 0 && count.leaving > 0 && count.namespaces+count.unseen > cfg.MaxDeletes:
		return plan.DeletionHeld
	}
	return ""
}

func (s *situation) isHeld() bool {
	return s.count.hold != ""
}

func hold(s *situation) decision {
	held := s.sourceSubject().Held(s.count.hold, s.target, s.whyUnwanted())
	// While the source may still come back, pruning is possible, but is no advice.
	held.SuggestsPrune = s.count.waitsForSource(s.now) == 0
	d := stayUntilPruned(s, held)
	if !held.SuggestsPrune {
		d.findings[0].Reason = plan.Waiting
	}
	return d
}

func (s *situation) mayHoldLostValue() bool {
	return len(s.lost) > 0
}

// holdForLostValue has no limit and no exemption, since the value cannot be made again.
func holdForLostValue(s *situation) decision {
	source := s.sourceSubject()
	held := source.Held(plan.DeletionHeld, s.target, s.whyUnwanted())
	held.SuggestsPrune = true
	return stayUntilPruned(s, held).with(source.Warning(plan.DeletionHeld,
		"the copy is held, since it may be the last to have a value that was generated in %s, which is gone, was created again or has lost it; create that Secret again and restore the value, or run: %s",
		s.lost[0].Ref, plan.PruneCommand(source.Ref)).For(s.target))
}

// waitsForSource returns how much of the missing-source-delay is left, if the source is missing.
func (c copyCount) waitsForSource(now time.Time) time.Duration {
	if c.source.current != nil || c.leaving == 0 {
		return 0
	}
	return max(0, c.sourceWait-now.Sub(c.started))
}

// planUnwantedCopies reports on the unwanted copies of a source, which may be gone, and wakes them when a hold begins or ends.
func (r *replicator) planUnwantedCopies(ctx context.Context, source object.Ref) (plan.Plan, error) {
	if r.counters.get(source) == nil && r.stateOf(source).last == nil {
		return plan.Plan{}, nil
	}
	c := r.counters.lock(source)
	defer c.mu.Unlock()
	previous := c.source
	if err := r.update(ctx, source, c); err != nil {
		return plan.Plan{}, err
	}

	p := plan.Plan{Next: plan.Work{}}
	p.Gauges.AddCount(metrics.PendingDeletions, source, c.leaving)
	if c.hold != "" {
		p.Findings = []plan.Finding{holdWarning(r.config, source, c.copyCount)}
		p.Recheck = c.waitsForSource(time.Now())
	}
	if c.source.awaitsHandler() {
		p.Recheck = handlerLag
	}
	lane := plan.LaneOf(source)
	if c.mustWake {
		for replica := range c.leavingCopies.Leaving() {
			p.Next.Add(replica, lane)
		}
		c.mustWake = false
	}
	isGone := c.source.current == nil
	if r.objects.Get(source) == nil {
		// Another source may be waiting for the name.
		p.Next.Add(source, lane)
	}
	// A counter that is closed sooner would have to look at all copies again for each one that becomes unwanted.
	if c.unwanted == 0 && (isGone || c.source != previous) && !c.source.awaitsHandler() {
		r.counters.close(source, c)
		r.memory.forget(source, c.source.last)
	}
	return p, nil
}

func holdWarning(cfg *config.Config, source object.Ref, count copyCount) plan.Finding {
	waysOut := fmt.Sprintf("or annotate the source with keyferry.io/deletion-policy=Delete, or run: %s", plan.PruneCommand(source))
	subject := subjectOf(source, count.source)
	if count.hold == plan.NothingSelected {
		return subject.Warning(plan.NothingSelected, "%s, so keyferry holds %s and deletes nothing; correct the list, %s",
			count.emptyList, plan.Copies(count.unwanted), waysOut).At(count.emptyList.annotation)
	}
	if count.waitsForSource(time.Now()) > 0 {
		// Only a leader that saw the source go knows when that was.
		until := "for " + count.sourceWait.String() + " from its deletion"
		if count.source.last != nil {
			until = "until " + count.started.Add(count.sourceWait).UTC().Format(time.RFC3339)
		}
		return subject.Warning(plan.DeletionHeld, "the source is missing, and its %s wait for it %s, as its missing-source-delay says; create it again; "+
			"if it is not back by then, they are held by --max-deletes=%d", plan.Copies(count.leaving), until, cfg.MaxDeletes)
	}
	if count.namespaces <= cfg.MaxDeletes {
		return subject.Warning(plan.DeletionHeld, "keyferry holds %s, since those in the namespaces that it cannot read may make it more than --max-deletes=%d; "+
			"let it read them, or take them out of --namespaces, %s", plan.Copies(count.leaving), cfg.MaxDeletes, waysOut)
	}
	wantAgain := "make the source select them again"
	if count.source.current == nil {
		wantAgain = "create the source again"
	}
	return subject.Warning(plan.DeletionHeld, "%d copies are no longer wanted, in more namespaces than --max-deletes=%d, so they are held and get no updates; %s, %s",
		count.leaving, cfg.MaxDeletes, wantAgain, waysOut)
}

func subjectOf(source object.Ref, state sourceState) plan.Subject {
	if state.current == nil {
		return plan.AboutName(source)
	}
	return plan.About(state.current)
}

// isNameOfDeletedSource reports whether the copies of a source that was here are still waiting for it to return.
func (s *situation) isNameOfDeletedSource() bool {
	return s.isMissingAndWanted() && s.count.leaving > 0
}

// keepName makes another source's copy wait, so that the source can be created again.
func keepName(s *situation) decision {
	last := s.count.source.last
	if last != nil && s.isHeld() {
		return noAction(plan.About(s.claims[0].source).Note(plan.Waiting, "the name is kept for a deleted source whose copies are held").For(s.target))
	}
	// Without a memory of the source, only the flag counts. Anyone can forge a copy's marks, to keep a name for ever.
	d := create(s)
	d.why = d.why.And("the name is kept for a while for a source that was deleted")
	d.delay = plan.Delay{Duration: delayFor(s.config, s.count.source.stated(), true), For: "the name of a deleted source"}
	return d
}
