// Package waves keeps the history of each source with waves, and opens a wave when the value has passed the earlier ones. It writes only
// histories: the queues that fill targets go by those, as sources.WaitFor says. survey.go gathers the evidence, and advance.go decides.
package waves

import (
	"context"
	"sync"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "waves"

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
	config  *config.Config
	graph   sources.Graph
	copies  factory.Index[object.Ref, *informers.Object]
	ordered factory.Subset[*informers.Object]
	writer  writer.Writer
	// others are the other sync functions, of which the Deliverers are asked for their plans.
	others []plan.Function
	judge  Judge

	mu sync.Mutex
	// paused has the last report on each source with many targets, which stands until its next survey may begin.
	paused map[object.Ref]pause
}

type pause struct {
	report plan.Plan
	until  time.Time
}

// New returns the sync function. The judge is nil while the queue restart is off, and waves then go by the targets and the soak alone.
func New(caches *informers.Caches, w writer.Writer, cfg *config.Config, others []plan.Function, judge Judge) plan.NewController {
	graph := sources.GraphOf(caches)
	copies := sources.Copies(graph.Objects.Cache)
	ordered := factory.NewSubset(graph.Objects.Cache, "ordered", func(o *informers.Object) bool { return o.Rules.HasWaves() })
	return func() plan.Controller {
		return &stager{config: cfg, graph: graph, copies: copies, ordered: ordered, writer: w, others: others, judge: judge, paused: map[object.Ref]pause{}}
	}
}

// deliverers returns new controllers, so that what they note while they plan lasts for one survey only.
func (s *stager) deliverers() []plan.Deliverer {
	var all []plan.Deliverer
	for _, function := range s.others {
		if deliverer, delivers := function.NewController().(plan.Deliverer); delivers {
			all = append(all, deliverer)
		}
	}
	return all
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
		s.paused[key.Ref] = pause{plan.Plan{Findings: p.Findings, WaitingCopies: p.WaitingCopies}, time.Now().Add(surveyPause * took)}
	}
	return p, err
}

func (s *stager) planSource(ctx context.Context, ref object.Ref) (plan.Plan, error) {
	cached, kept := s.graph.Objects.Alive(ref), s.graph.Objects.Get(annotations.HistoryRef(ref))
	// The history of a source that is gone is the garbage collector's.
	if cached == nil || cached.IsControlled() || !cached.Rules.HasWaves() && kept == nil || cached.Rules.Err(annotations.Rotating) != nil {
		return plan.Plan{}, nil //nolint:nilerr // The queue replication reports an invalid annotation.
	}
	source, err := informers.Load(ctx, s.graph.Objects, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	stage, err := sources.StageOf(ctx, s.graph.Objects, source)
	if err != nil {
		return plan.Plan{}, err
	}
	if _, err := sources.Export(source); err != nil {
		return plan.Plan{}, nil //nolint:nilerr // A value that no target can get is no value to record, and the other queues report it.
	}

	var d decision
	switch {
	case source.Rules.HasWaves():
		found, err := s.survey(ctx, cached, source, stage)
		if err != nil {
			return plan.Plan{}, err
		}
		d = decide(found)
	case stage.History == nil:
		return plan.Plan{}, nil
	default:
		d = decideWithoutWaves(stage, time.Now())
	}
	return s.planOf(cached, stage, d), nil
}
