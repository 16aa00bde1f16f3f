package rotation

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/trustbundle"
)

// This file says which of the source's values the history is to hold next, and how far the present one has come. It is pure.

const (
	// surveyPeriod finds what no event tells while a rollout lasts. writePeriod finds that the write to a target was refused.
	surveyPeriod = 10 * time.Second
	writePeriod  = time.Second
	// recoveryTime is how long a workload that is down may still owe that to a value which was given up.
	recoveryTime = 10 * time.Minute
	// keptUnneeded lets verify and rollback use the history after the waves were removed for a leak, and a generated value come back after a slip in generate.
	keptUnneeded = 24 * time.Hour
	// maxLeftOut bounds the size of the history. Whatever fails beyond it stops the value.
	maxLeftOut = 500
)

// decision is the next state of a history, and what to report.
type decision struct {
	// next is empty if the history is to go.
	next     history.History
	why      plan.Why
	findings []plan.Finding
	// waiting counts the targets that wait for their wave.
	waiting int
	// rotated and due are zero unless the source has generated values, and a schedule for them.
	rotated, due time.Time
	recheck      time.Duration
}

func (d *decision) decideWaves(s *survey) {
	d.next.KeepsValues, d.next.UnneededSince, d.why = true, time.Time{}, plan.Because(plan.RolloutStep, "the source has waves again")

	var found evidence
	switch {
	case !s.KeepsValues():
		d.next.Stable, d.why = s.firstStable(), plan.Because(plan.RolloutStep, "the source has waves, and no history yet")
	case s.IsStable:
		d.abandon(s.now)
		d.settle(s.Present, "no target needs to wait for the present value")
	case s.Rollout == nil:
		d.begin(s)
	default:
		found = s.weigh()
		d.advance(s, found)
	}
	d.report(s, found)
}

// decideWithoutWaves records the values of a source that has generated ones, or that had those or waves within the last day.
func (d *decision) decideWithoutWaves(stage *sources.Stage, generates bool, now time.Time) {
	d.next.KeepsValues, d.next.UnneededSince = true, cmp.Or(d.next.UnneededSince, now)
	d.settle(stage.Present, "the source has no waves, so its present value is the stable one")
	if generates {
		d.next.UnneededSince = time.Time{}
	} else if d.recheck = d.next.UnneededSince.Add(keptUnneeded).Sub(now); d.recheck <= 0 {
		d.next, d.recheck = history.History{Source: d.next.Source, Generated: d.next.Generated, Generation: d.next.Generation, Roots: d.next.Roots}, 0
	}
}

func (d *decision) recordRoots(source *informers.Loaded, overlaps []trustbundle.Overlap, now time.Time) {
	if roots := trustbundle.NextRoots(source, d.next.Roots, overlaps, now); !maps.Equal(roots, d.next.Roots) {
		d.next.Roots, d.why = roots, plan.Because(plan.NotRecorded, "the history has other certificates than the source's targets with overlap")
	}
	for _, roots := range d.next.Roots {
		d.recheck = plan.Sooner(d.recheck, max(0, certs.Salvage(roots.Reveal()).Expiry().Sub(now)))
	}
}

// settle makes the present value the stable one.
func (d *decision) settle(present *history.Value, because string) {
	switch stable := d.next.Stable; {
	case stable == nil, stable.IsFromCopies && d.next.Rollout == nil, maps.Equal(stable.Data, present.Data):
	default:
		d.next.Previous = stable
	}
	d.next.Stable, d.next.Rollout, d.why = present, nil, plan.Because(plan.RolloutStep, "%s", because)
}

// abandon gives up the rollout that is under way, if any.
func (d *decision) abandon(now time.Time) {
	if d.next.Rollout == nil {
		return
	}
	abandoned := history.Abandoned{Open: d.next.Rollout.Open, At: now}
	if earlier := d.next.Abandoned; earlier != nil && now.Sub(earlier.At) < recoveryTime {
		abandoned.Open = max(abandoned.Open, earlier.Open)
	}
	d.next.Rollout, d.next.Abandoned = nil, &abandoned
}

