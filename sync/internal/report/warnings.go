// Package report turns plans into what people read: Warning Events, the metrics
// of standing state, and the status report.
package report

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/metrics"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

const (
	// gatherPeriod lets the findings of one fan-out arrive before they are told.
	gatherPeriod = 500 * time.Millisecond
	// eventsPerPeriod stays under what the recorder can send; it drops the excess.
	eventsPerPeriod = 50
)

// Origin is the key whose plan made a finding.
type Origin struct {
	Queue string
	Key   plan.Key
}

// topic is what one Event is about.
type topic struct {
	subject plan.Subject
	reason  plan.Reason
}

// Board holds the standing Warnings and expiries. It gathers Warnings per
// object and reason, and sends an Event when what they say has changed.
type Board struct {
	recorder record.EventRecorder

	mu       sync.Mutex
	topics   map[Origin][]topic
	warnings map[topic]map[Origin][]plan.Finding
	changed  map[topic]bool
	told     map[topic]string
	expiries map[Origin]map[object.Ref]time.Time
}

// NewBoard returns an empty board, so every Warning goes out once more.
func NewBoard(recorder record.EventRecorder) *Board {
	return &Board{
		recorder: recorder,
		topics:   map[Origin][]topic{},
		warnings: map[topic]map[Origin][]plan.Finding{},
		changed:  map[topic]bool{},
		told:     map[topic]string{},
		expiries: map[Origin]map[object.Ref]time.Time{},
	}
}

// Post replaces all that the origin has posted before.
func (b *Board) Post(origin Origin, p plan.Plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.topics[origin] {
		delete(b.warnings[t], origin)
		b.changed[t] = true
	}
	delete(b.topics, origin)
	for _, finding := range p.Findings {
		if finding.Note {
			continue
		}
		t := topic{finding.Subject, finding.Reason}
		if b.warnings[t] == nil {
			b.warnings[t] = map[Origin][]plan.Finding{}
		}
		b.warnings[t][origin] = append(b.warnings[t][origin], finding)
		b.topics[origin], b.changed[t] = append(b.topics[origin], t), true
	}
	if delete(b.expiries, origin); len(p.Expiries) > 0 {
		b.expiries[origin] = p.Expiries
	}
}

// Run sends the Events until ctx ends.
func (b *Board) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for t, message := range b.news() {
			klog.FromContext(ctx).Info("Warning", "object", t.subject.String(), "reason", t.reason, "message", message)
			// The gateway is no object in the cluster.
			if t.subject.Kind != object.KongGateway {
				b.recorder.Event(Reference(t.subject), corev1.EventTypeWarning, string(t.reason), message)
			}
		}
	}, gatherPeriod)
}

func (b *Board) news() map[topic]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	news := map[topic]string{}
	for t := range b.changed {
		if len(news) == eventsPerPeriod {
			break
		}
		delete(b.changed, t)
		if len(b.warnings[t]) == 0 {
			delete(b.warnings, t)
			delete(b.told, t)
			continue
		}
		if message := summarize(slices.Concat(slices.Collect(maps.Values(b.warnings[t]))...)); message != b.told[t] {
			news[t], b.told[t] = message, message
		}
	}
	return news
}

// Blocked implements metrics.Standing.
func (b *Board) Blocked() map[metrics.Blocked]bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	blocked := map[metrics.Blocked]bool{}
	for origin, topics := range b.topics {
		for _, t := range topics {
			blocked[metrics.Blocked{Queue: origin.Queue, Reason: string(t.reason), Namespace: t.subject.Namespace, Name: t.subject.Name}] = true
		}
	}
	return blocked
}

// Expiries implements metrics.Standing.
func (b *Board) Expiries() map[object.Ref]time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := map[object.Ref]time.Time{}
	for _, expiries := range b.expiries {
		maps.Copy(all, expiries)
	}
	return all
}

// Reference addresses an Event.
func Reference(subject plan.Subject) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: subject.Kind.APIVersion(),
		Kind:       string(subject.Kind),
		Namespace:  subject.Namespace,
		Name:       subject.Name,
		UID:        subject.UID,
	}
}
