// Package hub runs on a spoke. It keeps a mirror of each copy in the cluster's namespace on the hub, and reports there how far each has come.
// A mirror is an ordinary source, so the other queues do the rest. decide.go has the rule that keeps a restored hub from changing one.
package hub

import (
	"context"
	"maps"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/sync/rotation"
)

// Queue is the function's name.
const Queue = "hub"

// exchange is the one job that talks to the hub, so that one write of the report serves all the mirrors.
const exchange plan.Job = "exchange"

// The jobs about one mirror.
const (
	survey    plan.Job = "survey"
	checkPods plan.Job = "check pods"
)

type spoke struct {
	*config.Config
	graph    sources.Graph
	parser   annotations.Parser
	mirrors  factory.Subset[*informers.Object]
	surveyor rotation.Surveyor
	writer   writer.Writer

	// Only the job exchange uses these.
	link *link
	// connect starts a link that lasts no longer than the term.
	connect func(*config.HubConnection) *link
	// missingSince says when each mirror was first found to have no copy on the hub.
	missingSince map[fleet.Name]time.Time

	progress progress
}

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, cfg *config.Config, others []plan.Function, judge rotation.Judge) plan.NewController {
	graph, surveyor := sources.GraphOf(caches), rotation.NewSurveyor(caches, cfg, others, judge)
	caches.Namespaces()
	isMirror := func(o *informers.Object) bool {
		return o.Namespace == cfg.MirrorNamespace && o.Rules.MirrorToken() != ""
	}
	mirrors := factory.NewSubset(graph.Objects.Cache, "mirrors", isMirror)
	return func() plan.Controller {
		return &spoke{Config: cfg, graph: graph, parser: caches.Parser(), mirrors: mirrors, surveyor: surveyor, writer: w}
	}
}

func (s *spoke) Triggers() []plan.Trigger {
	// The first comes before any key is planned.
	triggers := []plan.Trigger{plan.Starting(s.start), plan.OnChange(s.graph.Namespaces, s.namespaceChanged), plan.On(s.graph.Objects.Cache, s.objectChanged)}
	return append(triggers, s.surveyor.Reads(s.addMirrorsOf)...)
}

func (s *spoke) start(term context.Context, enqueue plan.Enqueue) {
	changed := func() { enqueue(s.exchangeWork()) }
	s.connect = func(connection *config.HubConnection) *link { return newLink(term, connection, changed) }
	changed()
}

func (s *spoke) exchangeWork() plan.Work {
	home := object.NamespaceRef(s.MirrorNamespace)
	return plan.Work{{Ref: home, Job: exchange}: plan.LaneOf(home)}
}

func (s *spoke) namespaceChanged(change factory.Change[*informers.Namespace], work plan.Work) {
	if change.Latest().Name == s.MirrorNamespace {
		maps.Copy(work, s.exchangeWork())
	}
}

func (s *spoke) objectChanged(o *informers.Object, work plan.Work) {
	if o.Namespace == s.MirrorNamespace {
		maps.Copy(work, s.exchangeWork())
	}
	s.addMirrorsOf(o, work)
}

// addMirrorsOf adds the survey of the object if it is a mirror, and of the mirrors that it is filled from.
func (s *spoke) addMirrorsOf(o *informers.Object, work plan.Work) {
	for _, ref := range append(o.Rules.Fills().Sources(), o.Ref()) {
		if ref.Namespace == s.MirrorNamespace {
			work[plan.Key{Ref: ref, Job: survey}] = plan.LaneOf(ref)
		}
	}
}

func (s *spoke) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	switch key.Job {
	case survey:
		return s.planSurvey(ctx, key.Ref)
	case checkPods:
		return s.planPods(ctx, key.Ref)
	}
	return s.planExchange(ctx)
}
