package rotation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/workqueue"
)

// This file gathers what the cluster shows of a source's waves. It asks the queues that write the targets for their plans, so it has no rules of its own for them.

// Surveyor finds how the targets of a source and their workloads fare.
type Surveyor struct {
	config *config.Config
	graph  sources.Graph
	// others are the other sync functions, of which the Deliverers are asked for their plans.
	others []plan.Function
	judge  Judge
}

// NewSurveyor takes a nil judge while the queue restart is off.
func NewSurveyor(caches *informers.Caches, cfg *config.Config, others []plan.Function, judge Judge) Surveyor {
	return Surveyor{config: cfg, graph: sources.GraphOf(caches), others: others, judge: judge}
}

// deliverers returns new controllers, so that what they note while they plan lasts for one survey only.
func (s Surveyor) deliverers() []plan.Deliverer {
	var all []plan.Deliverer
	for _, function := range s.others {
		if deliverer, delivers := function.NewController().(plan.Deliverer); delivers {
			all = append(all, deliverer)
		}
	}
	return all
}

// survey is all that bears on a source with waves.
type survey struct {
	source *informers.Loaded
	*sources.Stage
	order *annotations.Waves
	waves []wave
	// copies is set until the history keeps values. It has the data that each copy has from the source, also one that is blocked or unwanted.
	copies map[object.Ref]object.Data
	// patience is how long something that usually passes by itself may last without a Warning.
	patience time.Duration
	now      time.Time
}

// wave is the targets in some namespaces, and the workloads that use them.
type wave struct {
	targets []target
	// unknown has the namespaces that keyferry cannot read.
	unknown   []object.Ref
	workloads []workloads.Standing
	// clusters has those of an open wave that are not done. One that is done counts as a workload.
	clusters []cluster
}

type target struct {
	object.Ref
	holding plan.Holding
	// uid and version are those of the object that was compared. They are empty if that is not known.
	uid     types.UID
	version string
	// isIndirect says that it is filled from another target in its namespace. It must follow that target, and shows nothing by itself.
	isIndirect bool
	// isWaiting says that it would change if its wave were open.
	isWaiting bool
	// isRefused says that the API server will not let keyferry write it.
	isRefused bool
	// rejectsData says that it is blocked by what its sources hold, such as a bad certificate, or a key that its template lacks.
	rejectsData bool
}

// isUpToDate reports whether the target has what it may have now: the present value if its wave is open, and else the stable one.
func (t target) isUpToDate() bool {
	return t.holding == plan.HoldsOffered || t.holding == plan.HoldsStable
}

// maxIndirect bounds the targets that are followed beyond each direct one.
const maxIndirect = 100

func (s *stager) survey(ctx context.Context, cached *informers.Object, source *informers.Loaded, stage *sources.Stage) (*survey, error) {
	// A survey takes as long as all the source's targets do.
	if err := workqueue.CheckHeavy(ctx); err != nil {
		return nil, err
	}
	order, kept := source.Rules.Waves, s.graph.Objects.Get(annotations.HistoryRef(source.Ref()))
	found := &survey{source: source, Stage: stage, order: order, waves: make([]wave, order.Count()), patience: s.config.RestartPatience()}
	if err := s.findTargets(ctx, cached, found); err != nil {
		return nil, err
	}
	var err error
	switch {
	case !stage.KeepsValues():
		found.copies, err = s.dataOfCopies(ctx, source.Ref())
	case !stage.IsStable && s.judge != nil:
		err = s.judgeWorkloads(ctx, found)
	}
	// The plans for the targets were made from whatever the cache had at each moment.
	isSame := s.graph.Objects.Get(source.Ref()) == cached && s.graph.Objects.Get(annotations.HistoryRef(source.Ref())) == kept &&
		(stage.Secret == nil || kept != nil && kept.ResourceVersion == stage.Secret.ResourceVersion)
	if err == nil && !isSame {
		err = fmt.Errorf("%w: %s or its history has changed", object.ErrOutdated, source.Ref())
	}
	found.now = time.Now().UTC()
	s.findClusters(found)
	return found, err
}

