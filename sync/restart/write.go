package restart

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
)

// workloadPatch has a Spec only for a restart.
type workloadPatch struct {
	writer.PatchMetadata
	Spec map[string]any `json:"spec,omitempty"`
}

func patchOf(marks annotations.WorkloadMarks) *workloadPatch {
	patch := &workloadPatch{}
	patch.Metadata.Annotations = map[string]*string{}
	for key, value := range marks.Annotations() {
		patch.Metadata.Annotations[key] = writer.NullIfEmpty(value)
	}
	return patch
}

func (r *restarter) markStep(w *workloads.Workload, source object.Ref, d *decision) plan.Step {
	return plan.Step{
		Action: plan.Update, Source: source, Target: w.Ref(), Why: d.why, Immediate: true,
		Write: func(ctx context.Context) error { return r.patch(ctx, metrics.Patch, w, patchOf(*d.marks)) },
	}
}

// restartStep is listed under the farthest source, so that the restarts for one source make one line.
func (r *restarter) restartStep(s situation, d *decision) plan.Step {
	message := "Restarted, because this has changed: " + describe(s.data.changed)
	return plan.Step{
		Action: plan.Restart, Source: s.sources[len(s.sources)-1].Ref, Target: s.workload.Ref(),
		Why:    plan.Because(plan.DataChanged, "the data that its pods use has changed"),
		Events: []plan.Event{plan.About(s.workload).Event(plan.NormalEvent, plan.Restarted, "%s", message)},
		Write:  func(ctx context.Context) error { return r.restart(ctx, s, *d.restart) },
	}
}

// restart starts the rollout, records the data and takes the slots in one write, so that a crash loses or repeats none of them.
func (r *restarter) restart(ctx context.Context, s situation, next restart) error {
	w, now := s.workload, time.Now()
	next.rollout.started = now
	mark := s.key.signedRollout(w, now, next.rollout.items())
	if !r.takeSlots(s, next.request, mark) {
		return fmt.Errorf("%w: another namespace has taken the last slot", object.ErrOutdated)
	}
	patch := patchOf(annotations.WorkloadMarks{UsedData: s.data.afterRestart, Rollout: mark})
	patch.Spec = workloads.KindOf(w.Ref().Kind).RestartSpec(w.Pods, now)
	err := r.patch(ctx, metrics.Restart, w, patch)
	// After any other error, the patch may have arrived.
	if errors.Is(err, object.ErrRefused) || errors.Is(err, object.ErrOutdated) {
		r.setStarting(w, annotations.Rollout{})
	}
	return err
}

// takeSlots asks again, since other workers may have taken slots since the plan was made.
func (r *restarter) takeSlots(s situation, due request, mark annotations.Rollout) bool {
	r.starting.Lock()
	defer r.starting.Unlock()
	if len(due.pools) > 0 && admit(due, r.occupancyOf(s.key, s.sources, time.Now())) != nil {
		return false
	}
	r.setStarting(s.workload, mark)
	return true
}

// setStarting does nothing for an older version, whose patch can only fail.
func (r *restarter) setStarting(w *workloads.Workload, mark annotations.Rollout) {
	r.store.update(w.Ref(), func(known *record) {
		if known.workload == w {
			known.starting = mark
		}
	})
}

func (r *restarter) patch(ctx context.Context, verb metrics.Verb, w *workloads.Workload, patch *workloadPatch) error {
	return writer.PatchTyped(ctx, r.writer, verb, r.clientOf(w), &w.Identity, patch)
}

func (r *restarter) clientOf(w *workloads.Workload) workloads.Client {
	return workloads.KindOf(w.Ref().Kind).Client(r.factory, w.Namespace)
}
