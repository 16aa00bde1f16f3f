package report

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

var eventSource = corev1.EventSource{Component: "keyferry"}

// NewRecorder returns a recorder that sends Events until ctx ends.
func NewRecorder(ctx context.Context, client kubernetes.Interface) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// By default the recorder drops an object's Events after the 25th, even if they say something new.
		SpamKeyFunc: func(event *corev1.Event) string {
			key := fmt.Sprint(event.InvolvedObject, event.Reason)
			if event.Type == corev1.EventTypeWarning || event.Reason == string(plan.CopiesDeleted) {
				key += event.Message
			}
			return key
		},
	}))
	broadcaster.StartRecordingToSink(newSink(client))
	return broadcaster.NewRecorder(nil, eventSource)
}

// CreateEvent sends one Event and waits for the answer, as a command that is about to exit must.
func CreateEvent(client kubernetes.Interface, event plan.Event) error {
	now := metav1.Now()
	_, err := newSink(client).Create(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: event.Subject.Namespace, GenerateName: "keyferry-"},
		InvolvedObject: *referenceTo(event.Subject),
		Type:           string(event.Type), Reason: string(event.Reason), Message: event.Message,
		Source: eventSource, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
	return err
}

// aboutOrphans are the reasons that tell of a source's copies, and so matter even after its namespace is deleted.
var aboutOrphans = []plan.Reason{plan.CopiesDeleted, plan.DeletionHeld, plan.PushRefused}

// sink moves such an Event to the Namespace object if the source's namespace takes no more Events.
type sink struct {
	record.EventSink
}

func newSink(client kubernetes.Interface) sink {
	return sink{&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")}}
}

func (s sink) Create(event *corev1.Event) (*corev1.Event, error) {
	created, err := s.EventSink.Create(event)
	namespaceIsGone := apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if !namespaceIsGone || !slices.Contains(aboutOrphans, plan.Reason(event.Reason)) {
		return created, err
	}
	about := event.InvolvedObject
	moved := event.DeepCopy()
	moved.Namespace = metav1.NamespaceDefault
	moved.InvolvedObject = *referenceTo(plan.AboutName(object.NamespaceRef(about.Namespace)))
	moved.Message = fmt.Sprintf("%s %s/%s: %s", about.Kind, about.Namespace, about.Name, event.Message)
	return s.EventSink.Create(moved)
}
