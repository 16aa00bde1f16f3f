package workloads

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// Kind is all that differs between the kinds of workload.
type Kind struct {
	object.Resource
	// Client returns the client for one namespace, or for all.
	Client func(f *factory.Factory, namespace string) Client
	// Describe takes an object that the Client has listed.
	Describe func(runtime.Object) Description
	// RestartSpec returns the spec of the merge patch that replaces the pods.
	RestartSpec func(pods *Pods, now time.Time) map[string]any
	// RestartCommand does the same by hand.
	RestartCommand func(workload object.Ref) string
	// ReplicaSetLabel is the label of a Pod with which the name of its ReplicaSet ends. It is empty if the workload owns its Pods itself.
	ReplicaSetLabel string

	inform func(f *factory.Factory, slim func(runtime.Object) *Workload) cache.TypedSharedIndexInformer[*Workload]
}

// Kinds has a row for each of object.WorkloadKinds.
var Kinds = []Kind{
	builtIn(object.Deployment, appsv1client.AppsV1Interface.Deployments, &appsv1.Deployment{}, describeDeployment, appsv1.DefaultDeploymentUniqueLabelKey),
	builtIn(object.StatefulSet, appsv1client.AppsV1Interface.StatefulSets, &appsv1.StatefulSet{}, describeStatefulSet, ""),
	builtIn(object.DaemonSet, appsv1client.AppsV1Interface.DaemonSets, &appsv1.DaemonSet{}, describeDaemonSet, ""),
	argoRollout,
}

// KindOf returns nil for a kind that is no workload.
func KindOf(kind object.Kind) *Kind {
	if i := slices.IndexFunc(Kinds, func(k Kind) bool { return k.Kind == kind }); i >= 0 {
		return &Kinds[i]
	}
	return nil
}

// Description is what keyferry reads of a workload.
type Description struct {
	Meta     *metav1.ObjectMeta
	Template *corev1.PodTemplateSpec
	// Lender is the workload that has the pod template instead, if any.
	Lender object.Ref
	// Revision is set for a workload that replaces its pods without a new template. When it changes, a restart that is under way is given up.
	Revision    string
	RestartedAt time.Time
	Progress
}

// Client is the part of a typed or dynamic client that keyferry needs for a workload.
type Client interface {
	List(context.Context, metav1.ListOptions) (runtime.Object, error)
	Patch(ctx context.Context, name string, patchType types.PatchType, body []byte, options metav1.PatchOptions, subresources ...string) (runtime.Object, error)
}

type clientOf[Raw, List runtime.Object] interface {
	factory.Client[List]
	Patch(ctx context.Context, name string, patchType types.PatchType, body []byte, options metav1.PatchOptions, subresources ...string) (Raw, error)
}

// untyped makes a Client of a client for one kind.
type untyped[Raw, List runtime.Object] struct {
	typed clientOf[Raw, List]
}

func (c untyped[Raw, List]) List(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	return c.typed.List(ctx, options)
}

func (c untyped[Raw, List]) Patch(ctx context.Context, name string, patchType types.PatchType, body []byte, options metav1.PatchOptions, subresources ...string) (runtime.Object, error) {
	return c.typed.Patch(ctx, name, patchType, body, options, subresources...)
}

// builtIn returns the row for a kind of the group apps, whose pods are replaced by a change to the pod template.
func builtIn[Raw, List runtime.Object, C clientOf[Raw, List]](
	kind object.Kind, clientFor func(appsv1client.AppsV1Interface, string) C, example Raw, describe func(Raw) Description, replicaSetLabel string,
) Kind {
	return Kind{
		Resource: kind.Resource(),
		Client: func(f *factory.Factory, namespace string) Client {
			return untyped[Raw, List]{clientFor(f.Client.AppsV1(), namespace)}
		},
		Describe: func(raw runtime.Object) Description {
			d := describe(raw.(Raw))
			d.RestartedAt = annotations.RestartedAt(&d.Template.ObjectMeta)
			return d
		},
		RestartSpec: func(_ *Pods, now time.Time) map[string]any {
			restartedAt := map[string]string{annotations.RestartedAtMark: now.UTC().Format(time.RFC3339Nano)}
			return map[string]any{"template": map[string]any{"metadata": map[string]any{"annotations": restartedAt}}}
		},
		RestartCommand:  func(workload object.Ref) string { return "kubectl rollout restart " + workload.KubectlArgs() },
		ReplicaSetLabel: replicaSetLabel,

		inform: func(f *factory.Factory, slim func(runtime.Object) *Workload) cache.TypedSharedIndexInformer[*Workload] {
			resource := factory.NewResource(kind.Resource().Plural, example, func(namespace string) C { return clientFor(f.Client.AppsV1(), namespace) }, pageSize)
			return factory.Inform(f, resource, func(raw Raw) *Workload { return slim(raw) })
		},
	}
}
