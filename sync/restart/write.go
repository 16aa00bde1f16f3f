package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	Spec struct {
		Template struct {
			Metadata struct {
				Annotations map[string]string `json:"annotations"`
			} `json:"metadata"`
		} `json:"template"`
	} `json:"spec,omitzero"`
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
	if immutable := slices.DeleteFunc(slices.Clone(s.data.changed), func(f followed) bool { return !d.notes.objects[f.ref].isImmutable }); len(immutable) > 0 {
		message += fmt.Sprintf(". %s is or was immutable, and a node serves its old data for as long as any pod there names it, so new pods may get the old data; "+
			"stop all the pods that use it at once, or give it a new name", describe(immutable))
	}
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
	patch.Spec.Template.Metadata.Annotations = map[string]string{annotations.RestartedAtMark: now.UTC().Format(time.RFC3339Nano)}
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
	if len(due.pools) > 0 && admit(due, r.occupancyOf(s.key, s.sources, time.Now()), r.MaxRestarts) != nil {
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
	switch apps := r.writer.Client.AppsV1(); w.Ref().Kind {
	case object.Deployment:
		return writer.PatchTyped(ctx, r.writer, verb, apps.Deployments(w.Namespace), w, patch)
	case object.StatefulSet:
		return writer.PatchTyped(ctx, r.writer, verb, apps.StatefulSets(w.Namespace), w, patch)
	default:
		return writer.PatchTyped(ctx, r.writer, verb, apps.DaemonSets(w.Namespace), w, patch)
	}
}
