// Package propagation fills a Secret or ConfigMap that asks for another's data,
// if that one consents. It never creates or deletes an object.
package propagation

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/report"
	"github.com/keyferry/keyferry/sync/internal/source"
	"github.com/keyferry/keyferry/sync/internal/writer"
)

// Queue is the function's name.
const Queue = "propagation"

// scope is the annotations whose slips this function reports.
const scope = dialect.Pulling | dialect.Consenting

type propagator struct {
	objects    informers.Objects
	namespaces informers.Cache[*informers.Namespace]
	// targets finds a target by its source or by its namespace.
	targets  informers.Index[*informers.Object]
	writer   writer.Writer
	recorder record.EventRecorder
}

// New returns the sync function.
func New(env kfsync.Env) kfsync.Function {
	objects := env.Caches.Objects()
	return &propagator{
		objects:    objects,
		namespaces: env.Caches.Namespaces(),
		targets: objects.Index("pull targets", func(o *informers.Object) []object.Ref {
			if len(o.Rules.Pulls) == 0 {
				return nil
			}
			return []object.Ref{o.Rules.Pulls[0].Source, o.Ref().Home()}
		}),
		writer:   env.Writer(Queue, metrics.Update),
		recorder: env.Recorder,
	}
}

func (p *propagator) Queue() string { return Queue }

func (p *propagator) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	// Consent can go by the labels of the target's namespace.
	if err := plan.Watch(ctx, p.namespaces, enqueue, func(namespace *informers.Namespace, work plan.Work) {
		plan.AddAll(work, p.targets.Referrers(namespace.Ref()), namespace.Ref())
	}); err != nil {
		return err
	}
	return plan.Watch(ctx, p.objects.Cache, enqueue, func(o *informers.Object, work plan.Work) {
		if len(o.Rules.Pulls) > 0 {
			work.Add(o.Ref(), o.Rules.Pulls[0].Source)
		} else if o.Rules.Concerns(scope) {
			work.Add(o.Ref(), o.Ref())
		}
		// Indirect targets too, since the change may have closed or broken a cycle.
		plan.AddAll(work, p.targets.Dependents(o.Ref()), o.Ref())
	})
}

func (p *propagator) Plan(_ context.Context, key plan.Key) (plan.Plan, error) {
	target := p.objects.Alive(key.Ref)
	if namespace := p.namespaces.Get(key.Home()); target == nil || namespace == nil || namespace.Terminating {
		return plan.Plan{}, nil
	}
	result := plan.Plan{Owner: plan.About(target), Seen: target}
	if err := target.Rules.Invalid(scope); err != nil {
		result.Findings = append(result.Findings, result.Owner.Invalid(err))
	}
	// A bad consent is reported here too, but holds up only the objects that pull from this one.
	if len(target.Rules.Pulls) == 0 || target.Rules.Freezes(dialect.Pulling) {
		return result, nil
	}

	s := p.observe(target)
	content, findings, fill := decide(s)
	result.Findings = append(result.Findings, findings...)
	result.Expiries = source.Expiries(s.source)
	if fill {
		result.Intent = plan.IntentOf(append(content.Data.Keys(), string(s.source.UID), s.source.ResourceVersion)...)
		result.Steps = []plan.Step{plan.Fill(s.source.Ref(), target, content, func(ctx context.Context) error { return p.write(ctx, s, content) })}
	}
	return result, nil
}

func (p *propagator) observe(target *informers.Object) situation {
	s := situation{target: target}
	s.source, s.pull = p.consenting(target)
	seen := map[object.Ref]bool{}
	for link := s.source; link != nil && !seen[link.Ref()]; link, _ = p.consenting(link) {
		seen[link.Ref()] = true
	}
	s.cyclic = seen[target.Ref()]
	return s
}

// consenting returns the target's source, if that exists and allows one of the pulls.
func (p *propagator) consenting(target *informers.Object) (*informers.Object, dialect.Pull) {
	if namespace := p.namespaces.Get(target.Ref().Home()); namespace != nil {
		for _, pull := range target.Rules.Pulls {
			if from := p.objects.Alive(pull.Source); from != nil && from.Rules.Allows(pull, target.Ref(), namespace.Labels) {
				return from, pull
			}
		}
	}
	return nil, dialect.Pull{}
}

func (p *propagator) write(ctx context.Context, s situation, content object.Content) error {
	if err := p.writer.Update(ctx, s.target, content); err != nil {
		return err
	}
	if !maps.Equal(content.Data, s.target.Data) {
		p.recorder.Eventf(report.Reference(plan.About(s.target)), corev1.EventTypeNormal, string(plan.PropagatedDataFrom), "Filled from %s", s.source.Ref())
		p.recorder.Eventf(report.Reference(plan.About(s.source)), corev1.EventTypeNormal, string(plan.PropagatedDataTo), "Filled %s", s.target.Ref())
	}
	return nil
}
