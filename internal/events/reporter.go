// Package events turns the plans and writes of the daemon into Events, log lines and the metrics of lasting states.
package events

import (
	"context"
	"sync"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/metrics"
)

// sendPeriod lets the findings of many targets arrive before one Event reports them.
const sendPeriod = 500 * time.Millisecond

// Reporter is told of every plan and every write, and reports them for all queues.
type Reporter struct {
	*WarningTracker
	deletions *DeletionTracker
	gauges    gaugeStore
	outbox    *outbox
}

// NewReporter returns a reporter that knows of no plan yet. It must be Run.
func NewReporter(client kubernetes.Interface) *Reporter {
	return &Reporter{
		WarningTracker: NewWarningTracker(),
		deletions:      NewDeletionTracker(),
		gauges:         gaugeStore{byKey: map[plan.QueueKey][]unique.Handle[reading]{}},
		outbox:         newOutbox(client),
	}
}

// Planned replaces what is reported for a key.
func (r *Reporter) Planned(key plan.QueueKey, p plan.Plan) {
	r.SetWarnings(key, p.Findings)
	r.gauges.set(key, p.Gauges)
}

// Gauges returns the metrics of all lasting states.
func (r *Reporter) Gauges() metrics.Gauges {
	all := r.blocked()
	r.gauges.addTo(&all)
	return all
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
	for source, b := range r.deletions.takeFinishedBatches() {
		r.outbox.add(ctx, CopiesDeleted(source, b.steps))
	}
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
		r.deletions.Deleted(subject, step)
	}
	for _, event := range step.Events {
		if event.Type == plan.WarningEvent {
			r.outbox.add(ctx, event)
		} else {
			r.outbox.merge(event)
		}
	}
}
