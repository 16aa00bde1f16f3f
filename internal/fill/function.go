package fill

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
)

// checkGrants is the job that reports on a Namespace. The others are those of sources.Graph.
const checkGrants plan.Job = "check grants"

// Config describes a queue that fills targets.
type Config struct {
	Producers []Producer
	// Recall may be nil.
	Recall Recall
	// ReportsConsents makes the queue report invalid consents and grants. It then requires the right to
	// list Namespaces, and fills nothing in one that it does not know or that is being deleted.
	ReportsConsents bool
}

type filler struct {
	Config
	graph  sources.Graph
	writer writer.Writer
	// governed has the annotations of the Producers, and reported all whose mistakes the queue reports.
	governed, reported annotations.Activity
}

// New returns the controller, which has no state of its own. It never creates or deletes an object.
func New(caches *informers.Caches, w writer.Writer, config Config) plan.Deliverer {
	f := &filler{Config: config, graph: sources.GraphOf(caches), writer: w}

	if f.Recall == nil {
		f.Recall = func(context.Context, *informers.Loaded, []sources.Input) (Recalled, error) { return Recalled{}, nil }
	}
	for _, producer := range config.Producers {
		f.governed |= producer.Method.Activity
	}
	f.reported = f.governed
	if config.ReportsConsents {
		f.reported |= annotations.Consenting
		caches.Namespaces()
	}

	return f
}

// fillsOf returns those that this queue has Producers for.
func (f *filler) fillsOf(o *informers.Object) annotations.Fills {
	if o.Rules.IsCopy() {
		return nil
	}
	return slices.DeleteFunc(o.Rules.Fills(), func(fill annotations.Fill) bool { return fill.Method.Activity&f.governed == 0 })
}

func (f *filler) isTarget(o *informers.Object) bool {
	return len(f.fillsOf(o)) > 0 || o.Rules.HasOwnError(f.reported) || o.Rules.HasLeftMarks(f.governed)
}

func (f *filler) Triggers() []plan.Trigger {
	return []plan.Trigger{
		plan.OnChange(f.graph.Namespaces, f.namespaceChanged),
		plan.OnChange(f.graph.Listed, f.graph.ListedChanged),
		plan.OnChange(f.graph.Objects.Cache, f.objectChanged),
	}
}

func (f *filler) namespaceChanged(change factory.Change[*informers.Namespace], work plan.Work) {
	for _, namespace := range change.Versions() {
		if f.ReportsConsents && namespace.Grants.Err != nil {
			work[plan.Key{Ref: namespace.Ref(), Job: checkGrants}] = plan.LaneOf(namespace.Ref())
		}
	}
	f.graph.NamespaceChanged(change, work)
}

func (f *filler) objectChanged(change factory.Change[*informers.Object], work plan.Work) {
	for _, o := range change.Versions() {
		if !f.isTarget(o) {
			continue
		}
		work.Add(o.Ref(), plan.LaneBeside(o.Ref(), f.fillsOf(o).FirstSource(o.Ref())))
	}
	// Generated values come from the history.
	if source := change.Latest().Rules.HistoryOf; source != nil && !change.Initial {
		work.Add(*source, plan.LaneOf(*source))
	}
	f.graph.ObjectChanged(change, work)
}

func (f *filler) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	switch {
	case key.Job == checkGrants:
		return planGrants(f.graph.Namespaces.Get(key.Ref)), nil
	case key.Job != plan.SyncTarget:
		return f.graph.PlanJob(key, f.isTarget), nil
	}
	cached, namespace := f.graph.Objects.Alive(key.Ref), f.graph.Namespaces.Get(object.NamespaceRef(key.Namespace))
	if cached == nil || !f.isTarget(cached) || f.ReportsConsents && (namespace == nil || namespace.Terminating) {
		return plan.Plan{}, nil
	}
	fills := f.fillsOf(cached)
	p := plan.Plan{EventSubject: plan.About(cached), TargetVersion: &cached.ResourceVersion, TargetChanged: cached.Changed(), Sources: fills.Sources()}
	if err := cached.Rules.Err(f.reported); err != nil {
		p.Findings = append(p.Findings, p.EventSubject.Invalid(err))
	}
	if cached.Rules.HasLeftMarks(f.governed) {
		return f.planErasing(ctx, cached, p)
	}
	if len(fills) == 0 || f.isFrozen(cached, fills) {
		return p, nil
	}
	return sources.Staged(func(choice sources.Choice) (plan.Plan, []*sources.Wait, error) {
		return f.planFills(ctx, cached, fills, choice, p)
	})
}

// planErasing has a mark go with its annotation, in a write of its own that waits for no source. A mark that stayed could later have a key removed that is the owner's by then.
func (f *filler) planErasing(ctx context.Context, cached *informers.Object, p plan.Plan) (plan.Plan, error) {
	target, err := f.graph.Objects.Load(ctx, cached)
	if err != nil {
		return plan.Plan{}, err
	}
	content := target.Content().Editable()
	target.Rules.EraseLeftMarks(content, f.governed)
	p.Steps = []plan.Step{{
		Action: plan.Update, Source: cached.Ref(), Target: cached.Ref(), Content: &content,
		Why:   plan.Because(plan.AnnotationRemoved, "an annotation that filled the object is gone, so its mark is removed, and the keys stay as the owner's"),
		Write: func(ctx context.Context) error { return f.writer.Update(ctx, target, content) },
	}}
	return p, nil
}

