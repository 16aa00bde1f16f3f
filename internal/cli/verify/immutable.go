package verify

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/object"
)

// This file finds the new Pods that may have got an immutable object's old data. A node serves that for as long as any of its Pods
// names the object, so a rolling restart hands it on from each old Pod to its successor.

func (v *Verifier) judgeImmutables(ctx context.Context, pods []judgedPod, c chain) error {
	judgeNeighbours(pods)

	namespaces := sets.New[string]()
	for _, pod := range pods {
		if len(pod.immutable) > 0 && pod.replicaSet != "" && pod.Outcome != Stale {
			namespaces.Insert(pod.owner.Namespace)
		}
	}
	lives := map[object.Ref][]life{}
	forbidden, err := listIn(ctx, sets.List(namespaces), func(namespace string) cache.ListWithContextFunc {
		return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return v.caches.Factory().Client.AppsV1().ReplicaSets(namespace).List(ctx, options)
		}
	}, func(item runtime.Object) {
		set := item.(*appsv1.ReplicaSet)
		for _, readings := range workloads.ReadingsOf(&set.Spec.Template.Spec) {
			for ref := range readings {
				lives[ref.In(set.Namespace)] = append(lives[ref.In(set.Namespace)], lifeOf(set))
			}
		}
	})
	if err != nil {
		return err
	}

	doubtful := map[object.Ref]sets.Set[string]{}
	for i, pod := range pods {
		for local := range pod.immutable {
			ref := local.In(pod.owner.Namespace)
			if doubtful[ref] == nil {
				doubtful[ref] = mayHaveInherited(lives[ref], c.holders[ref].arrived)
			}
			switch {
			case pod.replicaSet == "":
			case slices.Contains(forbidden, ref.Namespace):
				pods[i].add(verdict(Unknown, Forbidden, "%s %s is immutable, and you may not list the ReplicaSets to see whether an older Pod has handed its data on", ref.Kind, ref.Name))
			case doubtful[ref].Has(pod.replicaSet):
				pods[i].add(verdict(Unknown, Immutable, "it may have started beside a Pod with the old data of the immutable %s %s, and then its node has served it the same", ref.Kind, ref.Name))
			}
		}
	}
	return nil
}

// judgeNeighbours finds the new Pods that got an immutable object's old data, because an old Pod on their node still names it.
func judgeNeighbours(pods []judgedPod) {
	type onNode struct {
		node string
		ref  object.Ref
	}
	withOldData := sets.New[onNode]()
	for _, pod := range pods {
		for ref, isOld := range pod.immutable {
			if isOld {
				withOldData.Insert(onNode{pod.node, ref.In(pod.owner.Namespace)})
			}
		}
	}
	for i, pod := range pods {
		for ref := range pod.immutable {
			if pod.Outcome != Stale && withOldData.Has(onNode{pod.node, ref.In(pod.owner.Namespace)}) {
				pods[i].add(verdict(Stale, Immutable, "its node serves the old data of the immutable %s %s to an older Pod, and so to this one", ref.Kind, ref.Name))
			}
		}
	}
}

// life is the time in which a ReplicaSet has had Pods, or a longer one.
type life struct {
	replicaSet string
	from       time.Time
	// until is zero if it may still have some.
	until time.Time
}

func lifeOf(set *appsv1.ReplicaSet) life {
	l := life{replicaSet: set.Name, from: set.CreationTimestamp.Time}
	if set.Status.Replicas == 0 {
		l.until = factory.StatusChanged(set)
	}
	return l
}

// mayHaveInherited returns the ReplicaSets that lived when the data arrived, and those that have overlapped with any of them since. It is pure.
func mayHaveInherited(lives []life, arrived time.Time) sets.Set[string] {
	found, until, isOngoing := sets.New[string](), arrived, false
	for _, l := range slices.SortedFunc(slices.Values(lives), func(a, b life) int { return a.from.Compare(b.from) }) {
		if !isOngoing && l.from.After(until) {
			break
		}
		found.Insert(l.replicaSet)
		isOngoing = isOngoing || l.until.IsZero()
		if l.until.After(until) {
			until = l.until
		}
	}
	return found
}
