// Package replication pushes copies of a Secret or ConfigMap to the namespaces
// that its annotations select, and adopts the copies of keyferry's predecessors.
// To see what becomes of a copy, start at decisionTable.
package replication

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "replication"

// The jobs besides plan.SyncTarget.
const (
	// These queue targets. They are jobs, so that the time they take counts towards one tenant's share.
	findTargets plan.Job = "find targets"
	findSources plan.Job = "find sources"

	// These report on an object once, and not once per target.
	checkSource    plan.Job = "check source"
	countCopies    plan.Job = "count copies"
	checkNamespace plan.Job = "check namespace"
	checkSlips     plan.Job = "check slips"
	checkAllSlips  plan.Job = "check all slips"
)

type replicator struct {
	config     *config.Config
	parser     annotations.Parser
	listed     informers.Cache[*informers.Namespace]
	objects    informers.Objects
	namespaces informers.Cache[*informers.Namespace]
	census     *informers.Census
	indexes
	writer writer.Writer

	// memory lasts as long as the process.
	memory   *sourceMemory
	counters counters
	warned   warnedTargets
	// allSlipsPlanned needs no lock, since only the one key of checkAllSlips uses it.
	allSlipsPlanned time.Time
}

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, cfg *config.Config) plan.NewController {
	objects, namespaces := caches.Objects(), caches.Namespaces()
	indexes := newIndexes(objects.Cache, namespaces, cfg.SourceNamespaces)
	census, memory := caches.Census(), &sourceMemory{sources: map[object.Ref]*lastSeen{}, copies: indexes.copiesBySource}
	factory.Observe(objects.Cache, memory.record)
	return func() plan.Controller {
		return &replicator{
			config:     cfg,
			parser:     caches.Parser(),
			listed:     caches.ListedNamespaces(),
			objects:    objects,
			namespaces: namespaces,
			census:     census,
			indexes:    indexes,
			writer:     w,
			memory:     memory,
			counters:   counters{bySource: map[object.Ref]*counter{}},
			warned:     warnedTargets{byName: map[copyName]sets.Set[string]{}, byNamespace: map[string]sets.Set[copyName]{}},
		}
	}
}

func (r *replicator) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	switch key.Job {
	case findTargets:
		return r.findTargets(ctx, key.Ref)
	case findSources:
		return r.findSources(ctx, key.Tenant, key.Name)
	case checkNamespace:
		return planNamespace(r.namespaces.Get(key.Ref)), nil
	case checkSource:
		return r.planSource(ctx, key.Ref)
	case checkSlips:
		return r.planSlips(ctx, key.Ref)
	case checkAllSlips:
		return r.planAllSlips(), nil
	case countCopies:
		return r.planUnwantedCopies(ctx, key.Ref)
	default:
		return r.planTarget(ctx, key.Ref)
	}
}

func planNamespace(namespace *informers.Namespace) plan.Plan {
	if namespace == nil || namespace.Terminating || namespace.Admission.Err == nil {
		return plan.Plan{}
	}
	return plan.Only(plan.About(namespace).Invalid(namespace.Admission.Err))
}

func (r *replicator) planTarget(ctx context.Context, target object.Ref) (plan.Plan, error) {
	s, err := r.observe(ctx, target)
	if err != nil {
		return plan.Plan{}, err
	}
	d := decide(s)
	p := plan.Plan{Findings: d.findings, EventSubject: d.source, Delay: d.delay, Recheck: d.recheck, Next: plan.Work{}, DesiredState: d.desiredState, TargetVersion: new(s.targetVersion()), Holding: d.holding}
	if d.action != "" {
		p.Steps = []plan.Step{r.step(s, d)}
	}
	if s.marks != nil {
		p.Sources, p.TargetChanged = s.existing.Rules.Fills().Sources(), s.existing.Changed()
	}

	if d.prunableAs != "" {
		p.Prunable = r.prunable(s, d.prunableAs)
	}
	if s.isUnwanted() {
		addCount(p.Next, s.marks.Source)
	}
	p.Incomplete = !r.recordWarnings(s, d)
	return p, nil
}

func (r *replicator) step(s *situation, d decision) plan.Step {
	if d.action == plan.InSync {
		return plan.InSyncStep(d.source.Ref, s.target)
	}
	step := plan.Step{
		Action: d.action, Source: d.source.Ref, Target: s.target, Why: d.why, Events: d.events,
		Write: func(ctx context.Context) error {
			err := r.write(ctx, s, d)
			if errors.Is(err, object.ErrRefused) && d.dataFrom != nil {
				sources.NoteRefusal(d.dataFrom, s.target)
			}
			return err
		},
	}
	if d.action != plan.Delete {
		step.Content = &d.content
	}
	return step
}

func (r *replicator) write(ctx context.Context, s *situation, d decision) error {
	if d.removal != "" && s.source.current == nil {
		if err := s.count.absence.confirm(ctx, r.objects, s.marks.Source); err != nil {
			return err
		}
	}
	if d.dataFrom != nil && d.dataFrom.Namespace != s.target.Namespace {
		// The namespace may have lost a label or shut the source out, just before this version of the source was written.
		if err := r.objects.ConfirmNamespace(ctx, s.namespace, d.dataFrom); err != nil {
			return writer.Classify(err)
		}
	}
	switch d.action {
	case plan.Create:
		return r.writer.Create(ctx, s.target, d.content)
	case plan.Replace:
		return r.writer.Replace(ctx, s.marked, d.content)
	case plan.Delete:
		return r.writer.Delete(ctx, s.marked)
	default:
		return r.writer.Update(ctx, s.marked, d.content)
	}
}
