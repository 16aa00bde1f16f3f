package servingcert

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/services"
	"github.com/keyferry/keyferry/internal/certs/ca"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/metrics"
)

func (i *issuer) planSecret(ctx context.Context, target object.Ref) (plan.Plan, error) {
	existing, unknown := i.secrets.Lookup(target)
	if unknown != nil {
		return plan.Plan{}, nil //nolint:nilerr // The queue namespaces reports it.
	}
	s, err := i.observe(ctx, target, existing)
	if err != nil {
		return plan.Plan{}, err
	}
	d := decide(s)
	p := plan.Plan{EventSubject: plan.AboutName(target), TargetVersion: new(""), Findings: d.findings, DesiredState: d.desiredState}
	if s.existing != nil {
		p.TargetVersion, p.TargetChanged = &s.existing.ResourceVersion, s.existing.Changed()
	}
	if d.owner != nil {
		p.EventSubject, p.Sources = plan.About(d.owner), []object.Ref{i.ca.Ref}
	}
	if !d.renewal.IsZero() {
		p.Gauges.AddTime(metrics.Expiry, target, s.certificate.Expiry())
		p.Gauges.AddTime(metrics.Renewal, target, d.renewal)
		p.Recheck = max(0, d.renewal.Sub(s.now))
	}
	switch d.action {
	case "":
	case plan.InSync:
		p.Steps = []plan.Step{plan.InSyncStep(i.ca.Ref, target)}
	default:
		p.Steps = []plan.Step{{Action: d.action, Source: i.ca.Ref, Target: target, Why: d.why, Write: func(ctx context.Context) error { return i.write(ctx, s, d) }}}
	}
	return p, nil
}

func (i *issuer) observe(ctx context.Context, target object.Ref, existing *informers.Object) (s situation, err error) {
	s = situation{
		Config: i.Config, now: time.Now(), target: target, caRef: i.ca.Ref, isReserved: slices.Contains(i.parser.Owned, target),
		existing: existing, claimants: i.servicesBySecret.Get(target),
	}
	slices.SortFunc(s.claimants, func(a, b *services.Service) int {
		return cmp.Or(a.Created().Compare(b.Created()), cmp.Compare(a.Name, b.Name))
	})
	if s.mark() != nil {
		s.marked = i.services.Get(s.mark().Service)
	}
	if s.mark() != nil || s.mayBeReleased() {
		s.secret, err = i.secrets.Load(ctx, s.existing)
		if err != nil {
			return s, err
		}
		s.certificate, s.damage = ca.ParseServing(s.secret.Data)
	}
	ca, err := i.ca.current(ctx)
	if ca.faultAt(s.now) == nil {
		s.ca = ca.authority
	}
	return s, err
}

// write is the only place that draws a key, so no preview does.
func (i *issuer) write(ctx context.Context, s situation, d decision) error {
	if d.issueFor != nil {
		files, err := s.ca.Issue(*d.issueFor, i.ServingCertLifetime, time.Now())
		if err != nil {
			return err
		}
		d.content.Data = d.content.Data.With(files)
	}
	meta, isImmutable := metav1.ObjectMeta{}, false
	if s.secret != nil {
		meta, isImmutable = s.secret.Meta(), s.secret.Immutable
	}
	meta.OwnerReferences = d.owners
	return i.writer.Put(ctx, s.target, meta, d.content, isImmutable)
}
