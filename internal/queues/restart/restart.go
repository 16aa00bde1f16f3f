// Package restart rolls a workload when the data that its pods use changes, a few namespaces at a time.
// It compares that data with a mark on the workload, so it needs to have seen no event. To see what becomes of a workload, start at decide.
package restart

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/data/flow"
	"github.com/keyferry/keyferry/internal/data/owned"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/engine/writer"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/kinds/workload"
	"github.com/keyferry/keyferry/internal/watch/scope"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = "restart"

// The jobs besides plan.SyncTarget.
const (
	// checkKey reads the key, and creates it if there is none.
	checkKey plan.Job = "check key"
	// admitWaiting passes a source's free places on, and reports if none comes free.
	admitWaiting plan.Job = "admit waiting"
)

// restartVerb counts restarts apart from the writes of marks.
const restartVerb metrics.Verb = "restart"

// Config is what the flags say.
type Config struct {
	// KeyNamespace is the daemon's own.
	KeyNamespace string
	Delay        time.Duration
	// MaxRestarts is how many namespaces may roll for one source at a time. Zero is no limit.
	MaxRestarts int
}

// KeySecret names the Secret with the key of the marks.
func (c Config) KeySecret() object.Ref {
	return object.Ref{Kind: object.Secret, Namespace: c.KeyNamespace, Name: "keyferry-restart-key"}
}

type restarter struct {
	Config
	scope     *scope.Scope
	objects   informers.Objects
	graph     flow.Graph
	workloads informers.Cache[*workload.Workload]
	indexes
	writer writer.Writer

	keySecret owned.Secret
	keys      keyHolder
	templates templateChanges
	places    places
	waiting   waitingLines
}

// New returns the sync function.
func New(env kfsync.Env, config Config) kfsync.Function {
	factory, graph := env.Caches.Factory(), flow.Of(env.Caches)
	workloads := workload.Watch(factory, env.Caches.Dialects())
	indexes := newIndexes(workloads, graph.Objects.Cache, env.Caches.Dialects())
	keySecret := owned.Reserve(env.Caches, config.KeySecret())
	return plan.NewFunction(Queue, func() plan.Term {
		return &restarter{
			Config:    config,
			scope:     factory.Scope,
			objects:   graph.Objects,
			graph:     graph,
			workloads: workloads,
			indexes:   indexes,
			writer:    env.Writer(Queue, metrics.Create, metrics.Patch, restartVerb),
			keySecret: keySecret,
			templates: templateChanges{byWorkload: map[object.Ref]templateChange{}},
			places:    places{reserved: map[object.Ref]reservation{}},
			waiting: waitingLines{
				bySource: map[object.Ref]map[string]sets.Set[object.Ref]{}, byWorkload: map[object.Ref]line{}, sources: map[placeTag]object.Ref{},
			},
		}
	})
}

func (r *restarter) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	switch key.Job {
	case checkKey:
		return r.planKey(ctx)
	case admitWaiting:
		return r.planAdmission(ctx, key.Ref)
	}
	p := plan.Plan{Next: plan.Work{}}
	waitsFor, err := r.planWorkload(ctx, r.workloads.Get(key.Ref), &p)
	if err != nil {
		return plan.Plan{}, err
	}
	for _, source := range r.waiting.move(key.Ref, waitsFor) {
		addAdmission(p.Next, source)
	}
	return p, nil
}

// planWorkload returns the source for whose places the workload waits, if it does.
func (r *restarter) planWorkload(ctx context.Context, w *workload.Workload, p *plan.Plan) (waitsFor *line, err error) {
	if w == nil || w.Rules == nil || w.Deleting() {
		return nil, nil
	}
	p.EventSubject, p.TargetVersion = plan.About(w), &w.ResourceVersion
	s, err := r.observe(ctx, w)
	if err != nil {
		return nil, err
	}
	d := decide(s)
	p.Sources, p.Findings = s.sources(), d.findings
	if len(d.changed) > 0 {
		p.Delay = plan.Delay{Duration: r.Delay, For: d.current.String()}
	}
	if d.current.KeyTag != "" {
		p.DesiredState = plan.FingerprintOf(d.current.String(), w.Rules.Marks.Rollout.String())
	}

	switch {
	case d.marks != nil:
		p.Steps = []plan.Step{r.markStep(w, p.Sources, d)}
	case d.restarts:
		return r.planRestart(s, d, p), nil
	case len(d.changed) == 0 && d.current.KeyTag != "" && len(p.Sources) > 0:
		p.Steps = []plan.Step{plan.InSyncStep(p.Sources[0], w.Ref())}
	}
	return nil, nil
}

func (r *restarter) planRestart(s situation, d decision, p *plan.Plan) (waitsFor *line) {
	w, needed := s.workload, r.placesFor(s.key, d.changed)
	if full := r.firstFull(s.key, w, needed); full != nil {
		held := plan.AboutName(d.changed[0]).Note(plan.Waiting,
			"the restart waits, since %d namespaces are rolling for %s, which is --max-restarts", r.MaxRestarts, full.source).For(w.Ref())
		held.Held = true
		p.Findings = append(p.Findings, held)
		return &full.line
	}
	p.Steps = []plan.Step{{
		Action: plan.Restart, Source: d.changed[0], Target: w.Ref(),
		Why:    plan.Because(plan.DataChanged, "the data that its pods use has changed"),
		Events: []plan.Event{plan.About(w).Event(plan.NormalEvent, plan.Restarted, "Restarted, because this has changed: %s", describe(d.changed))},
		Write:  func(ctx context.Context) error { return r.restart(ctx, s, d.current, needed) },
	}}
	return nil
}

func describe(refs []object.Ref) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = string(ref.Kind) + " " + ref.Name
	}
	return strings.Join(names, ", ")
}
