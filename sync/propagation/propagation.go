// Package propagation fills a Secret or ConfigMap that asks for another's data,
// if that one consents. It never creates or deletes an object.
package propagation

import (
	"context"
	"maps"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/data/flow"
	"github.com/keyferry/keyferry/internal/data/source"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/engine/writer"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/loaded"
	"github.com/keyferry/keyferry/internal/watch/slim"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = "propagation"

// scope is the annotations whose mistakes this function reports.
const scope = dialect.Pulling | dialect.Consenting

// checkGrants is the job that reports on a Namespace. The others are package flow's.
const checkGrants plan.Job = "check grants"

type propagator struct {
	objects    informers.Objects
	namespaces informers.Cache[*informers.Namespace]
	graph      flow.Graph
	writer     writer.Writer
}

// New returns the sync function.
func New(env kfsync.Env) kfsync.Function {
	objects, namespaces := env.Caches.Objects(), env.Caches.Namespaces()
	graph := flow.NewGraph(objects, namespaces, env.Caches.Factory().Scope)
	return &propagator{objects: objects, namespaces: namespaces, graph: graph, writer: env.Writer(Queue, metrics.Update)}
}

func isTarget(o *informers.Object) bool {
	return len(o.Rules.Pulls()) > 0 || o.Rules.HasOwnError(scope)
}

// mayBeFilled is false beside an invalid injection too, because nobody can tell which key the pull must leave to it.
func mayBeFilled(rules *dialect.Rules) bool {
	return len(rules.Pulls()) > 0 && rules.Err(dialect.Pulling|dialect.Injecting) == nil
}

func (p *propagator) Queue() string { return Queue }

func (p *propagator) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	if err := plan.WatchChanges(ctx, p.namespaces, enqueue, p.namespaceChanged); err != nil {
		return err
	}
	return plan.WatchChanges(ctx, p.objects.Cache, enqueue, p.objectChanged)
}

func (p *propagator) namespaceChanged(change slim.Change[*informers.Namespace], work plan.Work) {
	for _, namespace := range change.Versions() {
		if namespace.Grants.Err != nil {
			work[plan.Key{Ref: namespace.Ref(), Job: checkGrants}] = plan.LaneOf(namespace.Ref())
		}
	}
	p.graph.NamespaceChanged(change, work)
}

func (p *propagator) objectChanged(change slim.Change[*informers.Object], work plan.Work) {
	for _, o := range change.Versions() {
		if isTarget(o) {
			work.Add(o.Ref(), laneOf(o))
		}
	}
	p.graph.ObjectChanged(change, work)
}

func laneOf(target *informers.Object) plan.Lane {
	if pulls := target.Rules.Pulls(); len(pulls) > 0 {
		return plan.LaneBeside(target.Ref(), pulls[0].Source)
	}
	return plan.LaneOf(target.Ref())
}

func (p *propagator) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	switch {
	case key.Job == checkGrants:
		return planGrants(p.namespaces.Get(key.Ref)), nil
	case key.Job != plan.SyncTarget:
		return p.graph.PlanJob(key, isTarget), nil
	}
	cached, namespace := p.objects.Alive(key.Ref), p.namespaces.Get(object.NamespaceRef(key.Namespace))
	if cached == nil || !isTarget(cached) || namespace == nil || namespace.Terminating {
		return plan.Plan{}, nil
	}
	result := plan.Plan{EventSubject: plan.About(cached), TargetVersion: &cached.ResourceVersion}
	if pulls := cached.Rules.Pulls(); len(pulls) > 0 {
		result.Sources = []object.Ref{pulls[0].Source}
	}
	if err := cached.Rules.Err(scope); err != nil {
		result.Findings = append(result.Findings, result.EventSubject.Invalid(err))
	}
	// An invalid consent is reported above, but holds up only the objects that pull from this one.
	if !mayBeFilled(cached.Rules) {
		return result, nil
	}

	s, err := p.observe(ctx, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	d := decide(s)
	result.Findings = append(result.Findings, d.findings...)
	result.Expiries = source.Expiries(s.source)
	if d.content != nil {
		result.DesiredState = plan.FingerprintOf(append(d.content.Data.Keys(), string(s.source.UID), s.source.ResourceVersion)...)
		result.Steps = []plan.Step{p.step(s, d)}
	}
	return result, nil
}

func planGrants(namespace *informers.Namespace) plan.Plan {
	if namespace == nil || namespace.Terminating || namespace.Grants.Err == nil {
		return plan.Plan{}
	}
	return plan.Only(plan.About(namespace).Invalid(namespace.Grants.Err))
}

// observe gathers all that bears on a target. A source that does not consent is never read.
func (p *propagator) observe(ctx context.Context, cached *informers.Object) (situation, error) {
	subject := plan.About(cached)
	cachedSource, pull := p.graph.PullSource(cached)
	if cachedSource == nil {
		return situation{refusal: new(p.graph.Refusal(subject, cached.Rules.Pulls()[0]))}, nil
	}
	comesBack, pastLimit := p.graph.Trace(cached)
	if pastLimit != nil {
		return situation{refusal: new(subject.PastLimit(pastLimit))}, nil
	}
	target, err := loaded.Of(ctx, p.objects, cached)
	if err != nil {
		return situation{}, err
	}
	from, err := loaded.Of(ctx, p.objects, cachedSource)
	return situation{target: target, source: from, pull: pull, inCycle: comesBack && p.graph.PullIsInCycle(cached)}, err
}

func (p *propagator) step(s situation, d decision) plan.Step {
	content := *d.content
	if content.Equal(s.target.Content()) {
		return plan.InSyncStep(s.source.Ref(), s.target.Ref())
	}
	step := plan.Step{
		Action: plan.Update, Source: s.source.Ref(), Target: s.target.Ref(),
		Why:     plan.Because(plan.OutOfDate, "the mark that lists the pulled keys is not current"),
		Content: &content,
		Write:   func(ctx context.Context) error { return p.writer.Update(ctx, s.target, content) },
	}
	if !maps.Equal(content.Data, s.target.Data) {
		step.Why = plan.Because(plan.OutOfDate, "the target's data differs from the source's")
		step.Events = slices.Concat(d.overwrites, []plan.Event{
			plan.About(s.target).Event(plan.NormalEvent, plan.PropagatedDataFrom, "Filled from %s", s.source.Ref()),
			plan.About(s.source).Event(plan.NormalEvent, plan.PropagatedDataTo, "Filled %s", s.target.Ref()),
		})
	}
	return step
}
