package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
)

// Subject is the object that an Event, a Warning or a note is about.
type Subject struct {
	object.Ref
	// APIVersion is empty for something outside the cluster, which can have no Events.
	APIVersion string
	UID        types.UID
}

// About returns a cached object as a subject.
func About[T factory.Slim](o T) Subject {
	return Subject{Ref: o.Ref(), APIVersion: o.APIVersion(), UID: o.GetUID()}
}

// AboutName returns a Secret or ConfigMap as a subject, whether or not it exists.
func AboutName(ref object.Ref) Subject {
	return Subject{Ref: ref, APIVersion: corev1.SchemeGroupVersion.String()}
}

// AboutUnread returns the object that could not be read as a subject.
func AboutUnread(unread *content.ReadError) Subject {
	subject := AboutName(unread.Ref)
	subject.UID = unread.UID
	return subject
}

// CanHaveEvents reports whether the subject names an object in the cluster.
func (s Subject) CanHaveEvents() bool {
	return s.APIVersion != "" && s.Name != ""
}

// EventType is Normal or Warning.
type EventType string

// The types of Event.
const (
	NormalEvent  EventType = "Normal"
	WarningEvent EventType = "Warning"
)

// Event reports something that happened once. For a state that lasts, there is Finding.
type Event struct {
	Subject Subject
	Type    EventType
	Reason  Reason
	Message string
}

// FieldConflict returns the Warning for a write to a field that another tool applies. It is sent
// once, because the write makes the field keyferry's, and nothing shows the conflict afterwards.
func (s Subject) FieldConflict(applied *factory.AppliedFields, field string) Event {
	return s.Event(WarningEvent, FieldConflict, "keyferry has changed %s, which %q also sets by server-side apply, so its next apply will fail with a conflict "+
		"or put its own value back; take the field out of the manifest, or apply with --force-conflicts", field, applied.Manager)
}

// Event returns an Event about the subject.
func (s Subject) Event(eventType EventType, reason Reason, format string, args ...any) Event {
	return Event{Subject: s, Type: eventType, Reason: reason, Message: Printable(fmt.Sprintf(format, args...))}
}
