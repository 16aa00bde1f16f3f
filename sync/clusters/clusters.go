// Package clusters runs on a hub, and says what the reports of its clusters show. It writes nothing: the queue replication
// puts the copies into a cluster's namespace, and the queue rotation takes the reports as evidence for waves.
package clusters

import (
	"cmp"
	"context"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/leases"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
)

// Queue is the function's name.
const Queue = "clusters"

// silentAfter lets a spoke restart or change its leader without a Warning.
const silentAfter = 5 * time.Minute

type watcher struct {
	namespaces informers.Cache[*informers.Namespace]
	objects    informers.Objects
	copies     factory.Index[object.Ref, *informers.Object]
	leases     leases.Cache
}

// New returns the sync function.
func New(caches *informers.Caches, _ writer.Writer, _ *config.Config) plan.NewController {
	objects := caches.Objects()
	w := &watcher{namespaces: caches.Namespaces(), objects: objects, copies: sources.CopiesByNamespace(objects.Cache), leases: leases.Watch(caches.Factory())}
	return func() plan.Controller { return w }
}

func (w *watcher) Triggers() []plan.Trigger {
	return []plan.Trigger{
		plan.On(w.namespaces, func(n *informers.Namespace, work plan.Work) { addIfCluster(n, work) }),
		plan.On(w.leases.Cache, func(l *leases.Lease, work plan.Work) { addIfCluster(w.namespace(l.Namespace), work) }),
		plan.On(w.objects.Cache, func(o *informers.Object, work plan.Work) { addIfCluster(w.namespace(o.Namespace), work) }),
	}
}

func (w *watcher) namespace(name string) *informers.Namespace {
	return w.namespaces.Get(object.NamespaceRef(name))
}

func addIfCluster(n *informers.Namespace, work plan.Work) {
	if n != nil && n.Admission.IsCluster {
		work.Add(n.Ref(), plan.LaneOf(n.Ref()))
	}
}

func (w *watcher) Plan(_ context.Context, key plan.Key) (plan.Plan, error) {
	cluster := w.namespace(key.Name)
	if cluster == nil || !cluster.Admission.IsCluster || cluster.Terminating {
		return plan.Plan{}, nil
	}
	return decide(cluster, w.leases.StatusOf(cluster.Name), w.copies.Get(cluster.Ref()), time.Now()), nil
}

// decide is pure. Every Warning goes to the cluster's Namespace, so that no report can put one on a source.
func decide(cluster *informers.Namespace, status fleet.Status, copies []*informers.Object, now time.Time) plan.Plan {
	subject, silence := plan.About(cluster), status.Silence(now)
	lastHeard := cmp.Or(status.Renewed, cluster.Created())
	var p plan.Plan
	p.Gauges.AddTime(metrics.Report, cluster.Ref(), lastHeard)
	for _, at := range []time.Time{lastHeard.Add(fleet.Freshness), lastHeard.Add(silentAfter), status.Contested.Add(fleet.Freshness)} {
		p.Recheck = plan.Sooner(p.Recheck, max(0, at.Sub(now)))
	}
	switch {
	case status.Err != nil:
		p.Findings = append(p.Findings, subject.Warning(plan.InvalidReport, "the cluster %v, so it counts as silent; see who writes the Lease %s there", silence, fleet.LeaseName))
	case status.IsContested(now):
		p.Findings = append(p.Findings, subject.Warning(plan.ClusterConflict, "the cluster %v, so it counts as silent; give each cluster a namespace of its own", silence))
	case silence != nil && now.Sub(lastHeard).Abs() >= silentAfter:
		p.Findings = append(p.Findings, subject.Warning(plan.ClusterSilent, "the cluster %v; look for the Warning %s in it", silence, plan.HubUnavailable))
	case silence == nil:
		p.Findings = append(p.Findings, warningsOf(subject, status.Report)...)
	}
	for _, o := range copies {
		if o.Rules.Copy == nil {
			continue
		}
		source, entry := plan.AboutName(o.Rules.Copy.Source), status.Of(o.Ref(), o.UID, o.ResourceVersion)
		finding := source.Note(plan.ClusterCurrent, "the cluster has the data of this copy, in its mirror and in every target that it can write")
		switch {
		case silence != nil:
			finding = source.Note(plan.ClusterBehind, "nothing shows what the cluster has, since it %v", silence).As(plan.Rolling)
		case entry.State != fleet.Done:
			finding = source.Note(plan.ClusterBehind, "the cluster is %s, since %s", entry.State, entry.Describe()).As(plan.Rolling)
		}
		if finding.Outcome == plan.Rolling {
			finding.Since = o.Changed()
		}
		p.Findings = append(p.Findings, finding.For(o.Ref()))
	}
	return p
}

func warningsOf(cluster plan.Subject, report *fleet.Report) []plan.Finding {
	var warnings []plan.Finding
	for name, entry := range report.Entries {
		switch entry.State {
		case fleet.Held:
			warnings = append(warnings, cluster.Warning(plan.HubWentBack,
				"the cluster keeps what it has, since %s; correct the sources, and then run: keyferry cluster resume %s", entry.Describe(), cluster.Name).For(name.In(cluster.Name)))
		case fleet.Blocked:
			warnings = append(warnings, cluster.Warning(plan.ClusterBlocked, "the cluster reports that %s (%s); run keyferry status there", entry.Describe(), entry.Reason).For(name.In(cluster.Name)))
		}
	}
	return warnings
}