// TargetsOf makes the filler a plan.Deliverer.
func (f *filler) TargetsOf(source *informers.Object) []object.Ref {
	var targets []object.Ref
	for _, o := range f.graph.Naming(source.Ref()) {
		if !o.Deleting() && f.graph.ConsentsTo(source.Ref(), o.Ref(), f.fillsOf(o)) {
			targets = append(targets, o.Ref())
		}
	}
	return targets
}

func planGrants(namespace *informers.Namespace) plan.Plan {
	if namespace == nil || namespace.Terminating || namespace.Grants.Err == nil {
		return plan.Plan{}
	}
	return plan.Only(plan.About(namespace).Invalid(namespace.Grants.Err))
}

// isFrozen is false for an invalid consent, which holds up only the objects that are filled from this one.
func (f *filler) isFrozen(target *informers.Object, fills annotations.Fills) bool {
	if slices.ContainsFunc(fills, func(fill annotations.Fill) bool { return !fill.NamesKeys() }) {
		// Nobody can tell which keys it must leave to a Method whose annotations are invalid.
		return target.Rules.Err(annotations.Filling) != nil
	}
	return target.Rules.Err(f.governed) != nil
}

// planFills completes the plan p.
func (f *filler) planFills(ctx context.Context, cached *informers.Object, fills annotations.Fills, choice sources.Choice, p plan.Plan) (plan.Plan, []*sources.Wait, error) {
	s := situation{governed: f.governed, now: time.Now()}
	var waits []*sources.Wait
	p.Gauges, p.Findings = metrics.Gauges{}, slices.Clone(p.Findings)
	for _, fill := range fills {
		producer := f.Producers[slices.IndexFunc(f.Producers, func(p Producer) bool { return p.Method == fill.Method })]
		inputs, err := f.readInputs(ctx, cached, fill, producer.Check, choice)
		if err != nil {
			return p, nil, err
		}
		waits = append(waits, inputs.Waits...)
		p.Gauges.AddAll(inputs.Expiries)
		p.Findings, p.Recheck = append(p.Findings, inputs.Refusals...), plan.Sooner(p.Recheck, inputs.Recheck)
		if len(inputs.Refusals) == 0 {
			s.requests = append(s.requests, request{fill, producer, inputs.Usable})
		}
	}
	if len(s.requests) < len(fills) {
		return p, waits, nil
	}
	err := f.planWrite(ctx, cached, s, &p)
	return p, waits, err
}

func (f *filler) planWrite(ctx context.Context, cached *informers.Object, s situation, p *plan.Plan) (err error) {
	s.target, err = f.graph.Objects.Load(ctx, cached)
	if err != nil {
		return err
	}
	s.recalled, err = f.Recall(ctx, s.target, s.inputs())
	if err != nil {
		return err
	}
	s.lost, err = sources.LostOrigins(ctx, f.graph.Objects, cached)
	if err != nil {
		return err
	}
	d, err := decide(s)
	if err != nil {
		return err
	}
	p.Findings, p.Recheck = append(p.Findings, d.findings...), d.changesIn
	maps.Copy(p.Gauges, d.expiries)
	from := f.fillsOf(cached).FirstSource(cached.Ref())
	if !d.isBlocked {
		isFilled := slices.ContainsFunc(s.requests, func(r request) bool { return len(r.inputs) > 0 && r.hasWritten(s.target.Content()) })
		p.Holding, p.KeepsDroppedRoots = plan.HoldingOf(maps.Equal(d.content.Data, s.target.Data), !isFilled), d.keepsDroppedRoots
		p.DesiredState, p.Steps = plan.FingerprintOfData(d.produced), []plan.Step{plan.InSyncStep(from, cached.Ref())}
	}
	if !d.content.Equal(s.target.Content()) {
		p.Steps = []plan.Step{{
			Action: plan.Update, Source: from, Target: cached.Ref(), Why: plan.Because(plan.OutOfDate, "%s", d.why), Content: &d.content, Events: d.events,
			Write: func(ctx context.Context) error {
				return sources.Deliver(ctx, f.graph.Objects, s.inputs(), s.target.Ref(), func() error { return f.writer.Update(ctx, s.target, d.content) })
			},
		}}
	}
	return nil
}

func (f *filler) readInputs(ctx context.Context, target *informers.Object, fill annotations.Fill, check sources.Check, choice sources.Choice) (sources.Inputs, error) {
	subject := plan.About(target)
	if fill.NamesKeys() && target.IsControlled() {
		refusal := subject.Warning(plan.UnsupportedTarget, "a token or a Helm release belongs to its controller; ask for the %s in another Secret", fill.Method.Name)
		return sources.Inputs{Refusals: []plan.Finding{refusal}}, nil
	}
	edges, pastLimit := f.graph.EdgesInto(target, fill)
	if pastLimit != nil {
		return sources.Inputs{Refusals: []plan.Finding{subject.PastLimit(pastLimit)}}, nil
	}
	return f.graph.Load(ctx, subject, edges, check, choice)
}
