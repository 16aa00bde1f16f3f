package rotation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/plan"
)

// This file words what there is to say about a source's waves. It is pure.

const sendEverywhere = "remove keyferry.io/rollout-order to send the value everywhere"

func (d *decision) report(s *survey, found evidence) {
	source := plan.About(s.source)
	for _, w := range s.waves {
		for _, t := range w.targets {
			if t.isWaiting && !t.isIndirect {
				d.waiting++
			}
		}
	}
	if st := found.stop; st != nil && !st.warnAt.After(s.now) {
		d.findings = append(d.findings, source.Warning(plan.RolloutHeld, "the value stops at %s, and keyferry holds %s, since %s; %s, or %s",
			s.order.Describe(st.wave), targets(d.waiting), st.cause, st.remedy, sendEverywhere))
	}

	hasTargets := slices.ContainsFunc(s.waves, func(w wave) bool { return !w.isEmpty() })
	if !hasTargets && len(s.source.Rules.Pushes()) == 0 {
		d.findings = append(d.findings, source.Note(plan.NoEffect, "keyferry.io/rollout-order has no effect yet, since the object is not pushed and no target is filled from it"))
	}
	for i, w := range s.waves {
		switch {
		case !w.isEmpty():
			d.findings = append(d.findings, source.Note(plan.Wave, "%s: %s", s.order.Describe(i), s.describe(i, found)))
		case i < len(s.waves)-1 && (hasTargets || len(s.source.Rules.Pushes()) > 0):
			advice := cmp.Or(s.order.DoubtAbout(i), "correct keyferry.io/rollout-order")
			d.findings = append(d.findings, source.Warning(plan.EmptyWave, "%s has none of the source's targets, so a new value stops there; %s", s.order.Describe(i), advice))
		}
	}
	for i := range d.findings {
		d.findings[i].Annotation = annotations.RolloutOrderAnnotation
	}
}

func (s *survey) describe(i int, found evidence) string {
	var all, having, blocked int
	for _, t := range s.waves[i].targets {
		if t.isIndirect {
			continue
		}
		all++
		if t.holding == plan.NotCompared {
			blocked++
		} else if t.isUpToDate() && !t.isWaiting {
			having++
		}
	}
	if s.IsStable {
		return targets(all) + ", and the value is stable"
	}

	text := fmt.Sprintf("the value is in %d of %s", having, targets(all))
	if blocked > 0 {
		text += fmt.Sprintf(", and is blocked in %d", blocked)
	}
	switch r := s.Rollout; {
	case r == nil || i > r.Open:
		return text
	case found.stop != nil && found.stop.wave == i:
		return text + "; " + found.stop.cause
	case i < r.Open:
		return text + "; it has passed"
	case found.stop == nil && !r.SoakingSince.IsZero():
		return text + "; it soaks until " + s.endOfSoak(*r, found).UTC().Format(time.RFC3339)
	}
	return text
}

func targets(count int) string {
	if count == 1 {
		return "1 target"
	}
	return fmt.Sprintf("%d targets", count)
}
