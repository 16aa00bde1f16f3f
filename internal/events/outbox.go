package events

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/workqueue"
)

const (
	senders         = 4
	eventsPerSecond = 100
	sendTimeout     = 10 * time.Second
	// maxTries takes about an hour, after which the API server would have dropped the Event anyway.
	maxTries = 70
)

// outbox sends all of the daemon's Events. client-go's recorder drops what does not fit its
// queue, and serves that in order. Here the namespaces take turns, and a failure is retried.
type outbox struct {
	client kubernetes.Interface
	queue  *workqueue.Queue[eventID, sender]
	rate   flowcontrol.RateLimiter

	mu      sync.Mutex
	waiting map[eventID]*waitingEvent
}

// eventID is the same for the Events that are sent as one.
type eventID struct {
	topic
	// serial tells apart the Events that must each be sent by itself.
	serial int64
}

// waitingEvent is never changed once it is in the outbox.
type waitingEvent struct {
	letter
	// messages has the first few different ones of a routine Event, and more counts the rest.
	messages []string
	more     int
}

// sender is the namespace that an Event goes to.
type sender string

// routine is the one sender of the Events for ordinary writes. So a rotation of 10,000 pull targets takes one turn among the Warnings, and not 10,000.
const routine sender = "/routine"

func (s sender) Tenant() string {
	return string(s)
}

var lastSerial atomic.Int64

func newOutbox(client kubernetes.Interface) *outbox {
	return &outbox{
		client:  client,
		queue:   workqueue.New[eventID, sender]("", nil),
		rate:    flowcontrol.NewTokenBucketRateLimiter(eventsPerSecond, eventsPerSecond),
		waiting: map[eventID]*waitingEvent{},
	}
}

// add is for an Event about something that happened once, and that must be told in full.
func (o *outbox) add(ctx context.Context, event plan.Event) {
	o.put(ctx, eventID{topic{event.Subject, event.Reason}, lastSerial.Add(1)}, letter{Event: event, count: 1})
}

// replace is for an Event about a state, and drops any earlier one that still waits.
func (o *outbox) replace(ctx context.Context, l letter) {
	o.put(ctx, eventID{topic: topic{l.Subject, l.Reason}}, l)
}

func (o *outbox) put(ctx context.Context, id eventID, l letter) {
	if l.Type == plan.WarningEvent {
		klog.FromContext(ctx).Info("Warning", "object", l.Subject.String(), "reason", l.Reason, "message", l.Message)
	}
	if !l.Subject.CanHaveEvents() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting[id] = &waitingEvent{letter: l}
	o.queue.Add(id, sender(l.Subject.Namespace))
}

// merge is for the Event of an ordinary write. It joins the one that still waits for the same object and reason.
func (o *outbox) merge(event plan.Event) {
	if !event.Subject.CanHaveEvents() {
		return
	}
	id, merged := eventID{topic: topic{event.Subject, event.Reason}}, waitingEvent{letter: letter{Event: event}}
	o.mu.Lock()
	defer o.mu.Unlock()
	if earlier := o.waiting[id]; earlier != nil {
		merged = *earlier
	}
	merged.count++
	switch {
	case slices.Contains(merged.messages, event.Message):
	case len(merged.messages) < shown:
		merged.messages = append(slices.Clone(merged.messages), event.Message)
	default:
		merged.more++
	}
	merged.Message = match.AndMore(merged.messages, " | ", merged.more)
	o.waiting[id] = &merged
	o.queue.Add(id, routine)
}

// withdraw drops the Event about a state that has ended.
func (o *outbox) withdraw(t topic) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.waiting, eventID{topic: t})
}

func (o *outbox) run(ctx context.Context) {
	o.queue.Run(ctx, senders, o.handle)
}

func (o *outbox) handle(ctx context.Context, id eventID) error {
	if !o.has(id) {
		return nil
	}
	// The wait comes first, so that what happens meanwhile still joins this Event.
	if err := o.rate.Wait(ctx); err != nil {
		return err
	}
	var unsent *waitingEvent
	event := o.take(id)
	defer func() { o.settle(id, unsent) }()
	if event == nil {
		return nil
	}
	sending, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	switch err := event.create(sending, o.client); {
	case err == nil, isNamespaceGone(err):
	case isTemporary(err) && o.queue.Failures(id) < maxTries:
		unsent = event
		return err
	default:
		klog.FromContext(ctx).Error(writer.Classify(err), "Cannot send an Event", "object", event.Subject.String(), "reason", event.Reason)
	}
	return nil
}

func (o *outbox) has(id eventID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.waiting[id] != nil
}

// take empties the entry, and leaves it there until settle, which can so tell whether the Event was withdrawn or replaced while it was sent.
func (o *outbox) take(id eventID) *waitingEvent {
	o.mu.Lock()
	defer o.mu.Unlock()
	event := o.waiting[id]
	o.waiting[id] = nil
	return event
}

// settle ends what take began. unsent is nil unless the Event is to be tried again.
func (o *outbox) settle(id eventID, unsent *waitingEvent) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch later, isThere := o.waiting[id]; {
	case !isThere || later != nil:
	case unsent != nil:
		o.waiting[id] = unsent
	default:
		delete(o.waiting, id)
	}
}

func isTemporary(err error) bool {
	return !errors.Is(writer.Classify(err), object.ErrRefused)
}
