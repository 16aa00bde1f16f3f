// Package injection keeps a CA bundle in each ConfigMap that asks for one.
package injection

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/source"
	"github.com/keyferry/keyferry/sync/internal/writer"
)

// Queue is the function's name.
const Queue = "injection"

type injector struct {
	serviceCA dialect.CASource
	objects   informers.Objects
	// targets finds a ConfigMap by each source of its bundle.
	targets informers.Index[*informers.Object]
	writer  writer.Writer
}

// New returns the sync function. The named Secret is the service CA.
func New(env kfsync.Env, caNamespace, caName string) kfsync.Function {
	i := &injector{objects: env.Caches.Objects(), writer: env.Writer(Queue, metrics.Update)}
	i.serviceCA.Source = object.Ref{Kind: object.Secret, Namespace: caNamespace, Name: caName}
	i.serviceCA.Key = corev1.TLSCertKey
	i.targets = i.objects.Index("injection targets", func(o *informers.Object) []object.Ref {
		var refs []object.Ref
		for _, from := range i.sourcesOf(o) {
			refs = append(refs, from.Source)
		}
		return refs
	})
	return i
}

func (i *injector) sourcesOf(target *informers.Object) []dialect.CASource {
	switch injection := target.Rules.Injection; {
	case injection == nil:
		return nil
	case injection.ServiceCA:
		return slices.Concat([]dialect.CASource{i.serviceCA}, injection.From)
	default:
		return injection.From
	}
}

func (i *injector) Queue() string { return Queue }

func (i *injector) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	return plan.Watch(ctx, i.objects.Cache, enqueue, func(o *informers.Object, work plan.Work) {
		if sources := i.sourcesOf(o); len(sources) > 0 {
			work.Add(o.Ref(), sources[0].Source)
		} else if o.Rules.Concerns(dialect.Injecting) {
			work.Add(o.Ref(), o.Ref())
		}
		// Indirect targets too, since the change may have closed or broken a cycle.
		plan.AddAll(work, i.targets.Dependents(o.Ref()), o.Ref())
	})
}

func (i *injector) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	target := i.objects.Alive(key.Ref)
	if target == nil {
		return plan.Plan{}, nil
	}
	subject := plan.About(target)
	if err := target.Rules.Invalid(dialect.Injecting); err != nil {
		return plan.Only(subject.Invalid(err)), nil
	}
	origins, err := i.observe(ctx, target)
	if err != nil || len(origins) == 0 {
		return plan.Plan{}, err
	}

	decided := decide(target, origins, time.Now())
	p := plan.Plan{Owner: subject, Seen: target, Findings: decided.findings, Recheck: decided.nextExpiry}
	var holders []*informers.Object
	for _, o := range origins {
		holders = append(holders, o.holder)
	}
	p.Expiries = source.Expiries(holders...)
	if len(decided.findings) == 0 {
		injected := target.Rules.Injection.Key
		content := target.Content()
		content.Data = content.Data.With(object.Data{injected: decided.bundle})
		p.Intent = plan.IntentOf(injected, decided.bundle.Reveal())
		p.Steps = []plan.Step{plan.Fill(origins[0].Source, target, content, func(ctx context.Context) error { return i.writer.Update(ctx, target, content) })}
	}
	return p, nil
}

// observe finds what each source holds. One that does not consent is never read.
func (i *injector) observe(ctx context.Context, target *informers.Object) ([]origin, error) {
	var origins []origin
	for _, from := range i.sourcesOf(target) {
		o := origin{CASource: from, serviceCA: from == i.serviceCA}
		if o.serviceCA {
			loaded, err := i.objects.Load(ctx, from.Source)
			if err != nil {
				return nil, err
			}
			// Whoever may push a copy into the CA's namespace must not choose the cluster's trust.
			if loaded != nil && !loaded.Rules.IsCopy() {
				o.holder = loaded
			}
		} else {
			o.holder = i.consenting(from, target)
			o.cyclic = i.feeds(target, from, target, map[object.Ref]bool{})
		}
		origins = append(origins, o)
	}
	return origins, nil
}

func (i *injector) consenting(from dialect.CASource, target *informers.Object) *informers.Object {
	if holder := i.objects.Alive(from.Source); holder != nil && holder.Rules.Allows(from.Pull, target.Ref(), nil) {
		return holder
	}
	return nil
}

// feeds reports whether the bundle of start flows into what reader takes from a
// source. A root that was rotated out would go round such a cycle for ever.
func (i *injector) feeds(start *informers.Object, from dialect.CASource, reader *informers.Object, seen map[object.Ref]bool) bool {
	holder := i.consenting(from, reader)
	if holder == nil || holder.Rules.Injection == nil || holder.Rules.Injection.Key != from.Key || seen[from.Source] {
		return false
	}
	seen[from.Source] = true
	return from.Source == start.Ref() ||
		slices.ContainsFunc(holder.Rules.Injection.From, func(next dialect.CASource) bool { return i.feeds(start, next, holder, seen) })
}
