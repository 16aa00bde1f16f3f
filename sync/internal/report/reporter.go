package report

import (
	"context"
	"sync"

	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/sync/internal/plan"
)

// Reporter is told of every plan and every write, and reports them for all queues. It is a metrics.Standing.
type Reporter struct {
	*WarningTracker
	*ExpiryTracker
	*DeletionTracker
	sender EventSender
}

// NewReporter returns a reporter that knows of no plan yet.
func NewReporter(recorder record.EventRecorder) *Reporter {
	return &Reporter{
		WarningTracker:  NewWarningTracker(),
		ExpiryTracker:   NewExpiryTracker(),
		DeletionTracker: NewDeletionTracker(),
		sender:          EventSender{Recorder: recorder},
	}
}

// Run sends the Events that are gathered over time, until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { r.WarningTracker.Run(ctx, r.sender) })
	running.Go(func() { r.DeletionTracker.Run(ctx, r.sender) })
	running.Wait()
}

// Planned replaces what is reported for a key.
func (r *Reporter) Planned(key QueueKey, p plan.Plan) {
	r.WarningTracker.Set(key, p.Findings)
	r.ExpiryTracker.Set(key, p.Expiries)
	r.SetPending(key, p.PendingDeletions)
}

// Wrote logs a step that was carried out, and sends its Events.
func (r *Reporter) Wrote(ctx context.Context, subject plan.Subject, step plan.Step) {
	klog.FromContext(ctx).Info("Wrote", "action", step.Action, "target", step.Target.String(), "source", step.Source.String(),
		"reason", step.Why.Reason, "message", step.Why.Message)
	if step.Action == plan.Delete {
		r.Deleted(subject, step)
	}
	for _, event := range step.Events {
		r.sender.Send(ctx, event)
	}
}
