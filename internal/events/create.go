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
	"k8s.io/client-go/tools/record/util"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

const component = "keyferry"

// aboutOrphans are the reasons that tell of a source's copies, and so matter even after its namespace is deleted.
var aboutOrphans = []plan.Reason{plan.CopiesDeleted, plan.DeletionHeld, plan.PushRefused}

// CreateEvent sends one Event and waits for the answer.
func CreateEvent(ctx context.Context, client kubernetes.Interface, event plan.Event) error {
	return letter{Event: event, count: 1}.create(ctx, client)
}

// letter is an Event as it is sent.
type letter struct {
	plan.Event
	// count is how many times it happened.
	count int32
	// failures is set for a Warning that only a read or a write reveals.
	failures Failures
}

// create moves an Event about a source's copies to the Namespace object, if that namespace takes no more Events.
func (l letter) create(ctx context.Context, client kubernetes.Interface) error {
	about, now := l.Subject, metav1.Now()
	namespace := cmp.Or(about.Namespace, metav1.NamespaceDefault)
	_, err := client.CoreV1().Events(namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: util.GenerateEventName(about.Name, now.UnixNano()), Annotations: l.failures.annotations()},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: about.APIVersion, Kind: string(about.Kind), Namespace: about.Namespace, Name: about.Name, UID: about.UID,
		},
		Type: string(l.Type), Reason: string(l.Reason), Message: l.Message,
		Source: corev1.EventSource{Component: component}, ReportingController: component, FirstTimestamp: now, LastTimestamp: now, Count: l.count,
	}, metav1.CreateOptions{})
	if !isNamespaceGone(err) || about.Namespace == "" || !slices.Contains(aboutOrphans, l.Reason) {
		return err
	}
	l.Subject = plan.AboutName(object.NamespaceRef(about.Namespace))
	l.Message = fmt.Sprintf("%s: %s", about.Ref, l.Message)
	return l.create(ctx, client)
}

func isNamespaceGone(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
