// Package events turns the plans and writes of the daemon into Events, log lines and the metrics of lasting states.
package events

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/metrics"
)

// sendPeriod lets the findings of many targets arrive before one Event reports them.
const sendPeriod = 500 * time.Millisecond

// Reporter is told of every plan and every write, and reports them for all queues.
type Reporter struct {
	*WarningTracker
	*ExpiryTracker
	*DeletionTracker
	PendingDeletions, WaitingCopies            Counts
	Renewals, Rotations, RotationsDue, Reports *ExpiryTracker

	recorder Recorder
	outbox   *outbox
}

// NewReporter returns a reporter that knows of no plan yet. It must be Run.
func NewReporter(recorder Recorder) *Reporter {
	return &Reporter{
		WarningTracker: NewWarningTracker(),
		ExpiryTracker:  NewExpiryTracker(), Renewals: NewExpiryTracker(), Rotations: NewExpiryTracker(), RotationsDue: NewExpiryTracker(), Reports: NewExpiryTracker(),
		DeletionTracker: NewDeletionTracker(),
		recorder:        recorder,
		outbox:          newOutbox(recorder.client),
	}
}

// Gauges returns what reads each metric of lasting states.
func (r *Reporter) Gauges() map[*metrics.ObjectGauge]func() []metrics.Sample {
	count := func(n int) float64 { return float64(n) }
	seconds := func(t time.Time) float64 { return float64(t.Unix()) }
	return map[*metrics.ObjectGauge]func() []metrics.Sample{
		metrics.Blocked:          r.Blocked,
		metrics.PendingDeletions: samplesOf(r.PendingDeletions.ByObject, count),
		metrics.WaitingCopies:    samplesOf(r.WaitingCopies.ByObject, count),
		metrics.Expiry:           samplesOf(r.Expiries, seconds),
		metrics.Renewal:          samplesOf(r.Renewals.Expiries, seconds),
		metrics.Report:           samplesOf(r.Reports.Expiries, seconds),
		metrics.LastRotation:     samplesOf(r.Rotations.Expiries, seconds),
		metrics.NextRotation:     samplesOf(r.RotationsDue.Expiries, seconds),
	}
}

func samplesOf[T any](byObject func() map[object.Ref]T, valueOf func(T) float64) func() []metrics.Sample {
	return func() []metrics.Sample {
		var samples []metrics.Sample
		for ref, value := range byObject() {
			samples = append(samples, metrics.Sample{Object: ref, Value: valueOf(value)})
		}
		return samples
	}
}

// Run sends the Events that are gathered over time, until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { r.outbox.run(ctx) })
	wait.UntilWithContext(ctx, r.fillOutbox, sendPeriod)
	running.Wait()
}

func (r *Reporter) fillOutbox(ctx context.Context) {
	warnings, ended := r.takeChanges()
	for _, warning := range warnings {
		r.outbox.replace(ctx, warning)
	}
	for _, t := range ended {
		r.outbox.withdraw(t)
	}
	for source, b := range r.takeFinishedBatches() {
		r.outbox.add(ctx, CopiesDeleted(source, b.steps))
	}
}

// Planned replaces what is reported for a key.
func (r *Reporter) Planned(key plan.QueueKey, p plan.Plan) {
	r.SetWarnings(key, p.Findings)
	r.SetExpiries(key, p.Expiries)
	r.Renewals.SetExpiries(key, p.Renewals)
	r.Reports.SetExpiries(key, p.Reports)
	r.Rotations.SetExpiries(key, p.Rotations)
	r.RotationsDue.SetExpiries(key, p.RotationsDue)
	r.PendingDeletions.Set(key, p.PendingDeletions)
	r.WaitingCopies.Set(key, p.WaitingCopies)
}

// Wrote logs a step that was carried out, and sends its Events.
func (r *Reporter) Wrote(ctx context.Context, subject plan.Subject, step plan.Step) {
	logger := klog.FromContext(ctx)
	if step.IsRoutine {
		logger = logger.V(2)
	}
	logger.Info("Wrote", "action", string(step.Action), "target", step.Target.String(), "source", step.Source.String(),
		"reason", string(step.Why.Reason), "message", step.Why.Message)
	if step.Action == plan.Delete {
		r.Deleted(subject, step)
	}
	for _, event := range step.Events {
		if event.Type == plan.WarningEvent {
			r.outbox.add(ctx, event)
		} else {
			r.recorder.record(event)
		}
	}
}
