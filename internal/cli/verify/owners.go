package verify

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// This file finds what controls a Pod, and how its Pods are replaced without harm.

const podKind object.Kind = "Pod"

const (
	replicaSetKind = "ReplicaSet"
	// fewNamespaces is how many are listed one by one. For more, one list of the cluster is cheaper.
	fewNamespaces = 20
)

// owner is the Pod's workload or other controller, or else the Pod.
type owner struct {
	object.Ref
	// group is the API group, since anyone's CRD can be called StatefulSet.
	group string
	// cannotBeRecreated is for a bare Pod.
	cannotBeRecreated bool
}

// ownerOf checks the owner's name, since anyone can write it, and it ends up in a command.
func ownerOf(pod *corev1.Pod) owner {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || match.Objects.Check(controller.Name) != nil {
		hasTies := len(pod.Spec.EphemeralContainers)+len(pod.OwnerReferences)+len(pod.Finalizers) > 0
		return owner{Ref: object.Ref{Kind: podKind, Namespace: pod.Namespace, Name: pod.Name}, cannotBeRecreated: hasTies}
	}
	group := schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind).Group
	for _, kind := range workloads.Kinds {
		hash := pod.Labels[kind.ReplicaSetLabel]
		if name, isOfKind := strings.CutSuffix(controller.Name, "-"+hash); isOfKind && hash != "" && controller.Kind == replicaSetKind && group == appsv1.GroupName {
			return owner{Ref: object.Ref{Kind: kind.Kind, Namespace: pod.Namespace, Name: name}, group: kind.Group}
		}
	}
	return owner{Ref: object.Ref{Kind: object.Kind(controller.Kind), Namespace: pod.Namespace, Name: controller.Name}, group: group}
}

// kind returns nil for an owner that is none of keyferry's kinds of workload.
func (o owner) kind() *workloads.Kind {
	if kind := workloads.KindOf(o.Kind); kind != nil && kind.Group == o.group {
		return kind
	}
	return nil
}

// workload is what is kept of an owner. The zero workload does not exist.
type workload struct {
	*workloads.Progress
	rules *annotations.WorkloadRules
	// isHidden says that the caller may not list it.
	isHidden bool
}

// describeOwners reads the workloads of the Pods that are not current.
func (v *Verifier) describeOwners(ctx context.Context, pods []judgedPod) (map[object.Ref]workload, error) {
	described := map[object.Ref]workload{}
	for _, kind := range workloads.Kinds {
		owners, namespaces := sets.New[object.Ref](), sets.New[string]()
		for _, pod := range pods {
			if pod.Outcome != Current && pod.owner.Kind == kind.Kind && pod.owner.kind() != nil {
				owners.Insert(pod.owner.Ref)
				namespaces.Insert(pod.owner.Namespace)
			}
		}
		if len(namespaces) > fewNamespaces && v.objects.Coverage().IsWholeCluster() {
			namespaces = sets.New(metav1.NamespaceAll)
		}
		list := func(namespace string) cache.ListWithContextFunc {
			return kind.Client(v.caches.Factory(), namespace).List
		}
		forbidden, err := listIn(ctx, sets.List(namespaces), list, func(item runtime.Object) {
			d := kind.Describe(item)
			if ref := (object.Ref{Kind: kind.Kind, Namespace: d.Meta.Namespace, Name: d.Meta.Name}); owners.Has(ref) {
				described[ref] = workload{Progress: new(d.Progress), rules: v.caches.Dialects().ParseWorkload(kind.Kind, d.Meta, &d.Template.ObjectMeta)}
			}
		})
		// Anyone can give a Pod the label of a Rollout, in a cluster that has no such kind.
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		for ref := range owners {
			if slices.Contains(forbidden, ref.Namespace) || slices.Contains(forbidden, metav1.NamespaceAll) {
				described[ref] = workload{isHidden: true}
			}
		}
	}
	return described, nil
}

// remedyFor returns a command only if that brings the value to the Pods, and takes nothing down that could stay up. The Pods share their owner and their verdict. It is pure.
func remedyFor(pods []judgedPod, w workload) (command, advice string) {
	o := pods[0].owner
	has := func(test func(judgedPod) bool) bool { return slices.ContainsFunc(pods, test) }
	switch {
	case pods[0].Reason == CopyDeleted:
		return "", "stop it, or take the reference out of it; a new Pod could not start"
	case has(func(p judgedPod) bool { return p.awaitsObject }):
		return "", ""
	case pods[0].Reason == Immutable:
		return "", "give the object a new name; or scale all that use it to zero, wait until their Pods are gone, restart them, and scale them up again"
	case !has(func(p judgedPod) bool { return !p.isLeaving }):
		return "", "wait until it has stopped"
	case o.Kind == podKind && !o.cannotBeRecreated:
		return "kubectl get " + o.KubectlArgs() + " -o yaml | kubectl replace --force -f -", ""
	case o.Kind == podKind:
		return "", "delete it, and create it again from its manifest"
	case o.Kind == "Job" && o.group == batchv1.GroupName:
		return "", "let the Job finish, or delete it; a deleted Pod would count as a failure"
	case o.Kind == replicaSetKind && o.group == appsv1.GroupName:
		return deleteOne(pods)
	case o.kind() == nil || w.Progress == nil && !w.isHidden:
		return "", "have its controller replace the Pods"
	case w.isHidden:
		return "", "restart it; you may not list it to see whether that would replace its Pods"
	case w.IsOnDelete, o.Kind == object.StatefulSet && !w.IsHealthy() && w.Obstacle+w.Partition == "":
		// A StatefulSet replaces no Pod while one is not ready.
		if !w.IsHealthy() && !has(func(p judgedPod) bool { return !p.isReady }) {
			return "", "wait until its other Pods are ready, or repair them"
		}
		return deleteOne(pods)
	case w.Obstacle+w.Partition != "":
		return "", "a restart would not replace these Pods, or would take it down: " + cmp.Or(w.Obstacle, w.Partition)
	}
	return o.kind().RestartCommand(o.Ref), ""
}

// deleteOne takes a Pod that is not ready, if there is one.
func deleteOne(pods []judgedPod) (command, advice string) {
	pod := pods[max(0, slices.IndexFunc(pods, func(p judgedPod) bool { return !p.isReady }))]
	if len(pods) > 1 {
		advice = "when its successor is ready, verify again for the next"
	}
	return "kubectl delete " + object.Ref{Kind: podKind, Namespace: pod.owner.Namespace, Name: pod.name}.KubectlArgs(), advice
}
