package report

import (
	"sync"
	"time"

	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/object"
)

// A batch of deletions is reported once none has followed for batchPause, or once it has lasted for batchLimit.
const (
	batchPause = time.Second
	batchLimit = 30 * time.Second
)

// DeletionTracker counts the deletions that are pending, and reports those that were made in one Event per source and batch.
type DeletionTracker struct {
	mu      sync.Mutex
	pending map[QueueKey]int
	batches map[plan.Subject]*batch
}

type batch struct {
	steps       []plan.Step
	first, last time.Time
}

// NewDeletionTracker returns an empty tracker.
func NewDeletionTracker() *DeletionTracker {
	return &DeletionTracker{pending: map[QueueKey]int{}, batches: map[plan.Subject]*batch{}}
}

// SetPending replaces the count of a key.
func (d *DeletionTracker) SetPending(key QueueKey, count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if count == 0 {
		delete(d.pending, key)
		return
	}
	d.pending[key] = count
}

// PendingDeletions returns how many copies of each source wait for a delay or are held.
func (d *DeletionTracker) PendingDeletions() map[object.Ref]int {
	d.mu.Lock()
	defer d.mu.Unlock()
	bySource := map[object.Ref]int{}
	for key, count := range d.pending {
		bySource[key.Key.Key().Ref] += count
	}
	return bySource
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
