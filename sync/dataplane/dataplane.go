// Package dataplane keeps a Kong gateway's certificates in step with the Secrets
// that Ingresses, Gateways and Services name, or that ask for it themselves.
package dataplane

import (
	"context"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/ingresses"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "dataplane"

const (
	// listGateway is the job that reads the whole gateway.
	listGateway plan.Job = "list gateway"
	// checkReferrer is the job that reports the references which are not followed.
	checkReferrer plan.Job = "check referrer"
	// listPeriod is how soon drift in the gateway is found.
	listPeriod = 30 * time.Second
)

// theGateway is the object that a Warning about the whole gateway names.
var theGateway = object.Ref{Kind: gatewayKind, Name: "kong"}

type feeder struct {
	config    *config.Config
	listed    informers.Cache[*informers.Namespace]
	secrets   informers.Objects
	referrers informers.Cache[*ingresses.Referrer]
	indexes
	mirror *mirror
	shared sharedClaimants

	deletionDelay time.Duration
	brake         gatewayBrake
}

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, cfg *config.Config) plan.NewController {
	gateway := newKong(cfg.Kong)
	secrets, referrers := caches.Secrets(), ingresses.Watch(caches.Factory(), cfg.IngressClass)
	indexes := newIndexes(secrets.Cache, referrers, cfg)
	listed := caches.ListedNamespaces()
	return func() plan.Controller {
		return &feeder{
			config:        cfg,
			listed:        listed,
			secrets:       secrets,
			referrers:     referrers,
			indexes:       indexes,
			mirror:        &mirror{gateway: gateway, metrics: w.Metrics},
			shared:        sharedClaimants{byHostOrID: map[object.Ref]*claimants{}},
			deletionDelay: cfg.DeletionDelay,
			brake:         gatewayBrake{maxDeletes: cfg.MaxDeletes},
		}
	}
}

func (f *feeder) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	switch key.Job {
	case listGateway:
		return f.planListing(ctx)
	case checkReferrer:
		return planReferrer(f.referrers.Get(key.Ref)), nil
	}
	if synced, listErr := f.mirror.synced(); !synced {
		// Nothing is lost by giving up here, because each listing queues every Secret again.
		if secret := f.secrets.Alive(key.Ref); secret != nil && listErr != nil {
			return plan.Only(plan.About(secret).Warning(plan.GatewayUnavailable, "cannot list the gateway: %v", listErr)), nil
		}
		return plan.Plan{}, nil
	}
	s, err := f.observe(ctx, key.Ref)
	if err != nil {
		return plan.Plan{}, err
	}

	d := decide(s)
	p := plan.Plan{EventSubject: s.subject, Findings: d.findings, Gauges: sources.Expiries(s.secret), Next: plan.Work{}}
	if err := f.consultBrake(ctx, key.Ref, d, &p); err != nil {
		return plan.Plan{}, err
	}
	if err := f.planUnwanted(ctx, s, d.unwanted, &p); err != nil {
		return plan.Plan{}, err
	}
	f.planHostsInUse(s, d.hostsInUse, &p)
	// Deletes come first, because they free the hosts of a Secret that was recreated.
	for _, old := range d.replaced {
		step := f.deleteStep(s, old)
		step.Immediate = true
		p.Steps = append(p.Steps, step)
	}
	for _, want := range d.wanted {
		p.Steps = append(p.Steps, f.putStep(want))
	}
	return p, nil
}

func planReferrer(r *ingresses.Referrer) plan.Plan {
	var p plan.Plan
	if r == nil {
		return p
	}
	if r.HasTooManyHosts {
		return plan.Only(plan.About(r).Warning(plan.LimitExceeded,
			"the certificates of this namespace stay as they are in the gateway, since the object names more than %d hosts and Secrets, which is the limit; split it", ingresses.MaxHosts))
	}
	for _, text := range r.NotFollowed {
		p.Findings = append(p.Findings, plan.About(r).Note(plan.NotFollowed, "%s", text))
	}
	return p
}

func (f *feeder) putStep(want entity) plan.Step {
	present := f.mirror.withID(want.ref)
	if want.sameAs(present) {
		return plan.InSyncStep(want.secret, want.ref)
	}
	step := plan.Step{
		Action: plan.Update, Source: want.secret, Target: want.ref, Immediate: true,
		Why:   plan.Because(plan.OutOfDate, "the gateway has another certificate, other hosts or other tags for the Secret"),
		Write: func(ctx context.Context) error { return f.mirror.put(ctx, want) },
	}
	if present == nil {
		step.Action, step.Why = plan.Create, plan.Because(plan.Referenced, "the Secret is needed in the gateway, and is not there")
	}
	return step
}

// planListing reads the whole gateway, and has every Secret compared with it.
func (f *feeder) planListing(ctx context.Context) (plan.Plan, error) {
	p := plan.Plan{Recheck: listPeriod, Next: plan.Work{}}
	// A Secret whose entities someone else has deleted may have Warnings to clear.
	before := f.mirror.secrets()
	err := f.mirror.refresh(ctx, f.secretsByID())
	f.brake.ChangedAll()
	if err != nil {
		p.Findings = []plan.Finding{plan.Subject{Ref: theGateway}.Warning(plan.GatewayUnavailable, "cannot list the gateway: %v", err)}
	}
	if synced, _ := f.mirror.synced(); err == nil || !synced {
		for _, secret := range slices.Concat(f.neededSecrets(), before, f.mirror.secrets()) {
			p.Next.Add(secret, plan.LaneOf(object.NamespaceRef(secret.Namespace)))
		}
	}
	return p, err
}

// References tells which Secrets an Ingress or a Service has the gateway serve.
func (f *feeder) References(ref object.Ref) []plan.Finding {
	var notes []plan.Finding
	for _, r := range f.referrers.List() {
		if r.Ref() != ref {
			continue
		}
		for secret := range r.Hosts {
			notes = append(notes, plan.AboutName(secret).Note(plan.Referenced, "the object asks Kong for this certificate; explain the Secret to see whether Kong has it").For(ref))
		}
	}
	return notes
}
