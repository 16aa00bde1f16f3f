package verify

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/pager"
	kubeworkqueue "k8s.io/client-go/util/workqueue"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

const (
	// podReaders is how many namespaces are listed at a time, and podPageSize bounds the memory of each.
	podReaders  = 8
	podPageSize = 200

	podKind object.Kind = "Pod"
)

func (v Verifier) verifyPods(ctx context.Context, c chain) ([]Item, error) {
	namespaces := slices.Collect(maps.Keys(c.inNamespace))
	items, errs := make([][]Item, len(namespaces)), make([]error, len(namespaces))
	kubeworkqueue.ParallelizeUntil(ctx, podReaders, len(namespaces), func(i int) {
		items[i], errs[i] = v.verifyPodsIn(ctx, namespaces[i], c.inNamespace[namespaces[i]])
	})
	return slices.Concat(items...), cmp.Or(ctx.Err(), cmp.Or(errs...))
}

// judgedPod is what is kept of a Pod.
type judgedPod struct {
	podVerdict
	name, node string
	owner      object.Ref
}

func (v Verifier) verifyPodsIn(ctx context.Context, namespace string, o *offer) ([]Item, error) {
	var pods []judgedPod
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return v.Client.CoreV1().Pods(namespace).List(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = podPageSize, 1
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		pod := item.(*corev1.Pod)
		if found := judgePod(pod, o); found.Outcome != "" {
			pods = append(pods, judgedPod{found, pod.Name, pod.Spec.NodeName, ownerOf(pod)})
		}
		return nil
	})
	if apierrors.IsForbidden(err) {
		return []Item{{Object: object.NamespaceRef(namespace), Verdict: verdict(Unknown, Forbidden, "you may not list the Pods there")}}, nil
	}
	if err != nil {
		return nil, err
	}
	judgeNeighbours(pods)
	if err := v.judgeMounts(ctx, pods, o); err != nil {
		return nil, err
	}
	return groupByOwner(pods), nil
}

// judgeNeighbours finds the new Pods that got an immutable object's old data, because an old Pod on their node still names it.
func judgeNeighbours(pods []judgedPod) {
	type onNode struct {
		node string
		ref  annotations.LocalRef
	}
	withOldData := sets.New[onNode]()
	for _, pod := range pods {
		for ref, isOld := range pod.immutable {
			if isOld {
				withOldData.Insert(onNode{pod.node, ref})
			}
		}
	}
	for i, pod := range pods {
		for ref := range pod.immutable {
			if pod.Outcome != Stale && withOldData.Has(onNode{pod.node, ref}) {
				pods[i].add(verdict(Stale, Immutable, "its node serves the old data of the immutable %s %s to an older Pod, and so to this one; stop them all at once", ref.Kind, ref.Name))
			}
		}
	}
}

// judgeMounts makes a mounted Pod stale if the caller or its workload says that the program does not read its files again.
func (v Verifier) judgeMounts(ctx context.Context, pods []judgedPod, o *offer) error {
	rulesByOwner, forbidden := map[object.Ref]*annotations.WorkloadRules{}, sets.New[object.Ref]()
	for i, pod := range pods {
		if pod.Outcome == Stale || len(pod.mounted) == 0 {
			continue
		}
		if _, isRead := rulesByOwner[pod.owner]; !isRead && !v.IsStrict {
			rules, err := v.rulesOf(ctx, pod.owner)
			switch {
			case apierrors.IsForbidden(err):
				forbidden.Insert(pod.owner)
			case err != nil && !apierrors.IsNotFound(err):
				return err
			}
			rulesByOwner[pod.owner] = rules
		}
		for _, ref := range pod.mounted {
			switch rules := rulesByOwner[pod.owner]; {
			case v.IsStrict, rules != nil && rules.Follows(ref.In(pod.owner.Namespace), true, o.holders[ref].rules) != annotations.NotFollowed:
				pods[i].add(verdict(Stale, Volume, "a container has had %s %s as a volume since before the value arrived, and needs a restart to use it", ref.Kind, ref.Name))
			case forbidden.Has(pod.owner):
				pods[i].add(verdict(Unknown, Forbidden, "it has the data as a volume, and you may not get the workload to see whether it needs a restart for that"))
			}
		}
	}
	return nil
}

// rulesOf returns nil for an owner that has none, or is no workload.
func (v Verifier) rulesOf(ctx context.Context, owner object.Ref) (*annotations.WorkloadRules, error) {
	switch apps, options := v.Client.AppsV1(), (metav1.GetOptions{}); owner.Kind {
	case object.Deployment:
		w, err := apps.Deployments(owner.Namespace).Get(ctx, owner.Name, options)
		return v.Dialects.ParseWorkload(owner.Kind, &w.ObjectMeta, &w.Spec.Template.ObjectMeta), err
	case object.StatefulSet:
		w, err := apps.StatefulSets(owner.Namespace).Get(ctx, owner.Name, options)
		return v.Dialects.ParseWorkload(owner.Kind, &w.ObjectMeta, &w.Spec.Template.ObjectMeta), err
	case object.DaemonSet:
		w, err := apps.DaemonSets(owner.Namespace).Get(ctx, owner.Name, options)
		return v.Dialects.ParseWorkload(owner.Kind, &w.ObjectMeta, &w.Spec.Template.ObjectMeta), err
	}
	return nil, nil
}

// ownerOf returns the Pod's workload or other controller, or else the Pod. Anyone can write an owner's name, and it ends up in a command.
func ownerOf(pod *corev1.Pod) object.Ref {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || match.Objects.Check(controller.Name) != nil {
		return object.Ref{Kind: podKind, Namespace: pod.Namespace, Name: pod.Name}
	}
	if name, isOfDeployment := strings.CutSuffix(controller.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); isOfDeployment && controller.Kind == "ReplicaSet" {
		return object.Ref{Kind: object.Deployment, Namespace: pod.Namespace, Name: name}
	}
	return object.Ref{Kind: object.Kind(controller.Kind), Namespace: pod.Namespace, Name: controller.Name}
}

func groupByOwner(pods []judgedPod) []Item {
	type group struct {
		Verdict
		owner object.Ref
	}
	names := map[group][]string{}
	for _, pod := range pods {
		names[group{pod.Verdict, pod.owner}] = append(names[group{pod.Verdict, pod.owner}], pod.name)
	}
	var items []Item
	for g, pods := range names {
		item := Item{Verdict: g.Verdict, Object: g.owner, Pods: pods}
		if g.Outcome != Current {
			item.Command = commandToReplace(g.owner, pods)
		}
		items = append(items, item)
	}
	return items
}

func commandToReplace(owner object.Ref, pods []string) string {
	switch owner.Kind {
	case object.Deployment, object.StatefulSet, object.DaemonSet:
		return "kubectl rollout restart " + owner.KubectlArgs()
	case podKind:
		return "kubectl get " + owner.KubectlArgs() + " -o yaml | kubectl replace --force -f -"
	}
	return "kubectl delete pod " + strings.Join(pods, " ") + " -n " + owner.Namespace
}
