package rotation

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// This file says whether all is well in the open waves. It is pure.

// evidence is about all the open waves together, since a wave that has passed can fail later.
type evidence struct {
	// stop is nil if all is well.
	stop *stop
	// statusChanged is the last time at which a workload that vouches for the value may have failed.
	statusChanged time.Time
	// leftOut has what is still failing of the history's LeftOut, and refused the targets that cannot be written.
	leftOut, refused []object.Ref
	// isUnproven says that the last wave to be weighed has workloads, and none that vouches for the value.
	isUnproven bool
	recheck    time.Duration
}

// stop is one reason why the value goes no further.
type stop struct {
	wave          int
	cause, remedy string
	// warnAt is zero if someone must act now. Otherwise the cause usually passes by itself before then.
	warnAt time.Time
}

func (s *survey) weigh() evidence {
	found, isLeftOut := evidence{recheck: surveyPeriod}, sets.New(s.History.LeftOut...)
	var stops []stop
	for i := range s.Rollout.Open + 1 {
		ofWave := found.weighTargets(s, i, isLeftOut)
		if len(ofWave) == 0 {
			ofWave = append(weighClusters(s, i), found.weighWorkloads(s, i, isLeftOut)...)
		}
		stops = append(stops, ofWave...)
	}
	found.leftOut = inOrder(found.leftOut, maxLeftOut)
	if len(stops) == 0 {
		return found
	}
	// The first that needs help is the one to report.
	found.stop = &stops[max(0, slices.IndexFunc(stops, func(st stop) bool { return !st.warnAt.After(s.now) }))]
	for _, st := range stops {
		if left := st.warnAt.Sub(s.now); left > 0 {
			found.recheck = min(found.recheck, left)
		}
	}
	return found
}

// needsNoVoucher is true of the wave for the other namespaces: no target waits for it, so it is enough that nothing fails there.
func (s *survey) needsNoVoucher(i int) bool {
	return i == len(s.waves)-1
}

func (e *evidence) weighTargets(s *survey, i int, isLeftOut sets.Set[object.Ref]) []stop {
	w := s.waves[i]
	var having, lacking, rejecting []object.Ref
	for _, t := range w.targets {
		switch {
		case t.isUpToDate():
			if !t.isIndirect {
				having = append(having, t.Ref)
			}
		case isLeftOut.Has(t.Ref):
			e.leftOut = append(e.leftOut, t.Ref)
		case t.holding == plan.NotCompared && t.rejectsData:
			rejecting = append(rejecting, t.Ref)
		case t.holding == plan.NotCompared:
		case t.isRefused:
			e.refused = append(e.refused, t.Ref)
		default:
			lacking, e.recheck = append(lacking, t.Ref), writePeriod
		}
	}

	st, overdue := stop{wave: i}, s.Rollout.OpenedAt.Add(max(s.patience, surveyPeriod))
	switch {
	case len(w.unknown) > 0:
		st.cause, st.remedy = "keyferry cannot read "+plan.NameSome(w.unknown), "let it read them"
	case len(rejecting) > 0:
		st.cause, st.remedy = "the value does not suit "+plan.NameSome(rejecting), s.rollBackOrRepair()
	case len(having) == 0 && s.needsNoVoucher(i) && len(lacking) == 0:
		return nil
	case w.isEmpty():
		st.cause, st.remedy = "it has none of the source's targets", "correct keyferry.io/rollout-order or the source's namespaces"
	case len(having) == 0:
		st.cause, st.remedy = "none of its targets has the value", "remove what blocks "+plan.NameSome(refsOf(w.targets))+", as their Warnings say"
		if len(lacking)+len(e.refused) > 0 {
			st.warnAt = overdue
		}
	case len(lacking) > 0:
		st.cause, st.remedy, st.warnAt = "the value has not reached "+plan.NameSome(lacking), "see their Warnings", overdue
	default:
		return nil
	}
	return []stop{st}
}

func (e *evidence) weighWorkloads(s *survey, i int, isLeftOut sets.Set[object.Ref]) []stop {
	byState, stuck := map[workloads.State][]object.Ref{}, []object.Ref{}
	var vouching, recovered []workloads.Standing
	var passedOver []object.Ref
	lastActivity, firstStuck := s.Rollout.OpenedAt, s.now.Add(s.patience)
	for _, standing := range s.waves[i].workloads {
		switch ref, state := standing.Workload, standing.State; {
		case state == workloads.Ready && isLeftOut.Has(ref):
			recovered = append(recovered, standing)
		case state == workloads.Ready:
			vouching = append(vouching, standing)
		case state == workloads.Idle:
			passedOver = append(passedOver, ref)
		case isLeftOut.Has(ref) && state != workloads.Unjudged:
			passedOver, e.leftOut = append(passedOver, ref), append(e.leftOut, ref)
		default:
			byState[state] = append(byState[state], ref)
		}
		if standing.StatusChanged.After(lastActivity) {
			lastActivity = standing.StatusChanged
		}
		if standing.State == workloads.Rolling && !isLeftOut.Has(standing.Workload) {
			stuckAt := standing.Began.Add(s.patience)
			if !stuckAt.After(s.now) {
				stuck = append(stuck, standing.Workload)
			}
			if stuckAt.Before(firstStuck) {
				firstStuck = stuckAt
			}
		}
	}
	// A workload that was down before may come and go. It counts only if the wave has no other.
	if len(vouching) == 0 {
		vouching = recovered
	}
	for _, standing := range vouching {
		if standing.StatusChanged.After(e.statusChanged) {
			e.statusChanged = standing.StatusChanged
		}
	}

	var stops []stop
	add := func(refs []object.Ref, cause, remedy string, warnAt time.Time) {
		if len(refs) > 0 {
			stops = append(stops, stop{wave: i, cause: fmt.Sprintf(cause, plan.NameSome(refs)), remedy: remedy, warnAt: warnAt})
		}
	}
	const seeWarnings = "do what their Warnings say"
	add(byState[workloads.Unjudged], "keyferry cannot tell which data runs in %s", seeWarnings, time.Time{})
	add(byState[workloads.Blocked], "keyferry cannot restart %s", seeWarnings, time.Time{})
	add(stuck, "the restart does not finish for %s", s.rollBackOrRepair(), time.Time{})
	add(byState[workloads.Unavailable], "too few pods are available in %s", s.rollBackOrRepair(), s.Rollout.OpenedAt.Add(s.patience))
	add(byState[workloads.Rolling], "the restart has not finished for %s", s.rollBackOrRepair(), firstStuck)
	// In a large wave, a restart can wait long for a slot while all goes well.
	add(byState[workloads.Pending], "the restart has not begun for %s", seeWarnings+", or that of the restart key", lastActivity.Add(max(s.patience, surveyPeriod)))
	e.isUnproven = len(vouching) == 0 && len(passedOver) > 0
	if len(stops)+len(vouching)+len(s.waves[i].clusters) == 0 && !s.needsNoVoucher(i) {
		add(passedOver, "nothing vouches for the value: %s had no pods or was down before it came, and no other workload there restarts for it", "get one of them running", time.Time{})
	}
	return stops
}

// rollBackOrRepair is the remedy for a failure that the value may have caused.
func (s *survey) rollBackOrRepair() string {
	return "if the value is at fault, correct it, or run: keyferry rollback " + s.source.Ref().KubectlArgs() + "; if not, repair or delete those"
}

func refsOf(targets []target) []object.Ref {
	refs := make([]object.Ref, len(targets))
	for i, t := range targets {
		refs[i] = t.Ref
	}
	return refs
}
