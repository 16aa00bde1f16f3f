// Package replication pushes copies of a Secret or ConfigMap to the namespaces
// that its annotations select, and takes over the copies of keyferry's predecessors.
package replication

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/writer"
)

// Queue is the function's name.
const Queue = "replication"

// Policy is what the flags say about pushing.
type Policy struct {
	Dialects            dialect.Set
	SourceNamespaces    match.List
	ProtectedNamespaces match.List
	DeletionDelay       time.Duration
}

type replicator struct {
	policy     Policy
	objects    informers.Objects
	namespaces informers.Cache[*informers.Namespace]
	// sources finds a source by the name of its copies, or by anySource.
	sources informers.Index[*informers.Object]
	// copies finds a copy by its source, by its namespace, or by its name while it is a predecessor's.
	copies informers.Index[*informers.Object]
	writer writer.Writer
}

var anySource = object.Ref{Name: "*"}

// anywhere stands for the objects of one kind and name in all namespaces.
func anywhere(kind object.Kind, name string) object.Ref {
	return object.Ref{Kind: kind, Name: name}
}

// New returns the sync function.
func New(env kfsync.Env, policy Policy) kfsync.Function {
	objects := env.Caches.Objects()
	return &replicator{
		policy:     policy,
		objects:    objects,
		namespaces: env.Caches.Namespaces(),
		sources:    objects.Index("sources", indexSource),
		copies:     objects.Index("copies", indexCopy),
		writer:     env.Writer(Queue, metrics.Create, metrics.Update, metrics.Delete),
	}
}

func indexSource(o *informers.Object) []object.Ref {
	var refs []object.Ref
	for _, push := range o.Rules.Pushes {
		refs = append(refs, anySource, anywhere(o.Ref().Kind, push.Name))
	}
	return refs
}

func indexCopy(o *informers.Object) []object.Ref {
	switch ref := o.Ref(); {
	case o.Rules.Copy != nil:
		return []object.Ref{ref.Home(), o.Rules.Copy.Source}
	case o.Rules.IsCopy():
		return []object.Ref{ref.Home(), anywhere(ref.Kind, ref.Name)}
	}
	return nil
}

func (r *replicator) Queue() string { return Queue }

func (r *replicator) Plan(_ context.Context, key plan.Key) (plan.Plan, error) {
	switch {
	case key.Kind == object.Namespace:
		return planNamespace(r.namespaces.Get(key.Ref)), nil
	case key.AsSource:
		return r.planSource(r.objects.Get(key.Ref)), nil
	}
	s := r.observe(key.Ref)
	decided := r.policy.decide(s)
	p := plan.Plan{Findings: decided.findings, Owner: decided.source, Intent: decided.intent, Seen: s.current, Delay: decided.delay}
	if decided.action != "" {
		p.Steps = []plan.Step{{Action: decided.action, Source: decided.source.Ref, Target: s.target, Write: r.write(s, decided)}}
	}
	return p, nil
}

func planNamespace(namespace *informers.Namespace) plan.Plan {
	if namespace == nil || namespace.Terminating || namespace.Admission.Invalid == nil {
		return plan.Plan{}
	}
	return plan.Only(plan.About(namespace).Invalid(namespace.Admission.Invalid))
}

// observe gathers from the caches all that bears on a target.
func (r *replicator) observe(target object.Ref) situation {
	s := situation{
		target:    target,
		namespace: r.namespaces.Get(target.Home()),
		current:   r.objects.Get(target),
		sources:   r.sources.Referrers(anywhere(target.Kind, target.Name)),
	}
	if marks := s.marks(); marks != nil {
		s.holder = r.objects.Alive(marks.Source)
		// Two looks at a moving cache must not yield two versions of one source.
		s.sources = slices.DeleteFunc(s.sources, func(o *informers.Object) bool { return o.Ref() == marks.Source })
		if s.holder != nil {
			s.sources = append(s.sources, s.holder)
		}
	}
	return s
}

func (r *replicator) write(s situation, decided decision) func(context.Context) error {
	if decided.action == plan.InSync {
		return nil
	}
	return func(ctx context.Context) error {
		if marks := s.marks(); marks != nil && s.holder == nil {
			if err := r.confirmGone(ctx, marks.Source); err != nil {
				return err
			}
		}
		switch decided.action {
		case plan.Create:
			return r.writer.Create(ctx, s.target, decided.content)
		case plan.Replace:
			return r.writer.Replace(ctx, s.current, decided.content)
		case plan.Delete:
			return r.writer.Delete(ctx, s.current)
		default:
			return r.writer.Update(ctx, s.current, decided.content)
		}
	}
}

// confirmGone asks the server, since a cache that lags must not cost a copy.
func (r *replicator) confirmGone(ctx context.Context, source object.Ref) error {
	live, err := r.objects.Read(ctx, source)
	if live != nil {
		return fmt.Errorf("%w: %s exists", plan.ErrOutdated, source)
	}
	return err
}
