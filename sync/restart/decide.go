package restart

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// decision is what becomes of a workload. It has marks, or a restart, or neither.
type decision struct {
	// marks is set if they are to be written without a restart.
	marks *annotations.WorkloadMarks
	why   plan.Why
	// restart is set if one may begin once the delay has passed.
	restart *restart
	delay   plan.Delay
	// recheck is how long until the decision would differ by time alone.
	recheck  time.Duration
	isInSync bool
	// standing is for waves. Its zero State is Unjudged.
	standing workloads.Standing
	findings []plan.Finding
	notes    notes
}

// restart is a rollout to begin, which has no time yet.
type restart struct {
	request
	rollout rollout
}

// waitingPeriod finds a change in who serves a waiting workload, which no event of its own tells.
const waitingPeriod = time.Minute

// decide is pure. It is the one judge of whether a workload has finished and is healthy: the queue, status and waves all go by its result.
func decide(s situation) *decision {
	w := s.workload
	subject := plan.About(w)
	d := &decision{findings: subject.Diagnostics(&w.Rules.Diagnostics), notes: notes{objects: s.objects, changedAt: s.changedAt, wasHealthy: s.wasHealthy}}
	d.standing = workloads.Standing{Workload: w.Ref(), StatusChanged: w.Pods.StatusChanged}
	for _, remark := range w.Rules.Ineffective() {
		d.with(subject.Remark(plan.NoEffect, remark))
	}
	present := s.key.verified(w, s.marks.Rollout)
	switch err := w.Rules.Err(annotations.Restarting); {
	case err != nil:
		return d.with(subject.Invalid(err))
	case s.pastLimit != nil:
		return d.with(subject.PastLimit(s.pastLimit))
	case s.lacksTemplate != nil:
		return d.with(subject.Warning(plan.RestartBlocked, "the workload is never restarted, since %v", s.lacksTemplate))
	case !w.Rules.IsOn():
		return d.decideOptedOut(s, present)
	case len(s.borrowers) > 0 && w.Pods.Wanted == 0:
		return d.decideLender(s)
	case s.key == signingKey{}:
		d.standing.State = workloads.Pending
		return d.with(subject.Note(plan.Waiting, "the key for its mark does not exist yet, or cannot be used"))
	case len(s.followed) == 0 && w.Rules.IsNarrowed():
		d.with(subject.Warning(plan.NothingSelected, `keyferry.io/restart-on-change matches no Secret or ConfigMap that the pods use; write "true", or correct the names`).At(annotations.RestartOnChangeAnnotation))
	}
	if w.Pods.Obstacle == annotations.PausedByReloader && len(s.data.changed) == 0 {
		d.with(subject.Note(plan.RestartBlocked, "the workload cannot be restarted, since %s", w.Pods.Obstacle))
	}
	d.notes = s.nextNotes()
	d.decideDelay(s)

	next := present.after(w.Pods)
	if s.data.isRollingOut && len(s.olderTemplates) > 0 {
		next.started, next.oldTemplates = cmp.Or(next.started, s.newTemplate.seen), joinTemplates(next.oldTemplates, s.olderTemplates)
	}
	d.decideMarks(s, s.data.inPods, present, next)
	d.reportRollout(s, next)
	switch {
	case d.marks != nil:
	case len(s.data.changed) == 0:
		d.isInSync = !next.exists()
	case s.obstacle() != "":
		d.with(subject.Warning(plan.RestartBlocked, "%s has changed, but the workload is not restarted, since %s", describe(s.data.changed), s.obstacle()))
	default:
		d.decideRestart(s, next)
	}
	d.decideStanding(s, next)
	return d
}

// obstacle says why a restart would not bring the changed data to the pods, and what to do. It is empty if it would.
func (s situation) obstacle() string {
	pods := s.workload.Pods
	cached := slices.DeleteFunc(slices.Clone(s.data.changed), func(f followed) bool { return !f.isCachedByNodes(pods) })
	if len(cached) == 0 {
		return pods.Obstacle
	}
	return describe(cached) + " is or was immutable, and a node serves its old data for as long as any pod there names it; " +
		"scale the workload to zero, wait until its pods are gone and scale it up again, or give the object a new name"
}