// findTargets sorts the targets into the waves. It compares them only during a rollout.
func (s Surveyor) findTargets(ctx context.Context, cached *informers.Object, found *survey) error {
	deliverers := s.deliverers()
	for _, deliverer := range deliverers {
		for _, ref := range deliverer.TargetsOf(cached) {
			namespace := s.graph.Namespaces.Get(object.NamespaceRef(ref.Namespace))
			if namespace != nil && namespace.Terminating {
				continue
			}
			targets := []target{{Ref: ref}}
			if !found.IsStable {
				var err error
				if targets, err = s.follow(ctx, deliverers, deliverer, cached, ref); err != nil {
					return err
				}
			}
			w := &found.waves[sources.WaveOf(found.order, namespace)]
			w.targets = append(w.targets, targets...)
		}
	}
	for _, name := range sources.UnknownFor(cached, s.graph.Objects.Coverage()) {
		w := &found.waves[found.order.Of(name, nil)]
		w.unknown = append(w.unknown, object.NamespaceRef(name))
	}

	return nil
}

// follow returns a target, and those in its namespace that are filled from it.
func (s Surveyor) follow(ctx context.Context, all []plan.Deliverer, deliverer plan.Deliverer, source *informers.Object, ref object.Ref) ([]target, error) {
	var before *informers.Object
	if ref.HoldsData() {
		before = s.graph.Objects.Get(ref)
	}
	direct, err := observe(ctx, deliverer, source, ref)
	if before != nil && s.graph.Objects.Get(ref) == before {
		direct.uid, direct.version = before.UID, before.ResourceVersion
	}
	targets := []target{direct}
	for i := 0; err == nil && ref.HoldsData() && i < min(len(targets), maxIndirect); i++ {
		from := s.graph.Objects.Get(targets[i].Ref)
		if from == nil || from.Rules.IsCopy() || targets[i].holding == plan.NotCompared {
			continue
		}
		for _, deliverer := range all {
			for _, next := range deliverer.TargetsOf(from) {
				isNew := next != source.Ref() && !slices.ContainsFunc(targets, func(t target) bool { return t.Ref == next })
				if next.Namespace != ref.Namespace || !isNew || len(targets) > maxIndirect {
					continue
				}
				indirect, err := observe(ctx, deliverer, from, next)
				if err != nil {
					return nil, err
				}
				indirect.isIndirect = true
				targets = append(targets, indirect)
			}
		}
	}
	return targets, err
}

func observe(ctx context.Context, deliverer plan.Deliverer, source *informers.Object, ref object.Ref) (target, error) {
	p, err := plan.Make(ctx, deliverer, plan.Key{Ref: ref})
	t := target{Ref: ref, isRefused: sources.WasRefused(source, ref)}
	// The name of a copy may be another source's.
	if p.EventSubject.Ref == source.Ref() || p.EventSubject.Ref == ref && slices.Contains(p.Sources, source.Ref()) {
		t.holding = p.Holding
	}
	for _, finding := range p.Findings {
		isOwn := finding.Subject.Ref == source.Ref() || finding.Subject.Ref == ref
		t.isWaiting = t.isWaiting || isOwn && finding.Reason == plan.LaterWave
		t.rejectsData = t.rejectsData || isOwn && finding.IsWarning() && slices.Contains(plan.DataReasons, finding.Reason)
	}
	return t, err
}

// judgeWorkloads covers the open waves, and the one that opens next.
func (s Surveyor) judgeWorkloads(ctx context.Context, found *survey) (err error) {
	next := 0
	if found.Rollout != nil {
		next = found.Rollout.Open + 1
	}
	for i := range found.waves[:min(next+1, len(found.waves))] {
		var used []object.Ref
		var direct target
		for _, t := range found.waves[i].targets {
			// The indirect targets follow the one that they are filled from.
			if !t.isIndirect {
				direct = t
			}
			// Only a workload that runs on the stable value can show that it was down before the new one.
			if t.HoldsData() && t.isUpToDate() && (i < next || direct.holding == plan.HoldsStable) {
				used = append(used, t.Ref)
			}
		}
		if found.waves[i].workloads, err = s.judge.Standings(ctx, used); err != nil {
			return err
		}
	}
	return nil
}

func (s *stager) dataOfCopies(ctx context.Context, source object.Ref) (map[object.Ref]object.Data, error) {
	all := map[object.Ref]object.Data{}
	for _, cached := range s.copies.Get(source) {
		if cached.HasTooManyFields() {
			continue
		}
		o, err := s.graph.Objects.Load(ctx, cached)
		if err != nil {
			return nil, err
		}
		all[o.Ref()] = o.Data
		if lists := annotations.ListsOf(o.Content()); lists.Merged {
			all[o.Ref()] = o.Data.Without(o.Data.Without(lists.Keys...).Keys()...)
		}
	}
	return all, nil
}
