package events

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

var eventSource = corev1.EventSource{Component: "keyferry"}

// Recorder is client-go's recorder, for the Events that may be dropped under load, and a client for those that may not.
type Recorder struct {
	lossy  record.EventRecorder
	client kubernetes.Interface
}

// NewRecorder returns a recorder that sends Events until ctx ends.
func NewRecorder(ctx context.Context, client kubernetes.Interface) Recorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// By default the recorder drops an object's Events after the 25th, even if they have another reason.
		SpamKeyFunc: func(event *corev1.Event) string { return fmt.Sprint(event.InvolvedObject, event.Reason) },
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return Recorder{broadcaster.NewRecorder(nil, eventSource), client}
}

func (r Recorder) record(event plan.Event) {
	r.lossy.Event(referenceTo(event.Subject), string(event.Type), string(event.Reason), event.Message)
}

// aboutOrphans are the reasons that tell of a source's copies, and so matter even after its namespace is deleted.
var aboutOrphans = []plan.Reason{plan.CopiesDeleted, plan.DeletionHeld, plan.PushRefused}

// CreateEvent sends one Event and waits for the answer. An Event about a source's
// copies moves to the Namespace object if that namespace takes no more Events.
func CreateEvent(ctx context.Context, client kubernetes.Interface, event plan.Event) error {
	about, now := event.Subject, metav1.Now()
	namespace := cmp.Or(about.Namespace, metav1.NamespaceDefault)
	_, err := client.CoreV1().Events(namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: util.GenerateEventName(about.Name, now.UnixNano())},
		InvolvedObject: *referenceTo(about),
		Type:           string(event.Type), Reason: string(event.Reason), Message: event.Message,
		Source: eventSource, ReportingController: eventSource.Component, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if !isNamespaceGone(err) || about.Namespace == "" || !slices.Contains(aboutOrphans, event.Reason) {
		return err
	}
	event.Subject = plan.AboutName(object.NamespaceRef(about.Namespace))
	event.Message = fmt.Sprintf("%s: %s", about.Ref, event.Message)
	return CreateEvent(ctx, client, event)
}

func isNamespaceGone(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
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
