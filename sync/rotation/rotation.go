// Package rotation is the one writer of histories. It draws generated values, opens a wave when a value has passed the earlier ones, and records the roots
// of an overlap. The queues that fill targets go by what it has written. survey.go gathers the evidence for waves, advance.go decides on them, and generate.go on new values.
package rotation

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/leases"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/generated"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/trustbundle"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "rotation"

// surveyPause is how many times as long as a survey the pause after it is. So the work grows with the targets, and not with their square.
const surveyPause = 4

// quickSurvey is one that needs no pause.
const quickSurvey = 5 * time.Millisecond

// Judge knows the workloads that use a source's targets.
type Judge interface {
	// Trigger is the cache of the workloads. For each that changes, it calls affected with the objects that the workload may follow.
	Trigger(affected func(used object.Ref, work plan.Work)) plan.Trigger
	Standings(ctx context.Context, objects []object.Ref) ([]workloads.Standing, error)
}

type stager struct {
	Surveyor
	copies  factory.Index[object.Ref, *informers.Object]
	ordered factory.Subset[*informers.Object]
	writer  writer.Writer
	// leases has no cache while the queue clusters is off.
	leases leases.Cache
	// finder is nil while the queue propagation is off, and nothing is generated.
	finder      *generated.Finder
	overlappers []trustbundle.Overlapper

	mu sync.Mutex
	// paused has the last report on each source with many targets, which stands until its next survey may begin.
	paused map[object.Ref]pause
}

type pause struct {
	report plan.Plan
	until  time.Time
}

// Permissions says what the histories are for besides waves, which depends on the other queues.
type Permissions struct {
	Generate, RecordRoots bool
}

// New returns the sync function. The judge is nil while the queue restart is off, and waves then go by the targets and the soak alone.
func New(caches *informers.Caches, w writer.Writer, cfg *config.Config, others []plan.Function, judge Judge, may Permissions) plan.NewController {
	surveyor := NewSurveyor(caches, cfg, others, judge)
	graph := surveyor.graph
	var reports leases.Cache
	if !caches.Parser().RefusesClusters {
		reports = leases.Watch(caches.Factory())
	}
	copies := sources.Copies(graph.Objects.Cache)
	ordered := factory.NewSubset(graph.Objects.Cache, "ordered", func(o *informers.Object) bool { return o.Rules.HasWaves() })
	var finder *generated.Finder
	var overlappers []trustbundle.Overlapper
	if may.Generate {
		finder = new(generated.FinderOf(caches))
	}
	for _, function := range others {
		if overlapper, overlaps := function.NewController().(trustbundle.Overlapper); overlaps && may.RecordRoots {
			overlappers = append(overlappers, overlapper)
		}
	}
	return func() plan.Controller {
		return &stager{
			Surveyor: surveyor, copies: copies, ordered: ordered, writer: w, leases: reports,
			finder: finder, overlappers: overlappers, paused: map[object.Ref]pause{},
		}
	}
}

func (s *stager) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	s.mu.Lock()
	last := s.paused[key.Ref]
	s.mu.Unlock()
	began := time.Now()
	if began.Before(last.until) {
		last.report.Recheck = last.until.Sub(began)
		return last.report, nil
	}

	p, err := s.planSource(ctx, key.Ref)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.paused, key.Ref)
	if took := time.Since(began); err == nil && took > quickSurvey {
		s.paused[key.Ref] = pause{plan.Plan{Findings: p.Findings, Gauges: p.Gauges}, time.Now().Add(surveyPause * took)}
	}
	return p, err
}

func (s *stager) planSource(ctx context.Context, ref object.Ref) (plan.Plan, error) {
	cached, namespace := s.graph.Objects.Alive(ref), s.graph.Namespaces.Get(object.NamespaceRef(ref.Namespace))
	// The history of a source that is gone is the garbage collector's.
	if cached == nil || cached.Rules.HistoryOf != nil || namespace != nil && namespace.Terminating {
		return plan.Plan{}, nil
	}
	overlaps, err := s.overlapsOf(ctx, ref)
	if err != nil || !s.needsValues(cached) && len(overlaps) == 0 && s.graph.Objects.Get(annotations.HistoryRef(ref)) == nil {
		return plan.Plan{}, err
	}
	source, err := s.graph.Objects.Load(ctx, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	stage, err := sources.StageOf(ctx, s.graph.Objects, source)
	if err != nil {
		return plan.Plan{}, err
	}
	// Beside a newer history, the source's last value would pass for one that its owner has just put back.
	if s.graph.Objects.Get(ref) != cached {
		return plan.Plan{}, fmt.Errorf("%w: %s has changed", object.ErrOutdated, ref)
	}
	d, now := decision{next: *cmp.Or(stage.History, &history.History{})}, time.Now().UTC()
	if err := s.decideValues(ctx, cached, source, stage, &d); err != nil {
		return plan.Plan{}, err
	}
	// In a rollout, the targets that wait must not inherit the new root.
	if d.next.Rollout == nil && (!source.Rules.HasWaves() || stage.IsStable) {
		d.recordRoots(source, overlaps, now)
	}
	if s.finder == nil || source.Rules.Err(annotations.Building) != nil {
		return s.planOf(cached, stage, d), nil //nolint:nilerr // The queue propagation reports an invalid annotation, and the values stay until it is fixed.
	}
	var state *generated.State
	if s.generates(cached) {
		if state, err = s.finder.StateOf(ctx, source, stage, now); err != nil {
			return plan.Plan{}, err
		}
		// The history of an earlier object of the source's name may have what is lost, so nothing is written.
		if state.IsBlocked() {
			return plan.Plan{Recheck: generated.LossPeriod}, nil
		}
	}
	d.generate(source, stage, state, now)
	return s.planOf(cached, stage, d), nil
}

func (s *stager) generates(o *informers.Object) bool {
	return s.finder != nil && len(o.Rules.Parts().Generated) > 0 && !o.IsControlled()
}

// needsValues reports whether the source's earlier values are to be kept, for its waves, and for rollback and verify.
func (s *stager) needsValues(o *informers.Object) bool {
	return o.Rules.HasWaves() && !o.IsControlled() || s.generates(o)
}

// decideValues leaves the recorded values as they are while the source has none that a target can get. The other queues report that.
func (s *stager) decideValues(ctx context.Context, cached *informers.Object, source *informers.Loaded, stage *sources.Stage, d *decision) error {
	if _, unusable := sources.Export(source); unusable != nil || source.Rules.Err(annotations.Rotating) != nil {
		return nil //nolint:nilerr // See above.
	}
	if source.Rules.HasWaves() && !cached.IsControlled() {
		found, err := s.survey(ctx, cached, source, stage)
		if err == nil {
			d.decideWaves(found)
		}
		return err
	}
	if s.generates(cached) || stage.KeepsValues() {
		d.decideWithoutWaves(stage, s.generates(cached), time.Now().UTC())
	}
	return nil
}

func (s *stager) overlapsOf(ctx context.Context, source object.Ref) ([]trustbundle.Overlap, error) {
	var all []trustbundle.Overlap
	for _, overlapper := range s.overlappers {
		overlaps, err := overlapper.Overlaps(ctx, source)
		if err != nil {
			return nil, err
		}
		all = append(all, overlaps...)
	}
	return all, nil
}
