package restart

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/engine/writer"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/kinds/workload"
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

func patchOf(marks dialect.WorkloadMarks) *workloadPatch {
	patch := &workloadPatch{}
	patch.Metadata.Annotations = map[string]*string{}
	for key, value := range marks.Annotations() {
		patch.Metadata.Annotations[key] = writer.NullIfEmpty(value)
	}
	return patch
}

func (r *restarter) markStep(w *workload.Workload, sources []object.Ref, d decision) plan.Step {
	return plan.Step{
		Action: plan.Update, Source: append(sources, w.Ref())[0], Target: w.Ref(), Why: d.why, Immediate: true,
		Write: func(ctx context.Context) error { return r.patch(ctx, metrics.Patch, w, patchOf(*d.marks)) },
	}
}

// restart starts the rollout, records the data and takes the places in one write, so that a crash loses or repeats none of them.
func (r *restarter) restart(ctx context.Context, s situation, current dialect.UsedData, needed []place) error {
	w, now := s.workload, time.Now()
	tags := tagsToHold(s, needed)
	if !r.reserve(s.key, w, needed, tags) {
		return fmt.Errorf("%w: another namespace has taken the last place", plan.ErrOutdated)
	}
	patch := patchOf(dialect.WorkloadMarks{UsedData: current, Rollout: s.key.signedRollout(w, now, tags)})
	patch.Spec.Template.Metadata.Annotations = map[string]string{dialect.RestartedAtMark: now.UTC().Format(time.RFC3339Nano)}
	err := r.patch(ctx, restartVerb, w, patch)
	// After any other error, the patch may have arrived.
	if errors.Is(err, plan.ErrRefused) || errors.Is(err, plan.ErrOutdated) {
		r.places.release(w.Ref())
	}
	return err
}

func (r *restarter) patch(ctx context.Context, verb metrics.Verb, w *workload.Workload, patch *workloadPatch) error {
	switch apps := r.writer.Client.AppsV1(); w.Ref().Kind {
	case object.Deployment:
		return writer.PatchTyped(ctx, r.writer, verb, apps.Deployments(w.Namespace), w, patch)
	case object.StatefulSet:
		return writer.PatchTyped(ctx, r.writer, verb, apps.StatefulSets(w.Namespace), w, patch)
	default:
		return writer.PatchTyped(ctx, r.writer, verb, apps.DaemonSets(w.Namespace), w, patch)
	}
}
