package events

import (
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/metrics"
)

// topic is what one Warning Event is about.
type topic struct {
	subject plan.Subject
	reason  plan.Reason
}

// statement is a Warning in a form that is the same for many keys.
type statement struct {
	topic
	message string
	// isForKey says that the target is the key's own object, and is left out here.
	isForKey bool
	target   object.Ref
}

// cohort is the keys of one queue whose plans make the same statements. So 200 sources
// that all want one name in 2,000 namespaces take 2,200 entries, and not 400,000.
type cohort struct {
	id         cohortID
	statements []unique.Handle[statement]
	keys       sets.Set[plan.CompactKey]
}

type cohortID struct {
	queue string
	// statements is the sum of their hashes, so that their order does not matter.
	statements uint64
}

var statementSeed = maphash.MakeSeed()

// WarningTracker holds the Warnings of each key's latest plan. It groups them by
// object and reason, and has an Event for each group whose text has changed.
type WarningTracker struct {
	mu       sync.Mutex
	cohorts  map[cohortID]*cohort
	cohortOf map[plan.QueueKey]*cohort
	// madeBy has the cohorts that make each statement of each topic.
	madeBy map[topic]map[unique.Handle[statement]]sets.Set[*cohort]

	changed  sets.Set[*cohort]
	lastSent map[topic]string
	// repeatAt is when the Events for the failures that still last are next sent again.
	repeatAt time.Time
}

// NewWarningTracker returns an empty tracker, so every Warning is sent once more.
func NewWarningTracker() *WarningTracker {
	return &WarningTracker{
		cohorts:  map[cohortID]*cohort{},
		cohortOf: map[plan.QueueKey]*cohort{},
		madeBy:   map[topic]map[unique.Handle[statement]]sets.Set[*cohort]{},
		changed:  sets.New[*cohort](),
		lastSent: map[topic]string{},
		repeatAt: time.Now().Add(failureRepeat),
	}
}

// SetWarnings replaces the Warnings of a key with those among the findings.
func (w *WarningTracker) SetWarnings(key plan.QueueKey, findings []plan.Finding) {
	statements := statementsOf(key.Key.Key().Ref, findings)
	id := cohortID{queue: key.Queue}
	for _, s := range statements {
		id.statements += maphash.Comparable(statementSeed, s)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if previous := w.cohortOf[key]; previous != nil {
		if previous.id == id {
			return
		}
		w.leave(previous, key)
	}
	if len(statements) > 0 {
		c := w.cohortFor(id, statements)
		c.keys.Insert(key.Key)
		w.cohortOf[key] = c
		w.changed.Insert(c)
	}
}

func statementsOf(keyObject object.Ref, findings []plan.Finding) []statement {
	var statements []statement
	for _, finding := range findings {
		if !finding.IsWarning() {
			continue
		}
		s := statement{topic: topic{finding.Subject, finding.Reason}, message: finding.Message, isForKey: finding.Target == keyObject}
		if !s.isForKey {
			s.target = finding.Target
		}
		statements = append(statements, s)
	}
	return statements
}

func (w *WarningTracker) cohortFor(id cohortID, statements []statement) *cohort {
	if c := w.cohorts[id]; c != nil {
		return c
	}
	c := &cohort{id: id, keys: sets.New[plan.CompactKey]()}
	w.cohorts[id] = c
	for _, s := range statements {
		handle := unique.Make(s)
		c.statements = append(c.statements, handle)
		if w.madeBy[s.topic] == nil {
			w.madeBy[s.topic] = map[unique.Handle[statement]]sets.Set[*cohort]{}
		}
		if w.madeBy[s.topic][handle] == nil {
			w.madeBy[s.topic][handle] = sets.New[*cohort]()
		}
		w.madeBy[s.topic][handle].Insert(c)
	}
	return c
}

func (w *WarningTracker) leave(c *cohort, key plan.QueueKey) {
	delete(w.cohortOf, key)
	c.keys.Delete(key.Key)
	w.changed.Insert(c)
	if len(c.keys) > 0 {
		return
	}
	delete(w.cohorts, c.id)
	for _, handle := range c.statements {
		t := handle.Value().topic
		w.madeBy[t][handle].Delete(c)
		if len(w.madeBy[t][handle]) == 0 {
			delete(w.madeBy[t], handle)
		}
		if len(w.madeBy[t]) == 0 {
			delete(w.madeBy, t)
		}
	}
}

// takeChanges returns the Events for the topics whose text has changed, and the topics that have ended.
func (w *WarningTracker) takeChanges() (events []letter, ended []topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	topics := sets.New[topic]()
	for c := range w.changed {
		for _, handle := range c.statements {
			topics.Insert(handle.Value().topic)
		}
	}
	w.changed = sets.New[*cohort]()
	if time.Now().After(w.repeatAt) {
		w.repeatAt = time.Now().Add(failureRepeat)
		for t := range w.madeBy {
			if slices.Contains(FailureReasons, t.reason) {
				delete(w.lastSent, t)
				topics.Insert(t)
			}
		}
	}

	keysOf := map[*cohort]examples{}
	for t := range topics {
		if w.madeBy[t] == nil {
			delete(w.lastSent, t)
			ended = append(ended, t)
		} else if message := w.summaryOf(t, keysOf); message != w.lastSent[t] {
			w.lastSent[t] = message
			l := letter{Event: plan.Event{Subject: t.subject, Type: plan.WarningEvent, Reason: t.reason, Message: message}, count: 1}
			if slices.Contains(FailureReasons, t.reason) {
				l.failures = w.failuresOf(t)
			}
			events = append(events, l)
		}
	}
	return events, ended
}

// summaryOf fills keysOf as it goes, because many topics can share a cohort.
func (w *WarningTracker) summaryOf(t topic, keysOf map[*cohort]examples) string {
	byMessage := map[string]examples{}
	for handle, cohorts := range w.madeBy[t] {
		s := handle.Value()
		targets := byMessage[s.message]
		targets.add(s.target)
		if s.isForKey {
			for c := range cohorts {
				if keysOf[c].count == 0 {
					keysOf[c] = c.examples()
				}
				targets.merge(keysOf[c])
			}
		}
		byMessage[s.message] = targets
	}
	return summarize(byMessage)
}

func (c *cohort) examples() examples {
	var e examples
	for key := range c.keys {
		e.add(key.Key().Ref)
	}
	return e
}

// blocked returns the series of keyferry_blocked. A Warning that several queues have about the same target counts under the first.
func (w *WarningTracker) blocked() metrics.Gauges {
	w.mu.Lock()
	defer w.mu.Unlock()
	blocked := metrics.Gauges{}
	for t, statements := range w.madeBy {
		for handle, set := range statements {
			cohorts := slices.SortedFunc(maps.Keys(set), func(a, b *cohort) int { return strings.Compare(a.id.queue, b.id.queue) })
			if !handle.Value().isForKey {
				cohorts = cohorts[:1]
			}
			for _, c := range cohorts {
				blocked[metrics.Series{Gauge: metrics.Blocked, Object: t.subject.Ref, Queue: c.id.queue, Reason: string(t.reason)}] = 1
			}
		}
	}
	return blocked
}

// failuresOf lists the targets of a topic.
func (w *WarningTracker) failuresOf(t topic) Failures {
	failures := Failures{}
	for handle, cohorts := range w.madeBy[t] {
		s := handle.Value()
		failures.add(s.message, s.target)
		for c := range cohorts {
			for key := range c.keys {
				if s.isForKey {
					failures.add(s.message, key.Key().Ref)
				}
			}
		}
	}
	return failures
}
