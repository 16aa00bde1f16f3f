package workloads

import (
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
)

// argoRollout is restarted by spec.restartAt, for which its controller evicts every older pod.
// A change to the pod template would start a canary instead, whose stable pods keep the old data until it is promoted.
var argoRollout = Kind{
	Resource: object.Rollout.Resource(),
	Client: func(f *factory.Factory, namespace string) Client {
		return untyped[*unstructured.Unstructured, *unstructured.UnstructuredList]{f.Dynamic.Resource(object.Rollout.Resource().API()).Namespace(namespace)}
	},
	Describe: describeRollout,
	RestartSpec: func(pods *Pods, now time.Time) map[string]any {
		// The controller goes by whole seconds, and spares a pod that was created in the second of restartAt.
		restartAt := now.Truncate(time.Second).Add(time.Second)
		if restartAt.Equal(pods.RestartedAt) {
			restartAt = restartAt.Add(time.Second)
		}
		return map[string]any{"restartAt": restartAt.UTC().Format(time.RFC3339)}
	},
	RestartCommand: func(workload object.Ref) string {
		return fmt.Sprintf(`kubectl patch rollouts.argoproj.io/%s -n %s --type=merge -p "{\"spec\":{\"restartAt\":\"$(date -u +%%FT%%TZ)\"}}"`, workload.Name, workload.Namespace)
	},
	ReplicaSetLabel: "rollouts-pod-template-hash",

	inform: func(f *factory.Factory, slim func(runtime.Object) *Workload) cache.TypedSharedIndexInformer[*Workload] {
		return factory.Inform(f, f.OptionalResource(object.Rollout.Resource().API()).IfPermitted(), func(raw *unstructured.Unstructured) *Workload { return slim(raw) })
	},
}

// rollout has the fields of a Rollout that keyferry reads.
type rollout struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Replicas    *int32                 `json:"replicas"`
		RestartAt   metav1.Time            `json:"restartAt"`
		Template    corev1.PodTemplateSpec `json:"template"`
		WorkloadRef corev1.ObjectReference `json:"workloadRef"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration string      `json:"observedGeneration"`
		Replicas           int32       `json:"replicas"`
		AvailableReplicas  int32       `json:"availableReplicas"`
		RestartedAt        metav1.Time `json:"restartedAt"`
		CurrentPodHash     string      `json:"currentPodHash"`
		CurrentStepHash    string      `json:"currentStepHash"`
	} `json:"status"`
}

func describeRollout(raw runtime.Object) Description {
	var r rollout
	// The CRD leaves parts of the template unchecked. What cannot be read, its controller cannot read either.
	unreadable := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.(*unstructured.Unstructured).Object, &r)
	spec, status := r.Spec, r.Status

	d := Description{Meta: &r.Metadata, Template: &r.Spec.Template, RestartedAt: spec.RestartAt.Time}
	if spec.WorkloadRef.Name != "" {
		d.Lender = object.Ref{Kind: object.Kind(spec.WorkloadRef.Kind), Namespace: r.Metadata.Namespace, Name: spec.WorkloadRef.Name}
	}
	// Any tenant can write a status, and the revision goes into a mark.
	d.Revision = shortHash([]byte(status.CurrentPodHash + " " + status.CurrentStepHash))
	d.Progress = Progress{
		Wanted:     wanted(spec.Replicas),
		IsObserved: status.ObservedGeneration == strconv.FormatInt(r.Metadata.Generation, 10),
		// A restart covers the pods of a canary and the stable ones alike, so it does not matter which template a pod has.
		isUpdated: !status.RestartedAt.Before(&spec.RestartAt),
		pods:      status.Replicas,
		available: status.AvailableReplicas,
	}
	if d.isUpdated {
		d.current = d.pods
	}
	switch {
	case unreadable != nil:
		d.Obstacle = "its spec cannot be read; correct it"
	case d.Wanted == 1:
		d.Obstacle = "a Rollout evicts its pod before it starts another, and this one has only one; give it two replicas, or set spec.restartAt yourself when it may be down"
	}
	return d
}
