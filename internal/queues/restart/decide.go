package restart

import (
	"maps"

	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
)

// decision is what becomes of a workload. It has marks, or restarts, or neither.
type decision struct {
	// marks is set if they are to be written without a restart.
	marks *dialect.WorkloadMarks
	why   plan.Why

	// changed has the objects whose data the pods do not have.
	changed  []object.Ref
	restarts bool
	// current is the mark for the data as it is now.
	current dialect.UsedData

	findings []plan.Finding
}

// decide is pure. Whether the restart gets a place is decided afterwards.
func decide(s situation) decision {
	w := s.workload
	subject, rules := plan.About(w), w.Rules
	d := decision{findings: subject.Diagnostics(&rules.Diagnostics)}
	switch err := rules.Err(dialect.Restarting); {
	case err != nil:
		return d.with(subject.Invalid(err))
	case s.pastLimit != nil:
		return d.with(subject.PastLimit(s.pastLimit))
	case !rules.IsOn() && rules.Marks.Exist:
		d.marks, d.why = &dialect.WorkloadMarks{}, plan.Because(plan.AnnotationRemoved, "the workload no longer asks to be restarted, so the marks are removed")
		return d
	case !rules.IsOn():
		return d
	case s.key == signingKey{}:
		return d.with(subject.Note(plan.Waiting, "the key for its mark does not exist yet, or cannot be used"))
	case len(s.followed) == 0 && rules.IsNarrowed():
		d = d.with(subject.Warning(plan.NothingSelected,
			`keyferry.io/restart-on-change matches no Secret or ConfigMap that the pods use; write "true", or correct the names`))
	}

	marks := dialect.WorkloadMarks{Rollout: s.key.rolloutOf(w)}
	marks.UsedData, d.current, d.changed = compare(s)
	d.why = plan.Because(plan.NotRecorded, "the mark does not say yet which data the pods have, and is written without a restart")
	// A rollout whose data has changed again keeps its place, so that it is the first to get the correction.
	if len(marks.Rollout.Places) > 0 && w.Pods.IsFinished() && len(d.changed) == 0 {
		marks.Rollout, d.why = dialect.Rollout{}, plan.Because(plan.RolloutFinished, "the rollout has finished, and gives up its place among --max-restarts")
	}
	switch {
	case !maps.Equal(marks.Annotations(), rules.Marks.Annotations()):
		d.marks = &marks
	case len(d.changed) > 0 && w.Pods.Obstacle != "":
		return d.with(subject.Warning(plan.RestartBlocked, "%s has changed, but the workload is not restarted, since %s", describe(d.changed), w.Pods.Obstacle))
	default:
		d.restarts = len(d.changed) > 0
	}
	return d
}

func (d decision) with(finding plan.Finding) decision {
	d.findings = append(d.findings, finding)
	return d
}

// compare returns the mark for what the pods have, the mark for what they would have after a restart, and the objects in which the two differ.
func compare(s situation) (inPods, current dialect.UsedData, changed []object.Ref) {
	tag := s.key.tagFor(s.workload)
	inPods = dialect.UsedData{KeyTag: tag, Objects: map[dialect.LocalRef]dialect.Digest{}}
	current = dialect.UsedData{KeyTag: tag, Objects: map[dialect.LocalRef]dialect.Digest{}}
	marked := s.workload.Rules.Marks.UsedData
	for _, f := range s.followed {
		before, isMarked := marked.Objects[f.ref]
		// With another key or another choice of keys, the two digests say nothing about each other.
		isKnown := isMarked && marked.KeyTag == tag && before.Keys == f.digest.Keys
		now := f.digest
		switch {
		case f.object != nil:
		case isKnown:
			now = before
		case f.use.IsOptional:
			now.Values = absent
		default:
			// No pod starts until the object exists, so each will have its first data.
			continue
		}
		if !isKnown || f.isRolledOut {
			before = now
		}
		inPods.Objects[f.ref], current.Objects[f.ref] = before, now
		if before != now {
			changed = append(changed, f.ref.In(s.workload.Namespace))
		}
	}
	return inPods, current, changed
}
