package servingcert

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs/ca"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/ownsecret"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
)

const (
	// unknownPeriod finds a namespace that keyferry can read again.
	unknownPeriod = 10 * time.Second
	// foreignNotice is the earliest that someone else's CA counts as overdue.
	foreignNotice = 30 * 24 * time.Hour
)

var errNoCA = errors.New("it does not exist")

// serviceCA is one version of the CA's Secret. The zero serviceCA does not exist.
type serviceCA struct {
	version *ownsecret.Version
	// authority is nil if fault is set.
	authority *ca.Authority
	fault     error
}

func readCA(ctx context.Context, secret ownsecret.Secret) (present serviceCA, err error) {
	present.version, err = secret.Read(ctx)
	switch {
	case present.version == nil:
	case present.version.Err != nil:
		present.fault = present.version.Err
	default:
		present.authority, present.fault = ca.Parse(present.version.Data)
	}
	return present, err
}

// faultAt says why the CA cannot sign, or returns nil.
func (c serviceCA) faultAt(now time.Time) error {
	if c.authority == nil {
		return cmp.Or(c.fault, errNoCA)
	}
	return c.authority.CheckAt(now)
}

func (c serviceCA) isOwn() bool {
	return c.version != nil && c.version.Err == nil && annotations.IsOwnCA(c.version.Annotations)
}

// store puts the keys into this version of the Secret, or into a new one.
func (c serviceCA) store(ctx context.Context, w writer.Writer, secret ownsecret.Secret, data object.Data) error {
	content := object.Content{Type: corev1.SecretTypeTLS}
	if c.version != nil {
		content = c.version.Content
	}
	content = content.Editable()
	content.Data = content.Data.With(data)
	annotations.MarkOwnCA(content)
	return secret.Write(ctx, w, c.version, content)
}

// replace makes a new root. It is the only place that draws one's key.
func (c serviceCA) replace(ctx context.Context, w writer.Writer, secret ownsecret.Secret, profile ca.Profile) error {
	data, err := ca.NewRoot(profile, c.authority, time.Now())
	if err != nil {
		return err
	}
	return c.store(ctx, w, secret, data)
}

// caReader reads the CA once for each version that the cache shows, since the cache does not have its key.
type caReader struct {
	ownsecret.Secret
	secrets informers.Objects

	mu      sync.Mutex
	readFor *informers.Object
	last    serviceCA
	// couldSign is what the job checkCA last found.
	couldSign atomic.Bool
}

func (r *caReader) current(ctx context.Context) (serviceCA, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	cached := r.secrets.Alive(r.Ref)
	if cached == nil {
		return serviceCA{}, nil
	}
	if cached != r.readFor {
		ca, err := readCA(ctx, r.Secret)
		if err != nil {
			return serviceCA{}, err
		}
		r.readFor, r.last = cached, ca
	}
	return r.last, nil
}

func profileOf(c *config.Config) ca.Profile {
	if c.ShortNames {
		return ca.Profile{Lifetime: c.CALifetime}
	}
	return ca.Profile{Lifetime: c.CALifetime, Domains: []string{"svc", "svc." + c.ClusterDomain}}
}

