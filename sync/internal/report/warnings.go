// Package report turns plans into what people read: Events, the metrics of
// lasting states, and the status report.
package report

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keyferry/keyferry/metrics"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

const (
	// sendPeriod lets the findings of many targets arrive before one Event reports them.
	sendPeriod = 500 * time.Millisecond
	// eventsPerPeriod stays under what the recorder can send, because it drops the excess.
	eventsPerPeriod = 50
)

// QueueKey is a key in one of the queues.
type QueueKey struct {
	Queue string
	Key   plan.Key
}

// topic is what one Event is about.
type topic struct {
	subject plan.Subject
	reason  plan.Reason
}

// WarningTracker holds the Warnings of each key's latest plan. It groups them by
// object and reason, and sends an Event when the text of a group has changed.
type WarningTracker struct {
	mu       sync.Mutex
	topics   map[QueueKey][]topic
	warnings map[topic]map[QueueKey][]plan.Finding
	changed  map[topic]bool
	lastSent map[topic]string
}

// NewWarningTracker returns an empty tracker, so every Warning is sent once more.
func NewWarningTracker() *WarningTracker {
	return &WarningTracker{
		topics:   map[QueueKey][]topic{},
		warnings: map[topic]map[QueueKey][]plan.Finding{},
		changed:  map[topic]bool{},
		lastSent: map[topic]string{},
	}
}

// Set replaces the Warnings of a key with those among the findings.
func (w *WarningTracker) Set(key QueueKey, findings []plan.Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.topics[key] {
		delete(w.warnings[t], key)
		w.changed[t] = true
	}
	delete(w.topics, key)
	for _, finding := range findings {
		if finding.Note {
			continue
		}
		t := topic{finding.Subject, finding.Reason}
		if w.warnings[t] == nil {
			w.warnings[t] = map[QueueKey][]plan.Finding{}
		}
		w.warnings[t][key] = append(w.warnings[t][key], finding)
		w.topics[key] = append(w.topics[key], t)
		w.changed[t] = true
	}
}

// Run sends the Events until ctx ends.
func (w *WarningTracker) Run(ctx context.Context, sender EventSender) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, event := range w.takePendingEvents() {
			sender.Send(ctx, event)
		}
	}, sendPeriod)
}

func (w *WarningTracker) takePendingEvents() []plan.Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	var events []plan.Event
	for t := range w.changed {
		if len(events) == eventsPerPeriod {
			break
		}
		delete(w.changed, t)
		if len(w.warnings[t]) == 0 {
			delete(w.warnings, t)
			delete(w.lastSent, t)
			continue
		}
		message := Summarize(slices.Concat(slices.Collect(maps.Values(w.warnings[t]))...))
		if message != w.lastSent[t] {
			w.lastSent[t] = message
			events = append(events, plan.Event{Subject: t.subject, Type: plan.WarningEvent, Reason: t.reason, Message: message})
		}
	}
	return events
}

// Blocked returns the series of keyferry_blocked.
func (w *WarningTracker) Blocked() map[metrics.Blocked]bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	blocked := map[metrics.Blocked]bool{}
	for key, topics := range w.topics {
		for _, t := range topics {
			blocked[metrics.Blocked{Queue: key.Queue, Reason: string(t.reason), Namespace: t.subject.Namespace, Name: t.subject.Name}] = true
		}
	}
	return blocked
}
