package verify

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	kubeworkqueue "k8s.io/client-go/util/workqueue"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

const (
	// listers is how many namespaces are listed at a time, and pageSize bounds the memory of each.
	listers  = 8
	pageSize = 500
)

// judgedPod is what is kept of a Pod.
type judgedPod struct {
	podVerdict
	name, node string
	owner      owner
	// replicaSet is empty unless one controls the Pod.
	replicaSet string
	isReady    bool
	isLeaving  bool
}

func (v *Verifier) verifyPods(ctx context.Context, c chain) ([]Item, error) {
	pods, unknown, err := v.judgePods(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := v.judgeByVersion(ctx, pods); err != nil {
		return nil, err
	}
	if err := v.judgeImmutables(ctx, pods, c); err != nil {
		return nil, err
	}
	described, err := v.describeOwners(ctx, pods)
	if err != nil {
		return nil, err
	}
	v.judgeMounts(pods, described, c)
	return append(unknown, groupByOwner(pods, described)...), nil
}

// judgePods looks in every namespace, since a Pod runs on after its copy has been deleted. It also returns where it may not look.
func (v *Verifier) judgePods(ctx context.Context, c chain) (pods []judgedPod, unknown []Item, err error) {
	holderOf := func(ref object.Ref) (holder, bool) {
		if h, isHolder := c.holders[ref]; isHolder {
			return h, true
		}
		return holder{holding: isDeleted}, ref.Kind == c.source.Kind && c.names.Has(ref.Name) && v.objects.Get(ref) == nil && !v.isIgnored(ref)
	}
	visit := func(item runtime.Object) {
		pod := item.(*corev1.Pod)
		account := object.Ref{Kind: object.ServiceAccount, Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}
		if found := judgePod(pod, holderOf, c.pullSecrets[account]); found.Outcome != "" {
			pods = append(pods, keep(pod, found))
		}
	}
	list := func(namespace string) cache.ListWithContextFunc {
		return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return v.caches.Factory().Client.CoreV1().Pods(namespace).List(ctx, options)
		}
	}

	namespaces := sets.New[string]()
	if watcher := v.caches.Factory().Namespaced; watcher != nil {
		namespaces.Insert(watcher.Names()...).Delete(v.objects.Coverage().Unreadable()...)
	} else {
		forbidden, err := listIn(ctx, []string{metav1.NamespaceAll}, list, visit)
		if err != nil || len(forbidden) == 0 {
			return pods, nil, err
		}
		unknown = append(unknown, Item{Object: c.source, Verdict: verdict(Unknown, Forbidden, "you may not list the Pods of all namespaces, and one may run on a copy that was deleted")})
		for ref := range c.holders {
			namespaces.Insert(ref.Namespace)
		}
	}
	forbidden, err := listIn(ctx, sets.List(namespaces), list, visit)
	for _, name := range forbidden {
		unknown = append(unknown, Item{Object: object.NamespaceRef(name), Verdict: verdict(Unknown, Forbidden, "you may not list the Pods there")})
	}
	return pods, unknown, err
}

// listIn visits the objects in the namespaces, one at a time, and returns the namespaces in which the caller may not list them.
func listIn(ctx context.Context, namespaces []string, list func(namespace string) cache.ListWithContextFunc, visit func(runtime.Object)) (forbidden []string, err error) {
	var mu sync.Mutex
	errs := make([]error, len(namespaces))
	kubeworkqueue.ParallelizeUntil(ctx, listers, len(namespaces), func(i int) {
		pages := pager.New(pager.ListPageFunc(list(namespaces[i])))
		pages.PageSize, pages.PageBufferSize = pageSize, 1
		errs[i] = pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			mu.Lock()
			defer mu.Unlock()
			visit(item)
			return nil
		})
	})
	for i, failure := range errs {
		if apierrors.IsForbidden(failure) {
			forbidden = append(forbidden, namespaces[i])
		} else {
			err = cmp.Or(err, failure)
		}
	}
	return forbidden, cmp.Or(ctx.Err(), err)
}

func keep(pod *corev1.Pod, found podVerdict) judgedPod {
	kept := judgedPod{podVerdict: found, name: pod.Name, node: pod.Spec.NodeName, owner: ownerOf(pod), isLeaving: pod.DeletionTimestamp != nil}
	kept.isReady = slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil && controller.Kind == replicaSetKind {
		kept.replicaSet = controller.Name
	}
	return kept
}

// judgeByVersion finds the Pods that are older than a write to the source which left no time. Only resourceVersions tell, and those only within one etcd.
func (v *Verifier) judgeByVersion(ctx context.Context, pods []judgedPod) error {
	areComparable := sync.OnceValues(func() (bool, error) {
		f := v.caches.Factory()
		return f.SharesRevisions(ctx, v.source, func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return f.Client.CoreV1().Pods(v.source.Namespace).List(ctx, options)
		})
	})
	for i, pod := range pods {
		if !pod.predatesSource || pod.Outcome != Current {
			continue
		}
		if isOlder, err := areComparable(); err != nil || !isOlder {
			return err
		}
		pods[i].add(verdict(Unknown, TimeUnknown, "the source was changed after the Pod started, by a write that left no time, as when a key is only removed"))
	}
	return nil
}

// judgeMounts makes a mounted Pod stale if the caller or its workload says that the program does not read its files again.
func (v *Verifier) judgeMounts(pods []judgedPod, described map[object.Ref]workload, c chain) {
	for i, pod := range pods {
		w := described[pod.owner.Ref]
		for _, local := range pod.mounted {
			switch ref := local.In(pod.owner.Namespace); {
			case v.IsStrict, w.rules != nil && w.rules.Follows(ref, true, c.holders[ref].rules) != annotations.NotFollowed:
				pods[i].add(verdict(Stale, Volume, "a container has had %s %s as a volume since before the value arrived, and needs a restart to use it", ref.Kind, ref.Name))
			case w.isHidden:
				pods[i].add(verdict(Unknown, Forbidden, "it has the data as a volume, and you may not list the workload to see whether it needs a restart for that"))
			}
		}
	}
}

func groupByOwner(pods []judgedPod, described map[object.Ref]workload) []Item {
	type group struct {
		Verdict
		owner owner
	}
	groups := map[group][]judgedPod{}
	for _, pod := range pods {
		groups[group{pod.Verdict, pod.owner}] = append(groups[group{pod.Verdict, pod.owner}], pod)
	}
	var items []Item
	for g, members := range groups {
		item := Item{Verdict: g.Verdict, Object: g.owner.Ref}
		for _, pod := range members {
			item.Pods = append(item.Pods, pod.name)
		}
		if g.Outcome != Current {
			item.Command, item.Advice = remedyFor(members, described[g.owner.Ref])
		}
		items = append(items, item)
	}
	return items
}
