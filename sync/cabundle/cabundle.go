// Package cabundle fills the caBundle fields of the webhook configurations, CRDs and APIServices that ask for it.
package cabundle

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/cabundles"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/trustbundle"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "cabundle"

// maxBundlesSize is for all the caBundle fields of one object. etcd takes no more by default.
const maxBundlesSize = 1536 << 10

var errLargeBundles = fmt.Errorf("its caBundle fields would hold more than %d KiB together, which is the limit; inject fewer certificates", maxBundlesSize>>10)

type injector struct {
	graph   sources.Graph
	targets informers.Cache[*cabundles.Target]
	// targetsBySource has each target under its sources, and under their Namespaces, which may grant them.
	targetsBySource factory.Index[object.Ref, *cabundles.Target]
	writer          writer.Writer
	memory          *trustbundle.Memory
}

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, _ *config.Config) plan.NewController {
	graph, targets := sources.GraphOf(caches), cabundles.Watch(caches.Factory(), caches.Parser())
	targetsBySource := factory.NewIndex(targets, "endpointsBySource", func(target *cabundles.Target) []object.Ref {
		var refs []object.Ref
		for _, source := range target.Rules.Fills().Sources() {
			refs = append(refs, source, object.NamespaceRef(source.Namespace))
		}
		return refs
	})
	i := &injector{graph: graph, targets: targets, targetsBySource: targetsBySource, writer: w, memory: trustbundle.NewMemory()}
	factory.Observe(targets, i.remember)
	return func() plan.Controller { return i }
}

func (i *injector) Triggers() []plan.Trigger {
	return []plan.Trigger{
		plan.On(i.graph.Namespaces, func(n *informers.Namespace, work plan.Work) { i.sourceChanged(n.Ref(), work) }),
		plan.On(i.graph.Objects.Cache, func(o *informers.Object, work plan.Work) { i.sourceChanged(sources.SourceOrSelf(o), work) }),
		plan.On(i.targets, i.targetChanged),
	}
}

func (i *injector) sourceChanged(source object.Ref, work plan.Work) {
	plan.AddAll(work, i.targetsBySource.Get(source), plan.LaneOf(source))
}

func (i *injector) targetChanged(target *cabundles.Target, work plan.Work) {
	if target.Rules == nil {
		return
	}
	work.Add(target.Ref(), plan.LaneOf(target.Rules.Fills().FirstSource(target.Ref())))
}

// remember also runs in a standby, which may have to repair a target that was replaced just before it took over.
func (i *injector) remember(change factory.Change[*cabundles.Target]) {
	target := change.After
	if target == nil || target.Rules == nil || target.Rules.Injection == nil && !target.Rules.Freezes(annotations.Injecting) {
		i.memory.Gone(change.Latest().Ref())
		return
	}
	// The first webhook's bundle is remembered last. A webhook that is added during a rotation starts from it.
	for _, field := range slices.Backward(target.Fields) {
		i.memory.Saw(target.Ref(), target.Rules.Injection, field.Bundle)
	}
}

func (i *injector) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	target := i.targets.Get(key.Ref)
	if target == nil || target.Rules == nil {
		return plan.Plan{}, nil
	}
	subject, rules := plan.About(target), target.Rules
	p := plan.Plan{EventSubject: subject, TargetVersion: &target.ResourceVersion, TargetChanged: target.Changed(), Findings: subject.Diagnostics(&rules.Diagnostics)}
	p.Sources = rules.Fills().Sources()
	if err := rules.Err(annotations.Injecting); err != nil {
		p.Findings = append(p.Findings, subject.Invalid(err))
		return p, nil
	}
	if rules.Injection == nil {
		return p, nil
	}

	return sources.Staged(func(choice sources.Choice) (plan.Plan, []*sources.Wait, error) {
		inputs, err := i.graph.Load(ctx, subject, i.graph.Edges(subject, rules.Injection.Fill()), trustbundle.Check, choice)
		if err != nil {
			return plan.Plan{}, nil, err
		}
		planned, err := i.planInjection(ctx, target, inputs, p)
		return planned, inputs.Waits, err
	})
}

