package verify

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/sync/clusters"
	"github.com/keyferry/keyferry/sync/dataplane"
	"github.com/keyferry/keyferry/sync/hub"
	"github.com/keyferry/keyferry/sync/restart"
	"github.com/keyferry/keyferry/sync/rotation"
)

// This file has both ends of verify for a fleet: what a spoke finds for its report, and what the hub makes of the reports.

// ForMirrors returns the check that a spoke's daemon makes. It looks for no value under other names, since its caches have long dropped that data.
func ForMirrors(caches *informers.Caches, functions []plan.Function) func(context.Context, object.Ref) (fleet.Pods, error) {
	// The Pods tell more than the workloads, and Kong is no part of a cluster.
	functions = without(functions, rotation.Queue, clusters.Queue, hub.Queue, restart.Queue, dataplane.Queue)
	objects := caches.Objects()
	return func(ctx context.Context, mirror object.Ref) (pods fleet.Pods, err error) {
		// The handlers that a check adds to the caches go with it.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		report, err := (&Verifier{caches: caches, objects: objects, functions: functions, source: mirror, search: newSearch(nil, nil)}).Verify(ctx)
		if err != nil {
			return pods, err
		}
		pods = fleet.Pods{Stale: report.Totals[Stale], Unknown: report.Totals[Unknown], Mounted: report.Totals[Mounted]}
		for _, item := range report.Items[:min(pods.Stale+pods.Unknown+pods.Mounted, fleet.MaxWorkloads)] {
			if fleet.CanName(item.Object) {
				pods.Workloads = append(pods.Workloads, item.Object)
			}
		}
		return pods, nil
	}
}

// inClusters returns the items for each cluster that has a copy on the hub from the chain, or that still has the mirror of one.
func (v *Verifier) inClusters(c chain, now time.Time) []Item {
	var items []Item
	names := sets.List(v.copyNames(c))
	for _, cluster := range v.namespaces.List() {
		if !cluster.Admission.IsCluster {
			continue
		}
		status := v.leases.StatusOf(cluster.Name)
		for _, name := range names {
			ref := name.In(cluster.Name)
			_, isInChain := c.verdicts[ref]
			_, isReported := cmp.Or(status.Report, &fleet.Report{}).Entries[name]
			switch o := v.objects.Get(ref); {
			case o != nil && isInChain:
				items = append(items, judgeCluster(ref, status.Silence(now), status.Of(ref, o.UID, o.ResourceVersion), v.IsStrict)...)
			case o == nil && isReported:
				items = append(items, Item{Cluster: cluster.Name, hubCopy: ref, Object: ref, Verdict: verdict(Stale, ClusterBehind, "its copy on the hub is gone, and its last report still has the mirror")})
			}
		}
	}
	return items
}

// judgeCluster is pure.
func judgeCluster(hubCopy object.Ref, silence error, entry fleet.Entry, isStrict bool) []Item {
	item, pods := Item{Cluster: hubCopy.Namespace, hubCopy: hubCopy, Object: hubCopy}, entry.Pods
	const there = "keyferry verify there says why, and has the commands"
	switch {
	case silence != nil:
		item.Verdict = verdict(Unknown, ClusterSilent, "the cluster %v", silence)
	case entry.State != fleet.Done && pods.AreCurrent(), entry.State != fleet.Done && pods == nil:
		item.Verdict = verdict(Stale, ClusterBehind, "the cluster is %s, since %s", entry.State, entry.Describe())
	case pods == nil:
		item.Verdict = verdict(Unknown, PodsNotChecked, "the cluster has the value, and has not checked its Pods yet")
	case pods.Stale > 0 || pods.Mounted > 0 && isStrict || entry.State != fleet.Done:
		item.Verdict = verdict(Stale, ClusterBehind, "%d workloads or objects in the cluster are not current, among them these; %s", pods.Stale+pods.Unknown+pods.Mounted, there)
	case pods.Unknown > 0:
		item.Verdict = verdict(Unknown, PodsNotChecked, "the cluster cannot tell whether all its Pods have the value, as without the right to list them; %s", there)
	case pods.Mounted > 0:
		item.Verdict = verdict(Mounted, Volume, "Pods in the cluster have had the object as a volume since before the value")
	default:
		item.Verdict = verdict(Current, HasValue, "the cluster reports that every target and every Pod has the value")
	}
	if silence != nil || pods == nil || len(pods.Workloads) == 0 {
		return []Item{item}
	}
	items := make([]Item, len(pods.Workloads))
	for i, workload := range pods.Workloads {
		item.Object = workload
		items[i] = item
	}
	return items
}

// copyNames returns those under which the source, or a target further down its chain, is or was pushed.
func (v *Verifier) copyNames(c chain) sets.Set[fleet.Name] {
	names := sets.New(fleet.NameOf(v.source))
	for ref := range c.holders {
		if o := v.objects.Get(ref); o != nil {
			for _, push := range o.Rules.Pushes() {
				names.Insert(fleet.NameOf(object.Ref{Kind: ref.Kind, Name: push.Name}))
			}
		}
	}
	return names
}
