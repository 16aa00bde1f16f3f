package events

import (
	"sync"
	"time"

	"github.com/keyferry/keyferry/internal/plan"
)

// A batch of deletions is reported once none has followed for batchPause, or once it has lasted for batchLimit.
const (
	batchPause = time.Second
	batchLimit = 30 * time.Second
)

// DeletionTracker reports the deletions that were made in one Event per source and batch.
type DeletionTracker struct {
	mu      sync.Mutex
	batches map[plan.Subject]*batch
}

type batch struct {
	steps       []plan.Step
	first, last time.Time
}

// NewDeletionTracker returns an empty tracker.
func NewDeletionTracker() *DeletionTracker {
	return &DeletionTracker{batches: map[plan.Subject]*batch{}}
}

// Deleted adds a step that was carried out to the batch of its source.
func (d *DeletionTracker) Deleted(source plan.Subject, step plan.Step) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.batches[source] == nil {
		d.batches[source] = &batch{first: time.Now()}
	}
	b := d.batches[source]
	// Write is left out, because it keeps the deleted object in memory.
	b.steps = append(b.steps, plan.Step{Target: step.Target, Why: step.Why})
	b.last = time.Now()
}

func (d *DeletionTracker) takeFinishedBatches() map[plan.Subject]*batch {
	d.mu.Lock()
	defer d.mu.Unlock()
	finished := map[plan.Subject]*batch{}
	for source, b := range d.batches {
		if time.Since(b.last) >= batchPause || time.Since(b.first) >= batchLimit {
			finished[source] = b
			delete(d.batches, source)
		}
	}
	return finished
}

// CopiesDeleted returns the Event that gives the number of the deletions, and their reasons.
func CopiesDeleted(source plan.Subject, steps []plan.Step) plan.Event {
	reasons := make([]plan.Finding, len(steps))
	for i, step := range steps {
		reasons[i] = plan.Finding{Target: step.Target, Message: step.Why.Message}
	}
	return source.Event(plan.NormalEvent, plan.CopiesDeleted, "Deleted %s. %s", plan.Copies(len(steps)), Summarize(reasons))
}