func (d *decision) begin(s *survey) {
	d.abandon(s.now)
	d.next.Rollout = &history.Rollout{Value: s.Present.Digest(), Order: history.DigestOf(s.order.Order())}
	// The last wave may have moved on from the stable value, by a rollout that reached it and never passed it. The stable
	// value may have been revoked since, so it must not come back. Nor must a value that only the copies attest to overwrite anything.
	last := s.lastWave()
	d.next.Rollout.KeepsData = s.Stable == nil || s.History.Stable.IsFromCopies || last.count(plan.HoldsOther) > last.count(plan.HoldsStable)
	d.open(s, 0)
}

// advance takes at most one step.
func (d *decision) advance(s *survey, found evidence) {
	r := *s.Rollout
	d.next.Rollout, d.recheck = &r, found.recheck
	if found.stop != nil {
		r.SoakingSince, d.why = time.Time{}, plan.Because(plan.RolloutStep, "the soak is broken off")
		return
	}
	if r.SoakingSince.IsZero() {
		r.SoakingSince, d.why = s.now, plan.Because(plan.RolloutStep, "%s begins to soak", s.order.Describe(r.Open))
		// A new leader would not know of the refusals yet.
		d.leaveOut(found.refused)
	}
	if left := s.endOfSoak(r, found).Sub(s.now); left > 0 {
		d.recheck = min(d.recheck, left)
		return
	}

	// The wave for the other namespaces may well have none.
	if next := r.Open + 1; next == len(s.waves) || next == len(s.waves)-1 && s.waves[next].isEmpty() {
		d.next.LeftOut, d.next.Abandoned = found.leftOut, nil
		d.settle(s.Present, "the value has passed every wave, and is the stable one now")
		return
	}
	d.open(s, r.Open+1)
}

// endOfSoak starts it again at the last change of any workload's status, since a failure may have come and gone between two surveys, or between two leaders.
func (s *survey) endOfSoak(r history.Rollout, found evidence) time.Time {
	if s.order.Soak > 0 && found.statusChanged.After(r.SoakingSince) {
		return found.statusChanged.Add(s.order.Soak)
	}
	return r.SoakingSince.Add(s.order.Soak)
}

// open opens a wave, and records what in it is failing before the value reaches it.
func (d *decision) open(s *survey, i int) {
	r, w := d.next.Rollout, s.waves[i]
	r.Open, r.OpenedAt, r.SoakingSince = i, s.now, time.Time{}
	d.why = plan.Because(plan.RolloutStep, "it is the turn of %s", s.order.Describe(i))

	abandoned := d.next.Abandoned
	mayBeRecovering := abandoned != nil && i <= abandoned.Open && s.now.Sub(abandoned.At) < recoveryTime
	leftOut := sets.New(d.next.LeftOut...)
	for _, standing := range w.workloads {
		switch {
		case standing.State == workloads.Ready:
			leftOut.Delete(standing.Workload)
		case standing.IsDownByItself && !mayBeRecovering:
			leftOut.Insert(standing.Workload)
		}
	}
	for _, t := range w.targets {
		leftOut.Delete(t.Ref)
		if t.holding == plan.NotCompared && t.rejectsData && s.Stable != nil {
			leftOut.Insert(t.Ref)
		}
	}
	d.next.LeftOut = nil
	d.leaveOut(leftOut.UnsortedList())
}

func (d *decision) leaveOut(refs []object.Ref) {
	if len(refs) > 0 {
		d.next.LeftOut = inOrder(slices.Concat(d.next.LeftOut, refs), maxLeftOut)
	}
}

// inOrder returns the first of the distinct refs.
func inOrder(refs []object.Ref, limit int) []object.Ref {
	refs = slices.Compact(slices.SortedFunc(slices.Values(refs), object.Ref.Compare))
	return refs[:min(len(refs), limit)]
}
