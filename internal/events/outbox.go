package events

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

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

// outbox sends the Events that must not be lost. client-go's recorder drops what does not fit its
// queue, and serves that in order. Here the namespaces take turns, and a failure is retried.
type outbox struct {
	client kubernetes.Interface
	queue  *workqueue.Queue[eventID, sender]
	rate   flowcontrol.RateLimiter

	mu      sync.Mutex
	waiting map[eventID]*plan.Event
}

// eventID is the same for Warnings on one topic, of which only the latest is sent.
type eventID struct {
	topic
	// serial tells apart the Events that each report something that happened once.
	serial int64
}

// sender is the namespace that an Event goes to.
type sender string

func (s sender) Tenant() string { return string(s) }

var lastSerial atomic.Int64

func newOutbox(client kubernetes.Interface) *outbox {
	return &outbox{
		client:  client,
		queue:   workqueue.New[eventID, sender]("", nil),
		rate:    flowcontrol.NewTokenBucketRateLimiter(eventsPerSecond, eventsPerSecond),
		waiting: map[eventID]*plan.Event{},
	}
}

// add is for an Event about something that happened once.
func (o *outbox) add(ctx context.Context, event plan.Event) {
	o.put(ctx, eventID{topic{event.Subject, event.Reason}, lastSerial.Add(1)}, event)
}

// replace is for an Event about a state, and drops any earlier one that still waits.
func (o *outbox) replace(ctx context.Context, event plan.Event) {
	o.put(ctx, eventID{topic: topic{event.Subject, event.Reason}}, event)
}

func (o *outbox) put(ctx context.Context, id eventID, event plan.Event) {
	if event.Type == plan.WarningEvent {
		klog.FromContext(ctx).Info("Warning", "object", event.Subject.String(), "reason", event.Reason, "message", event.Message)
	}
	if !event.Subject.CanHaveEvents() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting[id] = &event
	o.queue.Add(id, sender(event.Subject.Namespace))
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
	o.mu.Lock()
	event := o.waiting[id]
	o.mu.Unlock()
	if event == nil {
		return nil
	}
	err := o.send(ctx, *event)
	switch {
	case err == nil, isNamespaceGone(err):
	case isTemporary(err) && o.queue.Failures(id) < maxTries:
		return err
	default:
		klog.FromContext(ctx).Error(writer.Classify(err), "Cannot send an Event", "object", event.Subject.String(), "reason", event.Reason)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.waiting[id] == event {
		delete(o.waiting, id)
	}
	return nil
}

func (o *outbox) send(ctx context.Context, event plan.Event) error {
	if err := o.rate.Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return CreateEvent(ctx, o.client, event)
}

func isTemporary(err error) bool {
	return !errors.Is(writer.Classify(err), object.ErrRefused)
}
