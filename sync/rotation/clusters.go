package rotation

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/leases"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/workqueue"
)

// This file has the two ends of a wave across clusters. A spoke judges its mirror as one wave, and its hub takes the report of that as evidence.

// cluster is one that a wave waits for.
type cluster struct {
	namespace object.Ref
	// silence is nil if the progress is known.
	silence error
	fleet.Progress
}

// findClusters adds the clusters whose copy on the hub has the present value to the open waves.
func (s *stager) findClusters(found *survey) {
	if found.Rollout == nil || found.IsStable {
		return
	}
	for i := range found.Rollout.Open + 1 {
		w := &found.waves[i]
		for _, t := range w.targets {
			namespace := s.graph.Namespaces.Get(object.NamespaceRef(t.Namespace))
			if namespace == nil || !namespace.Admission.IsCluster || !t.isUpToDate() {
				continue
			}
			status, c := s.leases.StatusOf(t.Namespace), cluster{namespace: namespace.Ref(), Progress: fleet.Progress{State: fleet.Delivering}}
			var entry fleet.Entry
			if c.silence = status.Silence(found.now); c.silence == nil && t.version != "" {
				entry = status.Of(t.Ref, t.uid, t.version)
				c.Progress = entry.Progress
			}
			switch {
			case c.State != fleet.Done:
				w.clusters = append(w.clusters, c)
			case c.IsUnproven:
				w.workloads = append(w.workloads, workloads.Standing{Workload: c.namespace, State: workloads.Idle})
			default:
				w.workloads = append(w.workloads, workloads.Standing{Workload: c.namespace, State: workloads.Ready, StatusChanged: status.Changed(entry)})
			}
		}
	}
}

// weighClusters is pure. It returns a stop for the silent clusters, and one for each state and reason of the others.
func weighClusters(s *survey, i int) []stop {
	var stops []stop
	var clusters [][]object.Ref
	for _, c := range s.waves[i].clusters {
		st := stop{wave: i, cause: "the report of %s says " + string(c.State) + ": " + c.Describe(), remedy: "run keyferry status in that cluster, or move it to a later wave"}
		switch {
		case c.silence != nil:
			st.cause, st.remedy = "no fresh report has come from %s", "see keyferry cluster list, or move that cluster to a later wave"
		case c.Reason == fleet.WorkloadsStuck:
			st.remedy = s.rollBackOrRepair() + " in that cluster"
		case c.State == fleet.Delivering, c.State == fleet.Rolling:
			// A cluster says by itself when it is stuck. This finds one that never sees its copy.
			st.warnAt = s.Rollout.OpenedAt.Add(clusterPatience)
		}
		if !slices.Contains(stops, st) {
			stops, clusters = append(stops, st), append(clusters, nil)
		}
		j := slices.Index(stops, st)
		clusters[j] = append(clusters[j], c.namespace)
	}
	for j := range stops {
		stops[j].cause = fmt.Sprintf(stops[j].cause, plan.NameSome(clusters[j]))
	}
	slices.SortFunc(stops, func(a, b stop) int { return cmp.Compare(a.cause, b.cause) })
	return stops
}

// clusterPatience allows for a large cluster whose workloads restart a few at a time.
const clusterPatience = 30 * time.Minute

// leaseChanged adds the sources whose entry in a report says something new. A mere renewal would otherwise have each of them surveyed many times a second.
func (s *stager) leaseChanged(change factory.Change[*leases.Lease], work plan.Work) {
	before, after := cmp.Or(change.Before, &leases.Lease{}), cmp.Or(change.After, &leases.Lease{})
	if change.Initial || after.Report == nil {
		return
	}
	wasSilent := before.Silence(time.Now()) != nil
	for name, entry := range after.Report.Entries {
		if o := s.graph.Objects.Get(name.In(after.Namespace)); o != nil && (wasSilent || !reflect.DeepEqual(entry, before.Report.Entries[name])) {
			s.addSourcesOf(o, work)
		}
	}
}

// MirrorStanding is how far the value of a mirror has come in its cluster.
type MirrorStanding struct {
	fleet.Progress
	// IsDelivered says that every target has the value, or is blocked for its own reasons.
	IsDelivered bool
	// Down has the workloads that lack available pods, though no restart explains it.
	Down    []object.Ref
	Recheck time.Duration
}

// Stand judges all the targets of a mirror as one wave, which opened when the mirror was written.
func (s Surveyor) Stand(ctx context.Context, cached *informers.Object, mirror *informers.Loaded) (MirrorStanding, error) {
	if mirror.Rules.Err(annotations.Rotating) != nil {
		return MirrorStanding{Progress: fleet.Progress{State: fleet.Blocked, Reason: fleet.InvalidAnnotation}}, nil //nolint:nilerr // The queue replication reports it.
	}
	if err := workqueue.CheckHeavy(ctx); err != nil {
		return MirrorStanding{}, err
	}
	leftOut := annotations.LeftOutOf(mirror.Content())
	stage := &sources.Stage{History: &history.History{LeftOut: leftOut}, Rollout: &history.Rollout{OpenedAt: mirror.Changed()}}
	found := &survey{source: mirror, Stage: stage, order: &annotations.Waves{}, waves: make([]wave, 1), patience: s.config.RestartPatience()}
	if err := s.findTargets(ctx, cached, found); err != nil {
		return MirrorStanding{}, err
	}
	w := &found.waves[0]
	having := w.count(plan.HoldsOffered)
	// A workload in the mirror namespace may use the mirror itself.
	w.targets = append(w.targets, target{Ref: mirror.Ref(), holding: plan.HoldsOffered})
	if s.judge != nil {
		if err := s.judgeWorkloads(ctx, found); err != nil {
			return MirrorStanding{}, err
		}
	}
	found.now = time.Now()
	e := found.weigh()
	standing := MirrorStanding{
		Progress:    fleet.Progress{State: fleet.Done, Targets: having, IsUnproven: e.isUnproven || having == 0 && len(mirror.Rules.Pushes()) > 0},
		IsDelivered: len(new(evidence).weighTargets(found, 0, sets.New(leftOut...))) == 0, Recheck: e.recheck,
	}
	if !e.statusChanged.IsZero() {
		standing.Changed = e.statusChanged.Unix()
	}
	for _, workload := range w.workloads {
		if workload.IsDownByItself {
			standing.Down = append(standing.Down, workload.Workload)
		}
	}
	switch isStuck := e.stop != nil && !e.stop.warnAt.After(found.now); {
	case e.stop == nil:
		// Events tell of most changes. This finds those further down a chain.
		standing.Recheck = fleet.RenewalPeriod
	case isStuck && standing.IsDelivered:
		standing.State, standing.Reason = fleet.Blocked, fleet.WorkloadsStuck
	case isStuck:
		standing.State, standing.Reason = fleet.Blocked, fleet.TargetsStuck
	case standing.IsDelivered:
		standing.State = fleet.Rolling
	default:
		standing.State = fleet.Delivering
	}
	return standing, nil
}

// LeftOutOfNext returns the workloads that were failing before the mirror's next value. One that has failed soon after the present value came may owe that to the value, and still counts.
func LeftOutOfNext(mirror *informers.Loaded, down []object.Ref, now time.Time) []object.Ref {
	if now.Sub(mirror.Changed()) < recoveryTime {
		down = sets.New(down...).Intersection(sets.New(annotations.LeftOutOf(mirror.Content())...)).UnsortedList()
	}
	return inOrder(down, maxLeftOut)
}
