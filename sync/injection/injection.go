// Package injection keeps a CA bundle in each ConfigMap that asks for one.
package injection

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/slim"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/internal/flow"
	"github.com/keyferry/keyferry/sync/internal/loaded"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/source"
	"github.com/keyferry/keyferry/sync/internal/writer"
)

// Queue is the function's name.
const Queue = "injection"

type injector struct {
	serviceCA        object.Ref
	objects          informers.Objects
	namespaces       informers.Cache[*informers.Namespace]
	graph            flow.Graph
	serviceCATargets slim.Subset[*informers.Object]
	writer           writer.Writer
}

// New returns the sync function. The named Secret is the service CA.
func New(env kfsync.Env, caNamespace, caName string) kfsync.Function {
	// An installation that runs only this queue may have no rights on Namespaces. Grants have no effect then.
	objects, namespaces := env.Caches.Objects(), env.Caches.NamespacesIfPermitted()
	return &injector{
		serviceCA:  object.Ref{Kind: object.Secret, Namespace: caNamespace, Name: caName},
		objects:    objects,
		namespaces: namespaces,
		graph:      flow.NewGraph(objects, namespaces),
		serviceCATargets: slim.NewSubset(objects.Cache, "serviceCATargets", func(o *informers.Object) bool {
			injection := o.Rules.Injection()
			return injection != nil && injection.ServiceCA
		}),
		writer: env.Writer(Queue, metrics.Update),
	}
}

func isTarget(o *informers.Object) bool {
	return o.Rules.Injection() != nil || o.Rules.HasOwnError(dialect.Injecting)
}

// firstSource is the source that a target is queued and listed under, or else the target itself.
func (i *injector) firstSource(target *informers.Object) object.Ref {
	switch injection := target.Rules.Injection(); {
	case injection == nil:
		return target.Ref()
	case injection.ServiceCA:
		return i.serviceCA
	default:
		return injection.From[0].Source
	}
}

func (i *injector) Queue() string { return Queue }

func (i *injector) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	if err := plan.Watch(ctx, i.namespaces, enqueue, i.namespaceChanged); err != nil {
		return err
	}
	return plan.Watch(ctx, i.objects.Cache, enqueue, i.objectChanged)
}

func (i *injector) namespaceChanged(namespace *informers.Namespace, work plan.Work) {
	for _, affected := range i.graph.AffectedBy(namespace) {
		if isTarget(affected) {
			work.Add(affected.Ref(), plan.LaneOf(namespace.Ref()))
		}
	}
}

func (i *injector) objectChanged(o *informers.Object, work plan.Work) {
	if isTarget(o) {
		work.Add(o.Ref(), plan.LaneOf(i.firstSource(o)))
	}
	if o.Ref() == i.serviceCA {
		plan.AddAll(work, i.serviceCATargets.List(), plan.LaneOf(i.serviceCA))
	}
	for _, dependent := range i.graph.Downstream(o.Ref()) {
		if isTarget(dependent) {
			work.Add(dependent.Ref(), plan.LaneOf(o.Ref()))
		}
	}
}

func (i *injector) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	cached := i.objects.Alive(key.Ref)
	if cached == nil || !isTarget(cached) {
		return plan.Plan{}, nil
	}
	if err := cached.Rules.Err(dialect.Injecting); err != nil {
		return plan.Only(plan.About(cached).Invalid(err)), nil
	}
	target, err := loaded.Of(ctx, i.objects, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	sources, err := i.resolveSources(ctx, cached)
	if err != nil {
		return plan.Plan{}, err
	}

	d := decide(target, sources, time.Now())
	p := plan.Plan{EventSubject: plan.About(target), TargetVersion: &target.ResourceVersion, Findings: d.findings, Recheck: d.nextExpiry}
	var objects []*loaded.Object
	for _, s := range sources {
		objects = append(objects, s.object)
	}
	p.Expiries = source.Expiries(objects...)
	if !d.bundle.Empty() {
		p.DesiredState = plan.FingerprintOf(target.Rules.Injection().Key, d.bundle.Reveal())
		p.Steps = []plan.Step{i.step(target, d.bundle)}
	}
	return p, nil
}

func (i *injector) step(target *loaded.Object, bundle object.Value) plan.Step {
	from, key := i.firstSource(target.Cached()), target.Rules.Injection().Key
	if target.Data[key] == bundle {
		return plan.InSyncStep(from, target.Ref())
	}
	content := target.Content()
	content.Data = content.Data.With(object.Data{key: bundle})
	return plan.Step{
		Action: plan.Update, Source: from, Target: target.Ref(),
		Why:   plan.Because(plan.OutOfDate, "the bundle differs from the certificates of its sources"),
		Write: func(ctx context.Context) error { return i.writer.Update(ctx, target, content) },
	}
}

// resolveSources finds the sources of the target's bundle, in order. One that does not consent is never read.
func (i *injector) resolveSources(ctx context.Context, target *informers.Object) ([]resolvedSource, error) {
	var sources []resolvedSource
	injection := target.Rules.Injection()
	if injection.ServiceCA {
		ca, err := loaded.Get(ctx, i.objects, i.serviceCA)
		if err != nil {
			return nil, err
		}
		// Whoever may push a copy into the CA's namespace must not choose what the cluster trusts.
		if ca != nil && ca.Rules.IsCopy() {
			ca = nil
		}
		from := dialect.CASource{Pull: dialect.Pull{Source: i.serviceCA}, Key: corev1.TLSCertKey}
		sources = append(sources, resolvedSource{CASource: from, isServiceCA: true, object: ca})
	}
	for _, from := range injection.From {
		cached := i.graph.CASource(target, from)
		if cached == nil {
			sources = append(sources, resolvedSource{CASource: from, refusal: new(i.graph.Refusal(target, from.Pull))})
			continue
		}
		o, err := loaded.Of(ctx, i.objects, cached)
		if err != nil {
			return nil, err
		}
		sources = append(sources, resolvedSource{
			CASource:     from,
			object:       o,
			inCycle:      i.graph.InjectionIsInCycle(target, from),
			reliesOnPull: !i.graph.AllowsOnlyInjection(cached, from, target.Ref()),
		})
	}
	return sources, nil
}
