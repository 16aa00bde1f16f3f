package report

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/sync/internal/plan"
)

// EventSender is the one place that sends Events.
type EventSender struct {
	Recorder record.EventRecorder
}

// Send sends the Event, and logs it too if it is a Warning.
func (s EventSender) Send(ctx context.Context, event plan.Event) {
	subject := event.Subject
	if event.Type == plan.WarningEvent {
		klog.FromContext(ctx).Info("Warning", "object", subject.String(), "reason", event.Reason, "message", event.Message)
	}
	if subject.CanHaveEvents() {
		s.Recorder.Event(referenceTo(subject), string(event.Type), string(event.Reason), event.Message)
	}
}

func referenceTo(subject plan.Subject) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: subject.APIVersion,
		Kind:       string(subject.Kind),
		Namespace:  subject.Namespace,
		Name:       subject.Name,
		UID:        subject.UID,
	}
}
