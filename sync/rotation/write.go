package rotation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/metrics"
)

// planOf turns a decision into the one write of the history that it takes, if any.
func (s *stager) planOf(source *informers.Object, stage *sources.Stage, d decision) plan.Plan {
	ref := annotations.HistoryRef(source.Ref())
	p := plan.Plan{EventSubject: plan.About(source), Findings: d.findings, Recheck: d.recheck, TargetVersion: new("")}
	p.Gauges.AddCount(metrics.WaitingCopies, source.Ref(), d.waiting)
	p.Gauges.AddTime(metrics.LastRotation, source.Ref(), d.rotated)
	p.Gauges.AddTime(metrics.NextRotation, source.Ref(), d.due)
	if stage.Secret != nil {
		p.TargetVersion = &stage.Secret.ResourceVersion
	}
	step := plan.Step{Action: plan.Update, Source: source.Ref(), Target: ref, Why: d.why}
	switch {
	case d.next.IsEmpty() && stage.History == nil:
		return p
	case stage.Obstacle != nil:
		p.Findings = append(p.Findings, unwritable(source, fmt.Errorf("%w; delete %s", stage.Obstacle, ref)))
		// The other Secret is nothing that keyferry watches for this source.
		p.Recheck = surveyPeriod
		return p
	case d.next.IsEmpty():
		step.Why = plan.Because(plan.HistoryUnneeded, "the source has had no waves and no generated values for a day, and no target with overlap needs its roots")
		step.Action, step.Write = plan.Delete, func(ctx context.Context) error { return s.writer.Delete(ctx, stage.Secret) }
		p.Steps = []plan.Step{step}
		return p
	case reflect.DeepEqual(&d.next, stage.History):
		return p
	case stage.Secret == nil:
		step.Action = plan.Create
	}

	d.next.Source = source.UID
	encoded, err := d.next.Encode(source.Ref())
	// Without waves, only rollback and verify miss the stable value.
	if err != nil && !source.Rules.HasWaves() {
		d.next.Stable = nil
		encoded, err = d.next.Encode(source.Ref())
	}
	if err == nil && stage.History != nil && maps.Equal(encoded.Data, stage.Secret.Data) {
		return p
	}
	if err != nil {
		sources.NoteRefusal(source, ref)
		p.Findings = append(p.Findings, unwritable(source, fmt.Errorf("it %w; split the source", err)))
		return p
	}
	meta := metav1.ObjectMeta{}
	if stage.Secret != nil {
		meta = stage.Secret.Meta()
		// Other tools' labels and annotations stay.
		encoded.Labels, encoded.Annotations = labels.Merge(meta.Labels, encoded.Labels), labels.Merge(meta.Annotations, encoded.Annotations)
	}
	owner := source.AsOwner()
	owner.Controller = new(true)
	meta.OwnerReferences = []metav1.OwnerReference{owner}
	step.Content, step.Write = &encoded, func(ctx context.Context) error {
		err := s.writer.Put(ctx, ref, meta, encoded, false)
		if err != nil && !errors.Is(err, object.ErrOutdated) {
			sources.NoteRefusal(source, ref)
			return fmt.Errorf("the history is not written, so no further wave opens and no value is generated: %w", err)
		}
		return err
	}
	p.Steps = []plan.Step{step}
	return p
}

func unwritable(source *informers.Object, cause error) plan.Finding {
	if !source.Rules.HasWaves() {
		return plan.About(source).Warning(plan.HistoryUnusable, "no value is generated and no root is recorded, since the history cannot be written: %v", cause)
	}
	return plan.About(source).Warning(plan.RolloutHeld, "no wave after the first opens and no value is generated, since the history cannot be written: %v, or %s", cause, sendEverywhere)
}
