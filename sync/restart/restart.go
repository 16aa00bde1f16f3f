// Package restart rolls a workload when the data that its pods use changes, a few namespaces at a time.
// It compares that data with a mark on the workload, so it needs to have seen no event. To see what becomes of a workload, start at
// decide. Who may restart now is in admit.go.
package restart

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/ownsecret"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "restart"

// The jobs besides plan.SyncTarget.
const (
	// checkKey reads the key, and creates it if there is none.
	checkKey plan.Job = "check key"
	// admitWaiting passes a source's free slots on, and reports if none comes free.
	admitWaiting plan.Job = "admit waiting"
)

type restarter struct {
	*config.Config
	graph     sources.Graph
	workloads informers.Cache[*workloads.Workload]
	indexes
	factory    *factory.Factory
	writer     writer.Writer
	keyring    *keyring
	signingKey atomic.Pointer[signingKey]
	store      *store
	// starting makes a restart count before the next one is admitted.
	starting sync.Mutex
}

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, cfg *config.Config) plan.NewController {
	newRestarter := prepare(caches, w, cfg)
	return func() plan.Controller { return newRestarter() }
}

// prepare asks for the caches, and returns what makes a restarter that knows of no workload yet.
func prepare(caches *informers.Caches, w writer.Writer, cfg *config.Config) func() *restarter {
	graph, workloads := sources.GraphOf(caches), workloads.Watch(caches.Factory(), caches.Dialects())
	indexes := newIndexes(workloads, graph.Objects.Cache, caches.Dialects())
	return func() *restarter {
		return &restarter{
			Config:    cfg,
			graph:     graph,
			workloads: workloads,
			indexes:   indexes,
			writer:    w,
			factory:   caches.Factory(),
			keyring:   &keyring{Secret: ownsecret.At(caches, cfg.RestartKey()), objects: graph.Objects},
			store:     newStore(),
		}
	}
}

func (r *restarter) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	switch key.Job {
	case checkKey:
		return r.planKey(ctx)
	case admitWaiting:
		return r.planAdmission(ctx, key.Ref)
	}
	known := r.store.get(key.Ref)
	if _, unknown := r.workloads.Lookup(key.Ref); unknown != nil || known.workload == nil || known.isHidden {
		return plan.Plan{}, nil //nolint:nilerr // The queue namespaces reports an unknown namespace.
	}
	s, err := r.observe(ctx, known)
	if err != nil {
		return plan.Plan{}, err
	}
	d := decide(s)
	p := r.planOf(s, d)
	p.Next = r.keepNotes(known.workload, d.notes)
	return p, nil
}

// keepNotes returns the jobs for the sources that the workload has begun or ceased to wait for.
func (r *restarter) keepNotes(w *workloads.Workload, next notes) plan.Work {
	before := r.store.update(w.Ref(), func(known *record) {
		// The handler has queued a newer version.
		if known.workload == w {
			known.notes = next
		}
	})
	work := plan.Work{}
	if before.waitsFor != nil && next.waitsFor != nil && *before.waitsFor == *next.waitsFor {
		return work
	}
	for _, p := range []*pool{before.waitsFor, next.waitsFor} {
		if p != nil {
			addAdmission(work, p.source)
		}
	}
	return work
}

func (r *restarter) planOf(s situation, d *decision) plan.Plan {
	w := s.workload
	p := plan.Plan{EventSubject: plan.About(w), TargetVersion: &w.ResourceVersion, Findings: d.findings, Delay: d.delay, Recheck: d.recheck}
	for _, f := range s.followed {
		p.Sources = append(p.Sources, f.ref.In(w.Namespace))
	}
	if s.data.afterRestart.KeyTag != "" {
		p.DesiredState = plan.FingerprintOf(s.data.afterRestart.String(), s.marks.Rollout.String())
	}
	switch {
	case d.marks != nil:
		p.Steps = []plan.Step{r.markStep(w, append(p.Sources, w.Ref())[0], d)}
	case d.restart != nil:
		p.Steps = []plan.Step{r.restartStep(s, d)}
	case d.isInSync && len(p.Sources) > 0:
		p.Steps = []plan.Step{plan.InSyncStep(p.Sources[0], w.Ref())}
	}
	return p
}
