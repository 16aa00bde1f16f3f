// Package serviceaccount adds registry Secrets to the imagePullSecrets of ServiceAccounts, wherever they or their copies are.
package serviceaccount

import (
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/serviceaccounts"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "serviceaccount"

// checkSource is the job that reports on a source of the flag.
const checkSource plan.Job = "check source"

type attacher struct {
	*config.Config
	secrets  informers.Objects
	accounts informers.Cache[*serviceaccounts.Account]
	// offeredByNamespace has the sources and their copies.
	offeredByNamespace  factory.Index[object.Ref, *informers.Object]
	accountsByNamespace factory.Index[object.Ref, *serviceaccounts.Account]
	// accountsBySecret has each account under the Secrets that keyferry has attached to it.
	accountsBySecret factory.Index[object.Ref, *serviceaccounts.Account]
	writer           writer.Writer
}

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, cfg *config.Config) plan.NewController {
	f := caches.Factory()
	a := &attacher{
		Config: cfg, secrets: caches.Secrets(), accounts: serviceaccounts.Watch(f, cfg.AttachTo),
		writer: w,
	}
	a.offeredByNamespace = factory.NewIndex(a.secrets.Cache, "offeredByNamespace", func(o *informers.Object) []object.Ref {
		if !a.isOffered(o) {
			return nil
		}
		return []object.Ref{object.NamespaceRef(o.Namespace)}
	})
	a.accountsByNamespace = factory.NewIndex(a.accounts, "accountsByNamespace", func(target *serviceaccounts.Account) []object.Ref {
		if target.Rules == nil {
			return nil
		}
		return []object.Ref{object.NamespaceRef(target.Namespace)}
	})
	a.accountsBySecret = factory.NewIndex(a.accounts, "accountsBySecret", attachedTo)
	return func() plan.Controller { return a }
}

func attachedTo(target *serviceaccounts.Account) []object.Ref {
	if target.Rules == nil {
		return nil
	}
	var refs []object.Ref
	for _, name := range target.Rules.Attached {
		refs = append(refs, secretBeside(target, name))
	}
	return refs
}

func secretBeside(target *serviceaccounts.Account, name string) object.Ref {
	return object.Ref{Kind: object.Secret, Namespace: target.Namespace, Name: name}
}

func (a *attacher) isOffered(o *informers.Object) bool {
	return slices.Contains(a.PullSecrets, o.Ref()) || o.Rules.Copy != nil && slices.Contains(a.PullSecrets, o.Rules.Copy.Source)
}

func (a *attacher) Triggers() []plan.Trigger {
	checks := plan.Work{}
	for _, source := range a.PullSecrets {
		checks[plan.Key{Ref: source, Job: checkSource}] = plan.LaneOf(source)
	}
	return []plan.Trigger{plan.On(a.secrets.Cache, a.secretChanged), plan.AtStart(checks), plan.On(a.accounts, accountChanged)}
}

func accountChanged(target *serviceaccounts.Account, work plan.Work) {
	if target.Rules != nil {
		work.Add(target.Ref(), plan.LaneOf(object.NamespaceRef(target.Namespace)))
	}
}

func (a *attacher) secretChanged(o *informers.Object, work plan.Work) {
	namespace := object.NamespaceRef(o.Namespace)
	if slices.Contains(a.PullSecrets, o.Ref()) {
		work[plan.Key{Ref: o.Ref(), Job: checkSource}] = plan.LaneOf(o.Ref())
	}
	if a.isOffered(o) {
		plan.AddAll(work, a.accountsByNamespace.Get(namespace), plan.LaneOf(namespace))
	}
	plan.AddAll(work, a.accountsBySecret.Get(o.Ref()), plan.LaneOf(namespace))
}