// TargetsOf makes the injector a plan.Deliverer.
func (i *injector) TargetsOf(source *informers.Object) []object.Ref {
	var targets []object.Ref
	for _, target := range i.targetsBySource.Get(source.Ref()) {
		if i.graph.ConsentsTo(source.Ref(), target.Ref(), target.Rules.Fills()) {
			targets = append(targets, target.Ref())
		}
	}
	return targets
}

// planInjection completes the plan p.
func (i *injector) planInjection(ctx context.Context, target *cabundles.Target, inputs sources.Inputs, p plan.Plan) (plan.Plan, error) {
	rules := target.Rules
	p.Findings, p.Gauges = slices.Concat(p.Findings, inputs.Refusals), inputs.Expiries
	isComplete := len(inputs.Refusals) == 0
	if refusal := refusalOf(target); refusal != nil {
		p.Findings = append(p.Findings, refusal.AsNote(rules.Injection.Optional && !isComplete))
		return p, nil
	}
	if !isComplete {
		return p, nil
	}
	offered := trustbundle.Build(target.Ref(), inputs.Usable, rules.Injection.Overlap, time.Now())
	p.Findings = append(p.Findings, offered.Notes...)
	maps.Copy(p.Gauges, offered.Expiries)
	err := i.planFields(ctx, target, inputs.Usable, offered, &p)
	return p, err
}

// refusalOf returns why the target is left alone whatever its sources hold, or nil.
func refusalOf(target *cabundles.Target) *plan.Finding {
	subject := plan.About(target)
	switch {
	case target.Rules.OtherInjector != "":
		return new(subject.Warning(plan.InjectorConflict,
			"the object is left alone, since %s asks another injector for the same fields; remove one of the two annotations", target.Rules.OtherInjector))
	case target.Obstacle != "":
		return new(subject.Warning(plan.UnsupportedTarget, "%s", target.Obstacle))
	}
	return nil
}

func (i *injector) planFields(ctx context.Context, target *cabundles.Target, inputs []sources.Input, offered trustbundle.Bundle, p *plan.Plan) error {
	changes, now := map[string]string{}, time.Now()
	var wanted []string
	var conflicts []plan.Event
	size := 0
	for _, field := range target.Fields {
		present, err := trustbundle.Inherited(ctx, i.graph.Objects, target.Rules.Injection, i.memory.OrLast(target.Ref(), field.Bundle), inputs)
		if err != nil {
			return err
		}
		result := offered.Replacing(present, now)
		wanted = append(wanted, result.PEM.Reveal())
		size += len(result.PEM.Reveal())
		if size > maxBundlesSize {
			p.Findings = append(p.Findings, plan.About(target).PastLimit(errLargeBundles))
			return nil
		}
		if result.PEM != field.Bundle {
			changes[field.Pointer] = base64.StdEncoding.EncodeToString([]byte(result.PEM.Reveal()))
			if field.Applied.Has("caBundle") {
				conflicts = []plan.Event{plan.About(target).FieldConflict(field.Applied, "caBundle")}
			}
		}
		p.Recheck, p.KeepsDroppedRoots = plan.Sooner(p.Recheck, result.ChangesIn), p.KeepsDroppedRoots || result.KeepsDroppedRoots
	}
	isFilled := slices.ContainsFunc(target.Fields, func(field cabundles.Field) bool { return certs.LooksLikeBundle(field.Bundle.Reveal()) })
	p.DesiredState, p.Holding = plan.FingerprintOf(wanted...), plan.HoldingOf(len(changes) == 0, !isFilled)

	from := target.Rules.Fills().FirstSource(target.Ref())
	if len(changes) == 0 {
		p.Steps = []plan.Step{plan.InSyncStep(from, target.Ref())}
		return nil
	}
	p.Steps = []plan.Step{{
		Action: plan.Update, Source: from, Target: target.Ref(), Events: conflicts,
		Why: plan.Because(plan.OutOfDate, "a caBundle differs from the certificates of its sources"),
		Write: func(ctx context.Context) error {
			return sources.Deliver(ctx, i.graph.Objects, inputs, target.Ref(), func() error { return i.writer.SetFields(ctx, target.Resource(), &target.Identity, changes) })
		},
	}}
	return nil
}
