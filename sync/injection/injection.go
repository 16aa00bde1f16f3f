// Package injection keeps a CA bundle in each Secret and ConfigMap that asks for one.
package injection

import (
	"context"
	"maps"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/data/bundle"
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
const Queue = "injection"

type injector struct {
	bundle.Reader
	memory bundle.Memory
	writer writer.Writer
}

// New returns the sync function. The named Secret is the service CA.
func New(env kfsync.Env, caNamespace, caName string) kfsync.Function {
	return &injector{Reader: bundle.NewReader(env.Caches, caNamespace, caName), writer: env.Writer(Queue, metrics.Update)}
}

func isTarget(o *informers.Object) bool {
	return o.Rules.Injection() != nil || o.Rules.HasOwnError(dialect.Injecting)
}

func (i *injector) Queue() string { return Queue }

func (i *injector) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	i.memory.Reset()
	if err := plan.WatchChanges(ctx, i.Namespaces, enqueue, i.Graph.NamespaceChanged); err != nil {
		return err
	}
	return plan.WatchChanges(ctx, i.Objects.Cache, enqueue, i.objectChanged)
}

func (i *injector) objectChanged(change slim.Change[*informers.Object], work plan.Work) {
	for _, o := range change.Versions() {
		if isTarget(o) {
			work.Add(o.Ref(), plan.LaneBeside(o.Ref(), i.FirstSource(o.Ref(), o.Rules.Injection())))
		}
		if target, hasData := loaded.FromCache(o); hasData {
			i.remember(target)
		}
	}
	i.Graph.ObjectChanged(change, work)
}

func (i *injector) remember(target *loaded.Object) {
	if injection := target.Rules.Injection(); injection != nil {
		i.memory.Saw(target.Ref(), injection, target.Data[injection.Key])
	}
}

func (i *injector) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	if key.Job != plan.SyncTarget {
		return i.Graph.PlanJob(key, isTarget), nil
	}
	cached := i.Objects.Alive(key.Ref)
	if cached == nil || !isTarget(cached) {
		return plan.Plan{Recheck: i.memory.Gone(key.Ref)}, nil
	}
	p, err := i.planTarget(ctx, cached)
	p.Sources = i.SourcesOf(cached.Rules.Injection())
	return p, err
}

func (i *injector) planTarget(ctx context.Context, cached *informers.Object) (plan.Plan, error) {
	subject := plan.About(cached)
	if err := cached.Rules.Err(dialect.Injecting); err != nil {
		return plan.Only(subject.Invalid(err)), nil
	}
	if cached.IsControlled() {
		return plan.Only(subject.Warning(plan.UnsupportedTarget, "a token or a Helm release belongs to its controller; ask for the bundle in another Secret")), nil
	}
	offered, err := i.ReadFor(ctx, cached)
	p := plan.Plan{EventSubject: subject, TargetVersion: &cached.ResourceVersion, Findings: offered.Findings, Expiries: offered.Expiries}
	if err != nil || !offered.IsComplete() {
		return p, err
	}

	target, err := loaded.Of(ctx, i.Objects, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	// The handler sees no data of a target that is too large for the cache.
	if target.Cached() != cached {
		i.remember(target)
	}
	injection := target.Rules.Injection()
	d, err := decide(target, offered, i.memory.OrLast(cached.Ref(), target.Data[injection.Key]), time.Now())
	p.Findings, p.Recheck = append(p.Findings, d.findings...), d.changesIn
	if d.keys != nil {
		p.DesiredState = plan.FingerprintOf(append(injection.Keys(), d.keys[injection.Key].Reveal())...)
		p.Steps = []plan.Step{i.step(target, d.keys)}
	}
	return p, err
}

func (i *injector) step(target *loaded.Object, keys object.Data) plan.Step {
	from := i.FirstSource(target.Ref(), target.Rules.Injection())
	content := target.Content()
	content.Data = content.Data.With(keys)
	if maps.Equal(content.Data, target.Data) {
		return plan.InSyncStep(from, target.Ref())
	}
	return plan.Step{
		Action: plan.Update, Source: from, Target: target.Ref(),
		Why:     plan.Because(plan.OutOfDate, "the bundle differs from the certificates of its sources"),
		Content: &content,
		Write:   func(ctx context.Context) error { return i.writer.Update(ctx, target, content) },
	}
}