func (i *issuer) planCA(ctx context.Context) (plan.Plan, error) {
	ca, err := i.ca.current(ctx)
	switch {
	case err != nil:
		return plan.Plan{}, err
	case ca.version == nil:
		return i.planMissingCA(), nil
	}
	now, subject := time.Now(), ca.version.Subject
	p := plan.Plan{EventSubject: subject, TargetVersion: &ca.version.ResourceVersion}
	if ca.authority != nil {
		p.Gauges.AddTime(metrics.Expiry, subject.Ref, ca.authority.Expiry())
		p.Gauges.AddTime(metrics.Renewal, subject.Ref, ca.renewal())
		p.Recheck = untilNext(now, ca.authority.Start(), ca.renewal(), ca.authority.FirstExpiry(), ca.authority.Expiry())
	}
	step := plan.Step{Action: plan.Update, Source: subject.Ref, Target: subject.Ref}
	switch fault := ca.faultAt(now); {
	case ca.isOwn() && ca.authority != nil && !now.Before(ca.renewal()):
		step.Why = plan.Because(plan.RenewalDue, "a third of the CA's lifetime is left")
		step.Events = []plan.Event{subject.Event(plan.NormalEvent, plan.CARotated, "Rotated the service CA. The old root stays trusted until it expires.")}
		step.Write = func(ctx context.Context) error { return ca.replace(ctx, i.writer, i.ca.Secret, profileOf(i.Config)) }
	case fault != nil && ca.isOwn():
		p.Findings = []plan.Finding{subject.Warning(plan.CAUnusable, "nothing is issued or renewed, since the service CA cannot sign: %v; restore it, or run keyferry rotate-ca", fault)}
	case fault != nil:
		p.Findings = []plan.Finding{subject.Warning(plan.CAUnusable, "nothing is issued or renewed, since the service CA cannot sign: %v; put a CA with its key into tls.crt and tls.key", fault)}
	case ca.isOwn() && !now.Before(ca.authority.FirstExpiry()):
		step.Why = plan.Because(plan.OutOfDate, "an earlier root has expired, and is taken out")
		step.Write = func(ctx context.Context) error {
			return ca.store(ctx, i.writer, i.ca.Secret, ca.authority.WithoutExpired(now))
		}
	}
	if step.Write != nil {
		p.Steps = []plan.Step{step}
	}
	// Time alone can let the CA sign, or stop it.
	if canSign := ca.faultAt(now) == nil; i.ca.couldSign.Swap(canSign) != canSign {
		p.Next = i.allSecrets()
	}
	return p, nil
}

// renewal is when keyferry rotates its own CA, and when it expects someone else's to have been renewed.
func (c serviceCA) renewal() time.Time {
	if c.isOwn() {
		return c.authority.Renewal()
	}
	return slices.MaxFunc([]time.Time{c.authority.Renewal(), c.authority.Expiry().Add(-foreignNotice)}, time.Time.Compare)
}

// untilNext returns how long it is until the first of the times that is yet to come, or zero.
func untilNext(now time.Time, times ...time.Time) (wait time.Duration) {
	for _, t := range times {
		wait = plan.Sooner(wait, max(0, t.Sub(now)))
	}
	return wait
}

// planMissingCA creates one only where none can have been, since a second CA would break every client of the first.
func (i *issuer) planMissingCA() plan.Plan {
	p := plan.Plan{EventSubject: plan.AboutName(i.ca.Ref), TargetVersion: new("")}
	coverage := i.secrets.Coverage()
	if !coverage.IsWholeCluster() {
		p.Recheck = unknownPeriod
	}
	warn := func(message string) plan.Plan {
		p.Findings = []plan.Finding{p.EventSubject.Warning(plan.CAMissing, "%s", message)}
		return p
	}
	switch hasIssued := len(i.issued.List()) > 0; {
	case coverage.Unknown(i.ca.Namespace) != nil:
		return warn("nothing is issued or renewed, since keyferry cannot read the namespace of the service CA; give it a Role there")
	case hasIssued:
		return warn("the service CA is gone, and the certificates that it issued are no longer renewed; restore it from a backup, or run keyferry rotate-ca to make a new one")
	case !i.CreateCA:
		return warn("the service CA does not exist, so nothing is issued; create it, or set --create-ca")
	case len(coverage.Unreadable()) > 0:
		return warn("the service CA does not exist, and a namespace that keyferry cannot read may have certificates from an earlier one; let it read them all, or run keyferry rotate-ca")
	}
	p.Steps = []plan.Step{{
		Action: plan.Create, Source: i.ca.Ref, Target: i.ca.Ref, Why: plan.Because(plan.NoServiceCA, "--create-ca is set, and the service CA does not exist"),
		Write: func(ctx context.Context) error {
			return serviceCA{}.replace(ctx, i.writer, i.ca.Secret, profileOf(i.Config))
		},
	}}
	return p
}
