package status

import (
	"time"
	"unique"

	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/metrics"
)

// Builder keeps of each key's latest plan what the Status needs.
type Builder struct {
	namespace string
	all       bool

	listed map[plan.QueueKey][]Item
	// unlisted counts the targets that are in sync.
	unlisted map[plan.QueueKey]int
}

// NewBuilder returns a builder without plans. With a namespace it keeps what comes
// from or goes to it. Targets in sync are counted, and listed only with all.
func NewBuilder(namespace string, all bool) *Builder {
	return &Builder{namespace: namespace, all: all, listed: map[plan.QueueKey][]Item{}, unlisted: map[plan.QueueKey]int{}}
}

// Planned replaces what is reported for a key.
func (b *Builder) Planned(key plan.QueueKey, p plan.Plan) {
	delete(b.listed, key)
	delete(b.unlisted, key)
	items := ItemsOf(key.Queue, p)
	if b.all {
		items = append(items, datesOf(key.Queue, p)...)
	}
	for _, item := range items {
		switch {
		case b.namespace != "" && !item.touches(b.namespace):
		case item.Outcome == InSync && !b.all:
			b.unlisted[key]++
		default:
			item.Message = unique.Make(item.Message).Value()
			b.listed[key] = append(b.listed[key], item)
		}
	}
}

// Report returns the report, and leaves the builder empty.
func (b *Builder) Report() *Report {
	inSync := 0
	for _, count := range b.unlisted {
		inSync += count
	}
	clear(b.unlisted)
	var items []Item
	for key, listed := range b.listed {
		items = append(items, listed...)
		delete(b.listed, key)
	}
	status := NewReport(items, b.all)
	status.Totals[InSync] += inSync
	return status
}

// datesOf returns the times behind the metrics about certificates, which as a rule name no object.
func datesOf(queue string, p plan.Plan) []Item {
	var items []Item
	for source, expiry := range p.Gauges.Times(metrics.Expiry) {
		message := "its first certificate expires at " + expiry.UTC().Format(time.RFC3339)
		if renewal, isRenewed := p.Gauges.Times(metrics.Renewal)[source]; isRenewed {
			message += ", and is due for renewal at " + renewal.UTC().Format(time.RFC3339)
		}
		if time.Now().Before(expiry) {
			items = append(items, Item{Queue: queue, Outcome: plan.Note, Object: source, Reason: plan.Expires, Message: message})
		}
	}
	return items
}

// ItemsOf returns an item for each step in order, and then one for each finding and each source that has expired.
func ItemsOf(queue string, p plan.Plan) []Item {
	var items []Item
	for _, step := range p.Steps {
		item := Item{Queue: queue, Outcome: plan.Outcome(step.Action), Object: step.Source, Target: step.Target, Reason: step.Why.Reason, Message: step.Why.Message}
		if step.Action != plan.InSync && !step.Immediate {
			item.DelaySeconds = p.Delay.Duration.Seconds()
		}
		items = append(items, item)
	}
	for _, finding := range p.Findings {
		items = append(items, Item{
			Queue: queue, Outcome: finding.Outcome, Object: finding.Subject.Ref, Target: finding.Target, Reason: finding.Reason, Message: finding.Message,
			Since: finding.Since.UTC(), Annotation: finding.Annotation, SuggestsPrune: finding.SuggestsPrune,
		})
	}
	for source, expiry := range p.Gauges.Times(metrics.Expiry) {
		if time.Now().After(expiry) {
			message := "a certificate in it expired at " + expiry.UTC().Format(time.RFC3339) + ", and is still passed on; renew it, or take it out"
			items = append(items, Item{Queue: queue, Outcome: plan.Note, Object: source, Reason: plan.Expired, Message: message})
		}
	}
	return items
}
