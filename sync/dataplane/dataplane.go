// Package dataplane keeps a Kong gateway's certificates in step with the
// Secrets that Ingresses, Gateways and Services name, or that offer themselves.
package dataplane

import (
	"context"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/source"
)

// Queue is the function's name.
const Queue = "dataplane"

// listPeriod is how soon drift in the gateway is found.
const listPeriod = 30 * time.Second

var (
	// theGateway is the key of the periodic listing. Every other key is a Secret.
	theGateway = object.Ref{Kind: object.KongGateway, Name: "kong"}
	anyName    = object.Ref{Name: "*"}
)

type feeder struct {
	namespaces match.List
	secrets    informers.Objects
	all        informers.Cache[*informers.Referrer]
	// referrers finds a referrer by a Secret or a host that it names.
	referrers informers.Index[*informers.Referrer]
	// offers finds a labelled or annotated Secret by a host, by its CA's id, or by anyName.
	offers informers.Index[*informers.Object]
	mirror *mirror
}

// New returns the sync function, or says which flag is wrong.
func New(env kfsync.Env, config Config) (kfsync.Function, error) {
	gateway, err := config.connect()
	if err != nil {
		return nil, err
	}
	return newFeeder(env, config, gateway), nil
}

func newFeeder(env kfsync.Env, config Config, gateway gateway) *feeder {
	secrets, referrers := env.Caches.Secrets(), env.Caches.Referrers(config.IngressClass)
	return &feeder{
		namespaces: config.Namespaces,
		secrets:    secrets,
		all:        referrers,
		referrers:  referrers.Index("secrets and hosts", indexReferrer),
		offers:     secrets.Index("gateway offers", indexOffer),
		mirror:     &mirror{gateway: gateway, metrics: env.Metrics.Queue(Queue, metrics.Put, metrics.Delete)},
	}
}

func indexReferrer(referrer *informers.Referrer) []object.Ref {
	var refs []object.Ref
	for secret, hosts := range referrer.Hosts {
		refs = append(refs, secret)
		for _, host := range hosts {
			refs = append(refs, hostRef(host))
		}
	}
	return refs
}

func indexOffer(secret *informers.Object) []object.Ref {
	var refs []object.Ref
	for _, host := range secret.Rules.KongSNIs {
		refs = append(refs, hostRef(host))
	}
	if secret.Rules.KongCA {
		refs = append(refs, caRef(secret))
	}
	if len(refs) > 0 || secret.Rules.Concerns(dialect.Serving) {
		refs = append(refs, anyName)
	}
	return refs
}

func (f *feeder) Queue() string { return Queue }

func (f *feeder) Watch(ctx context.Context, enqueue plan.Enqueue) error {
	f.mirror.forget()
	enqueue(plan.Work{{Ref: theGateway}: theGateway})
	if err := plan.Watch(ctx, f.all, enqueue, func(referrer *informers.Referrer, work plan.Work) {
		f.addWithRivals(work, referrer.Ref(), indexReferrer(referrer))
	}); err != nil {
		return err
	}
	return plan.Watch(ctx, f.secrets.Cache, enqueue, func(secret *informers.Object, work plan.Work) {
		names := indexOffer(secret)
		for _, referrer := range f.referrers.Referrers(secret.Ref()) {
			names = append(names, indexReferrer(referrer)...)
		}
		// What it holds can differ from what it asks for, while the last good one stays.
		for _, held := range f.mirror.ownedBy(secret.Ref()) {
			names = append(names, held.names()...)
		}
		if len(names) > 0 {
			f.addWithRivals(work, secret.Ref(), append(names, secret.Ref()))
		}
	})
}

// addWithRivals queues the Secrets among names, and all that claim the hosts and ids among them.
func (f *feeder) addWithRivals(work plan.Work, cause object.Ref, names []object.Ref) {
	for _, name := range names {
		switch name.Kind {
		case object.Secret:
			work.Add(name, cause)
		case object.KongSNI, object.KongCA:
			for _, claimant := range f.claimants(name) {
				work.Add(claimant, cause)
			}
		default:
		}
	}
}

func (f *feeder) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	if key.Ref == theGateway {
		return f.planListing(ctx)
	}
	if loaded, failure := f.mirror.loaded(); !loaded {
		// Each listing queues every Secret again.
		if secret := f.secrets.Alive(key.Ref); secret != nil && failure != nil {
			return plan.Only(plan.About(secret).Warning(plan.GatewayUnavailable, "cannot list the gateway: %v", failure)), nil
		}
		return plan.Plan{}, nil
	}
	s, err := f.observe(ctx, key.Ref)
	if err != nil {
		return plan.Plan{}, err
	}

	decided := decide(s)
	p := plan.Plan{Owner: s.subject, Findings: decided.findings, Expiries: source.Expiries(s.secret)}
	// Deletes come first: they free the hosts of a Secret that was recreated.
	for _, unwanted := range decided.deletes {
		p.Steps = append(p.Steps, plan.Step{Action: plan.Delete, Source: key.Ref, Target: unwanted.ref,
			Write: func(ctx context.Context) error { return f.mirror.delete(ctx, unwanted) }})
	}
	for _, want := range decided.wanted {
		step := plan.Step{Action: plan.Update, Source: key.Ref, Target: want.ref,
			Write: func(ctx context.Context) error { return f.mirror.put(ctx, want) }}
		if present := f.mirror.holder(want.ref); present == nil {
			step.Action = plan.Create
		} else if want.sameAs(present) {
			step.Action, step.Write = plan.InSync, nil
		}
		p.Steps = append(p.Steps, step)
	}
	return p, nil
}

// planListing reads the gateway anew, and has every Secret compared with it.
func (f *feeder) planListing(ctx context.Context) (plan.Plan, error) {
	p := plan.Plan{Recheck: listPeriod, Next: plan.Work{}}
	err := f.mirror.refresh(ctx)
	if err != nil {
		p.Findings = []plan.Finding{plan.Subject{Ref: theGateway}.Warning(plan.GatewayUnavailable, "cannot list the gateway: %v", err)}
	}
	if loaded, _ := f.mirror.loaded(); err == nil || !loaded {
		for _, secret := range append(f.needed(), f.mirror.owners()...) {
			p.Next.Add(secret, theGateway)
		}
	}
	return p, err
}
