// Package routecert fills the certificate fields of OpenShift Routes from Secrets.
package routecert

import (
	"cmp"
	"context"
	"maps"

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
const Queue = "routecert"

type filler struct {
	secrets informers.Objects
	routes  informers.Cache[*informers.Route]
	// referrers finds a Route by the Secrets that it names.
	referrers informers.Index[*informers.Route]
	writer    writer.Writer
}

// New returns the sync function. It idles while the cluster has no Route API.
func New(env kfsync.Env) kfsync.Function {
	routes := env.Caches.Routes()
	return &filler{
		secrets:   env.Caches.Secrets(),
		routes:    routes,
		referrers: routes.Index("secrets", secretsOf),
		writer:    env.Writer(Queue, metrics.Patch),
	}
}

func secretOf(route *informers.Route, name string) object.Ref {
	return object.Ref{Kind: object.Secret, Namespace: route.Namespace, Name: name}
}

func secretsOf(route *informers.Route) []object.Ref {
	if route.Rules == nil {
		return nil
	}
	var refs []object.Ref
	for _, name := range []string{route.Rules.TLSFrom, route.Rules.DestinationCAFrom} {
		if name != "" {
			refs = append(refs, secretOf(route, name))
		}
	}
	return refs
}

// mainSource is the Secret that a Route is queued and listed under, or else the Route itself.
func mainSource(route *informers.Route) object.Ref {
	return cmp.Or(append(secretsOf(route), route.Ref())...)
}

func (f *filler) Queue() string { return Queue }

func (f *filler) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	if err := plan.Watch(ctx, f.secrets.Cache, enqueue, func(secret *informers.Object, work plan.Work) {
		plan.AddAll(work, f.referrers.Referrers(secret.Ref()), secret.Ref())
	}); err != nil {
		return err
	}
	return plan.Watch(ctx, f.routes, enqueue, func(route *informers.Route, work plan.Work) {
		if route.Rules != nil {
			work.Add(route.Ref(), mainSource(route))
		}
	})
}

func (f *filler) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	route := f.routes.Get(key.Ref)
	if route == nil || route.Rules == nil || route.Deleting() {
		return plan.Plan{}, nil
	}
	tlsSecret, err := f.secrets.Load(ctx, secretOf(route, route.Rules.TLSFrom))
	if err != nil {
		return plan.Plan{}, err
	}
	destinationSecret, err := f.secrets.Load(ctx, secretOf(route, route.Rules.DestinationCAFrom))
	if err != nil {
		return plan.Plan{}, err
	}

	decided := decide(route, tlsSecret, destinationSecret)
	p := plan.Plan{Owner: plan.About(route), Seen: route, Findings: decided.findings, Expiries: source.Expiries(tlsSecret, destinationSecret)}
	step := plan.Step{Action: plan.InSync, Source: mainSource(route), Target: route.Ref()}
	changes := decided.changes()
	switch {
	case len(changes) > 0 || !maps.Equal(decided.filled, route.Rules.Filled):
		step.Action = plan.Update
		step.Write = func(ctx context.Context) error { return f.writer.PatchRoute(ctx, route, changes, decided.filled) }
	case len(decided.findings) > 0 || len(decided.filled) == 0:
		return p, nil
	}
	var wanted []string
	for _, field := range dialect.RouteFields {
		wanted = append(wanted, decided.fields[field].Reveal())
	}
	p.Steps, p.Intent = []plan.Step{step}, plan.IntentOf(wanted...)
	return p, nil
}