// decideStanding sums up the decision for a workload that can be judged.
func (d *decision) decideStanding(s situation, r rollout) {
	pods := s.workload.Pods
	isBlocked := slices.ContainsFunc(d.findings, func(f plan.Finding) bool {
		return f.IsWarning() && (f.Reason == plan.RestartBlocked || f.Reason == plan.RestartUndone)
	})
	switch {
	case isBlocked:
		d.standing.State = workloads.Blocked
	case r.exists():
		d.standing.State, d.standing.Began = workloads.Rolling, r.started
	case !d.isInSync || !pods.IsObserved:
		d.standing.State = workloads.Pending
	case pods.HasNoPods():
		d.standing.State = workloads.Idle
	case !pods.IsFinished():
		d.standing.State = workloads.Unavailable
	default:
		d.standing.State = workloads.Ready
	}
	// A release may have just changed the template, and be about to change the value.
	isSettled := pods.HasOnlyCurrentPods() && !r.exists() || pods.IsObserved && s.now.Sub(pods.StatusChanged) >= s.RestartPatience()
	d.standing.IsDownByItself = !pods.IsHealthy() && isSettled
}

// decideLender leaves a Deployment alone that only lends its template. A change to it would start a canary of the Rollout.
func (d *decision) decideLender(s situation) *decision {
	d.standing.State = workloads.Idle
	for _, borrower := range s.borrowers {
		if borrower.Rules == nil || !borrower.Rules.Asks() {
			d.with(plan.About(s.workload).Warning(plan.RestartBlocked, "the Deployment only lends its template, so nothing is restarted; put its annotation on the Rollout instead").For(borrower.Ref()))
		}
	}
	return d
}

func (d *decision) with(finding plan.Finding) *decision {
	d.findings = append(d.findings, finding)
	return d
}

// decideOptedOut removes the marks. A rollout keeps its slots until it has finished.
func (d *decision) decideOptedOut(s situation, present rollout) *decision {
	if s.marks.HasRollout && s.key == (signingKey{}) {
		return d
	}
	next := present
	if !present.holdsSlots(s.workload.Pods) {
		next = rollout{}
	}
	d.notes = notes{}
	d.decideMarks(s, annotations.UsedData{}, present, next)
	d.why = plan.Because(plan.AnnotationRemoved, "the workload no longer asks to be restarted, so the marks are removed")
	return d
}

func (d *decision) decideMarks(s situation, used annotations.UsedData, present, next rollout) {
	marks, found := annotations.WorkloadMarks{UsedData: used}, s.workload.Rules.Marks
	switch {
	case !next.exists():
	case slices.Equal(next.items(), present.items()):
		// A mark of format 2 stays as it is.
		marks.Rollout = s.marks.Rollout
	default:
		marks.Rollout = s.key.signedRollout(s.workload, next.started, next.items())
	}
	hasStrayMark := found.HasUsedData && used.KeyTag == "" || found.HasRollout && !next.exists()
	if maps.Equal(marks.Annotations(), found.Annotations()) && !hasStrayMark {
		return
	}
	d.marks, d.why = &marks, plan.Because(plan.NotRecorded, "the mark does not say yet which data the pods have, and is written without a restart")
	if len(next.slots) < len(present.slots) || present.exists() && !next.exists() {
		d.why = plan.Because(plan.RolloutFinished, "the rollout has finished, and gives up its slot among --max-restarts")
	}
}

// decideDelay lets further changes put the restart off, but not for ever.
func (d *decision) decideDelay(s situation) {
	if left := d.timeLeft(s); len(s.data.changed) > 0 && left > 0 {
		d.delay, d.recheck = plan.Delay{Duration: s.RestartDelay, For: s.data.afterRestart.String()}, left
	}
}

func (d *decision) timeLeft(s situation) time.Duration {
	return d.notes.changedAt.Add(s.RestartPatience()).Sub(s.now)
}

