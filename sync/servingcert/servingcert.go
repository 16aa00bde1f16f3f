// Package servingcert gives each Service that asks for it a certificate from the service CA, and renews it.
// It can also create and rotate that CA. To see what becomes of a Secret, start at decide.
package servingcert

import (
	"context"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/services"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/ownsecret"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "servingcert"

// The jobs besides plan.SyncTarget, whose object is a Secret that a Service names.
const (
	checkService plan.Job = "check service"
	checkCA      plan.Job = "check CA"
	findSecrets  plan.Job = "find secrets"
)

type issuer struct {
	*config.Config
	parser   annotations.Parser
	secrets  informers.Objects
	services informers.Cache[*services.Service]

	servicesBySecret factory.Index[object.Ref, *services.Service]
	asking           factory.Subset[*services.Service]
	issuedByService  factory.Index[object.Ref, *informers.Object]
	issued           factory.Subset[*informers.Object]

	writer writer.Writer
	ca     *caReader
}

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, cfg *config.Config) plan.NewController {
	f, parser := caches.Factory(), caches.Parser()
	secrets, serviceCache := caches.Secrets(), services.Watch(f, parser.Dialects)
	base := issuer{
		Config: cfg, parser: parser, secrets: secrets, services: serviceCache,
		servicesBySecret: factory.NewIndex(serviceCache, "servicesBySecret", secretOf),
		asking:           factory.NewSubset(serviceCache, "asking", func(s *services.Service) bool { return len(secretOf(s)) > 0 }),
		issuedByService:  factory.NewIndex(secrets.Cache, "issuedByService", serviceOf),
		issued:           factory.NewSubset(secrets.Cache, "issued", func(o *informers.Object) bool { return len(serviceOf(o)) > 0 }),
		writer:           w,
	}
	return func() plan.Controller {
		i := base
		i.ca = &caReader{Secret: ownsecret.At(caches, cfg.ServiceCA), secrets: secrets}
		return &i
	}
}

// secretOf returns the Secret that a Service may get, if any.
func secretOf(s *services.Service) []object.Ref {
	if s.Rules == nil || s.Rules.Secret == "" || s.IsExternalName || s.Deleting() {
		return nil
	}
	return []object.Ref{{Kind: object.Secret, Namespace: s.Namespace, Name: s.Rules.Secret}}
}

func serviceOf(secret *informers.Object) []object.Ref {
	if secret.Rules.Issued() == nil {
		return nil
	}
	return []object.Ref{secret.Rules.Issued().Service}
}

func (i *issuer) Triggers() []plan.Trigger {
	start := plan.Work{}
	i.addJob(start, checkCA)
	return []plan.Trigger{plan.OnChange(i.secrets.Cache, i.secretChanged), plan.On(i.services, i.serviceChanged), plan.AtStart(start)}
}

func (i *issuer) addJob(work plan.Work, job plan.Job) {
	work[plan.Key{Ref: i.ca.Ref, Job: job}] = plan.LaneOf(i.ca.Ref)
}

func addSecret(work plan.Work, secret object.Ref) {
	work.Add(secret, plan.LaneOf(object.NamespaceRef(secret.Namespace)))
}

func (i *issuer) secretChanged(change factory.Change[*informers.Object], work plan.Work) {
	ref := change.Latest().Ref()
	if ref == i.ca.Ref && !change.Initial {
		i.addJob(work, checkCA)
		i.addJob(work, findSecrets)
	}
	isIssued := slices.ContainsFunc(change.Versions(), func(o *informers.Object) bool { return len(serviceOf(o)) > 0 })
	if isIssued || len(i.servicesBySecret.Get(ref)) > 0 {
		addSecret(work, ref)
	}
	if isIssued && i.secrets.Alive(i.ca.Ref) == nil {
		i.addJob(work, checkCA)
	}
}

func (i *issuer) serviceChanged(s *services.Service, work plan.Work) {
	if s.Rules != nil {
		work[plan.Key{Ref: s.Ref(), Job: checkService}] = plan.LaneOf(object.NamespaceRef(s.Namespace))
	}
	for _, secret := range secretOf(s) {
		addSecret(work, secret)
	}
	for _, secret := range i.issuedByService.Get(s.Ref()) {
		addSecret(work, secret.Ref())
	}
}

func (i *issuer) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	switch key.Job {
	case checkService:
		return planService(i.services.Get(key.Ref)), nil
	case checkCA:
		return i.planCA(ctx)
	case findSecrets:
		return plan.Plan{Next: i.allSecrets()}, nil
	}
	return i.planSecret(ctx, key.Ref)
}

func (i *issuer) allSecrets() plan.Work {
	work := plan.Work{}
	for _, s := range i.asking.List() {
		addSecret(work, secretOf(s)[0])
	}
	return work
}

// planService reports what is wrong with a Service's own rules.
func planService(s *services.Service) plan.Plan {
	if s == nil || s.Rules == nil || s.Deleting() {
		return plan.Plan{}
	}
	subject := plan.About(s)
	findings := subject.Diagnostics(&s.Rules.Diagnostics)
	for _, remark := range s.Rules.Ineffective() {
		findings = append(findings, subject.Remark(plan.NoEffect, remark))
	}
	if err := s.Rules.Err(annotations.Issuing); err != nil {
		findings = append(findings, subject.Invalid(err))
	}
	if s.Rules.Secret != "" && s.IsExternalName {
		findings = append(findings, subject.Warning(plan.UnsupportedTarget,
			"an ExternalName Service gets no certificate, since it leads out of the cluster; remove the annotation, or change its type"))
	}
	return plan.Only(findings...)
}

// References tells which Secret has a Service's certificate.
func (i *issuer) References(ref object.Ref) []plan.Finding {
	var notes []plan.Finding
	if ref.Kind != object.Service || i.services.Get(ref) == nil {
		return nil
	}
	s := i.services.Get(ref)
	for _, secret := range secretOf(s) {
		notes = append(notes, plan.AboutName(secret).Note(plan.Referenced, "the Service asks for this Secret, with a certificate for %s", strings.Join(namesFor(i.Config, s), ", ")).For(ref))
	}
	return notes
}
