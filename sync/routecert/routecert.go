// Package routecert fills the certificate fields of OpenShift Routes from Secrets.
package routecert

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/routes"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "routecert"

type filler struct {
	secrets        informers.Objects
	routes         informers.Cache[*routes.Route]
	routesBySecret factory.Index[object.Ref, *routes.Route]
	writer         writer.Writer
}

// New returns the sync function. It idles while the cluster has no Route API.
func New(caches *informers.Caches, w writer.Writer, _ *config.Config) plan.NewController {
	routes := routes.Watch(caches.Factory(), caches.Dialects())
	f := &filler{
		secrets:        caches.Secrets(),
		routes:         routes,
		routesBySecret: factory.NewIndex(routes, "routesBySecret", secretsOf),
		writer:         w,
	}
	return func() plan.Controller { return f }
}

func secretOf(target *routes.Route, name string) object.Ref {
	return object.Ref{Kind: object.Secret, Namespace: target.Namespace, Name: name}
}

func secretsOf(target *routes.Route) []object.Ref {
	if target.Rules == nil {
		return nil
	}
	var refs []object.Ref
	for _, name := range []string{target.Rules.TLSFrom(), target.Rules.DestinationCAFrom()} {
		if name != "" {
			refs = append(refs, secretOf(target, name))
		}
	}
	return refs
}

// mainSource is the Secret that a Route is queued and listed under, or else the Route itself.
func mainSource(target *routes.Route) object.Ref {
	return cmp.Or(append(secretsOf(target), target.Ref())...)
}

func (f *filler) Triggers() []plan.Trigger {
	return []plan.Trigger{plan.On(f.secrets.Cache, f.secretChanged), plan.On(f.routes, routeChanged)}
}

func (f *filler) secretChanged(secret *informers.Object, work plan.Work) {
	plan.AddAll(work, f.routesBySecret.Get(secret.Ref()), plan.LaneOf(secret.Ref()))
}

func routeChanged(target *routes.Route, work plan.Work) {
	if target.Rules != nil {
		work.Add(target.Ref(), plan.LaneOf(mainSource(target)))
	}
}

func (f *filler) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	target := f.routes.Get(key.Ref)
	if target == nil || target.Rules == nil || target.Deleting() {
		return plan.Plan{}, nil
	}
	tlsSecret, err := f.secrets.Load(ctx, f.secrets.Alive(secretOf(target, target.Rules.TLSFrom())))
	if err != nil {
		return plan.Plan{}, err
	}
	destinationSecret, err := f.secrets.Load(ctx, f.secrets.Alive(secretOf(target, target.Rules.DestinationCAFrom())))
	if err != nil {
		return plan.Plan{}, err
	}

	d := decide(target, tlsSecret, destinationSecret, time.Now())
	p := plan.Plan{
		EventSubject:  plan.About(target),
		TargetVersion: &target.ResourceVersion,
		TargetChanged: target.Changed(),
		Findings:      d.findings,
		Recheck:       d.recheck,
		Sources:       secretsOf(target),
		Gauges:        sources.Expiries(tlsSecret, destinationSecret),
	}
	switch {
	case len(d.changes()) > 0 || !maps.Equal(d.filled, target.Rules.Filled):
		p.Steps = []plan.Step{{
			Action: plan.Update, Source: mainSource(target), Target: target.Ref(), Why: d.why(), Events: d.fieldConflicts(),
			Write: func(ctx context.Context) error { return f.patch(ctx, d) },
		}}
	case len(d.findings) == 0 && d.inUse:
		p.Steps = []plan.Step{plan.InSyncStep(mainSource(target), target.Ref())}
	default:
		return p, nil
	}
	var wanted []string
	for _, field := range annotations.RouteFields {
		wanted = append(wanted, routes.Abridge(d.fields[field]).Reveal())
	}
	p.DesiredState = plan.FingerprintOf(wanted...)
	return p, nil
}