func (d *decision) decideRestart(s situation, present rollout) {
	pods := s.workload.Pods
	r := restart{request: request{namespace: s.workload.Namespace}}
	r.rollout.oldTemplates = joinTemplates(present.oldTemplates, s.olderTemplates, []string{pods.Template})
	isRolling, slots := present.holdsSlots(pods), sets.New(present.slots...)
	for _, from := range s.sources {
		r.pools = append(r.pools, poolsFor(s.Config, from, from.isServed, from.wasServed)...)
		r.isStuckCorrection = r.isStuckCorrection || slices.Contains(present.slots, from.nameTag) && d.timeLeft(s) <= 0
		// If the workload was unhealthy beforehand, an unfinished rollout says nothing about the data.
		if (isRolling || pods.IsHealthy() || d.notes.wasHealthy) && len(slots) < 2*annotations.MaxSlots-1 {
			slots.Insert(from.nameTag, cmp.Or(from.dataTag, from.nameTag))
		}
	}
	r.rollout.slots, r.rollout.revision = sets.List(slots), pods.Revision

	full := admit(r.request, s.rolling)
	if full == nil {
		d.restart = &r
		return
	}
	d.recheck = plan.Sooner(d.recheck, waitingPeriod)
	if isRolling {
		d.with(plan.About(s.workload).Note(plan.Waiting, "%s has changed, and another restart follows when the rollout has finished", describe(s.data.changed)))
		return
	}
	held := plan.AboutName(full.source).Note(plan.Waiting, "the restart waits, since %s namespaces are rolling for the source", full.setting()).For(s.workload.Ref())
	d.with(held.As(plan.Held)).notes.waitsFor = full
}

// reportRollout tells of the pods that may still have old data.
func (d *decision) reportRollout(s situation, r rollout) {
	subject, pods := plan.About(s.workload), s.workload.Pods
	switch {
	case !r.exists():
		return
	case r.isUndone(pods):
		d.with(subject.Warning(plan.RestartUndone,
			"the rollout for new data was undone, so pods with the old data still run, and keyferry does not restart them again; run: %s",
			workloads.KindOf(s.workload.Ref().Kind).RestartCommand(s.workload.Ref())))
		return
	case len(r.oldTemplates) == 0, len(s.data.changed) > 0 && pods.Obstacle != "":
	case pods.Obstacle != "", pods.Partition != "" && pods.IsFinished():
		d.with(subject.Warning(plan.RestartBlocked, "pods with the old data still run, since %s", cmp.Or(pods.Obstacle, pods.Partition)))
	}
	const message = "the rollout has not finished, so pods with the old data may still run"
	note := subject.Note(plan.OldPodsLeft, message)
	if cause, isKnown := s.causeOf(r); isKnown {
		note = plan.AboutName(cause).Note(plan.OldPodsLeft, message).For(s.workload.Ref())
	}
	note.Outcome, note.Since = plan.Rolling, r.started.Truncate(time.Second)
	d.with(note)
}

// causeOf returns the farthest source that the rollout counts for. If it counts for none, that is known only of a workload that follows one object.
func (s situation) causeOf(r rollout) (cause object.Ref, isKnown bool) {
	for _, f := range s.followed {
		for _, from := range f.sources {
			if slices.Contains(r.slots, s.key.slotTag(from.Ref)) || len(r.slots) == 0 && len(s.followed) == 1 {
				cause, isKnown = from.Ref, true
			}
		}
	}
	return cause, isKnown
}

// nextNotes keeps what was noted of an object for as long as the pods lack its data.
func (s situation) nextNotes() notes {
	var next notes
	if len(s.data.changed) > 0 {
		next.changedAt, next.wasHealthy = cmp.Or(s.changedAt, s.now), s.wasHealthy || s.workload.Pods.IsHealthy()
	}
	for _, f := range s.followed {
		isPending := f.object == nil || slices.ContainsFunc(s.data.changed, func(changed followed) bool { return changed.ref == f.ref })
		noted := objectNotes{isImmutable: f.object != nil && f.object.IsImmutable() || isPending && s.objects[f.ref].isImmutable}
		for _, from := range f.sources {
			if from.Ref != f.object.Ref() && (from.isServed || isPending && from.wasServed) {
				noted.servedBy = append(noted.servedBy, from.Ref)
			}
		}
		if !noted.isImmutable && len(noted.servedBy) == 0 {
			continue
		}
		if next.objects == nil {
			next.objects = map[annotations.LocalRef]objectNotes{}
		}
		next.objects[f.ref] = noted
	}
	return next
}

func describe(objects []followed) string {
	names := make([]string, len(objects))
	for i, f := range objects {
		names[i] = string(f.ref.Kind) + " " + f.ref.Name
	}
	return strings.Join(names, ", ")
}
