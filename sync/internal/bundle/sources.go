// Package bundle builds a CA bundle from the sources that a target names, whatever the kind of target.
package bundle

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/flow"
	"github.com/keyferry/keyferry/sync/internal/loaded"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// Reader finds the sources of bundles in the caches.
type Reader struct {
	ServiceCA  object.Ref
	Objects    informers.Objects
	Namespaces informers.Cache[*informers.Namespace]
	Graph      flow.Graph
}

// NewReader returns a reader for which the named Secret is the service CA.
func NewReader(caches *informers.Caches, caNamespace, caName string) Reader {
	// An installation that only injects may have no rights on Namespaces. Grants have no effect then.
	objects, namespaces := caches.Objects(), caches.NamespacesIfPermitted()
	serviceCA := object.Ref{Kind: object.Secret, Namespace: caNamespace, Name: caName}
	return Reader{ServiceCA: serviceCA, Objects: objects, Namespaces: namespaces, Graph: flow.NewGraph(objects, namespaces).WithServiceCA(serviceCA)}
}

// SourcesOf returns the objects that a bundle is made from, in order.
func (r Reader) SourcesOf(injection *dialect.Injection) []object.Ref {
	var sources []object.Ref
	if injection == nil {
		return nil
	}
	if injection.ServiceCA {
		sources = append(sources, r.ServiceCA)
	}
	for _, from := range injection.From {
		sources = append(sources, from.Source)
	}
	return sources
}

// FirstSource is the source that a target is queued and listed under, or else the target itself.
func (r Reader) FirstSource(target object.Ref, injection *dialect.Injection) object.Ref {
	return append(r.SourcesOf(injection), target)[0]
}

// resolvedSource is one source of a bundle, with the object that it names.
type resolvedSource struct {
	dialect.CASource
	// object is nil if there is a refusal.
	object  *loaded.Object
	refusal *plan.Finding
	// reliesOnPull says that the consent is allow-pull or grant-pull.
	reliesOnPull bool
}

// Read returns the bundle for a target that cannot itself be a source.
func (r Reader) Read(ctx context.Context, target plan.Subject, injection *dialect.Injection) (Bundle, error) {
	return r.read(ctx, target, injection, nil)
}

// ReadFor returns the bundle for a Secret or ConfigMap.
func (r Reader) ReadFor(ctx context.Context, target *informers.Object) (Bundle, error) {
	return r.read(ctx, plan.About(target), target.Rules.Injection(), target)
}

// read looks for cycles if it is given the target as an object. A source that does not consent is never read.
func (r Reader) read(ctx context.Context, target plan.Subject, injection *dialect.Injection, asObject *informers.Object) (Bundle, error) {
	var sources []resolvedSource
	if injection.ServiceCA {
		s, err := r.resolveServiceCA(ctx, target)
		if err != nil {
			return Bundle{}, err
		}
		if s.object != nil && asObject != nil && r.Graph.ServiceCAIsInCycle(asObject) {
			s.refusal = new(target.Cycle(s.Source))
		}
		sources = append(sources, s)
	}
	for _, from := range injection.From {
		s, err := r.resolve(ctx, target, from, injection.Optional)
		if err != nil {
			return Bundle{}, err
		}
		if s.object != nil && asObject != nil && r.Graph.InjectionIsInCycle(asObject, from) {
			s.refusal = new(target.Cycle(s.Source))
		}
		sources = append(sources, s)
	}
	return build(target, sources, injection.Overlap), nil
}

func (r Reader) resolveServiceCA(ctx context.Context, target plan.Subject) (resolvedSource, error) {
	s := resolvedSource{CASource: dialect.CASource{Pull: dialect.Pull{Source: r.ServiceCA}, Key: corev1.TLSCertKey}}
	ca, err := loaded.Get(ctx, r.Objects, r.ServiceCA)
	// Whoever may push a copy into the CA's namespace must not choose what the cluster trusts.
	if ca == nil || ca.Rules.IsCopy() {
		s.refusal = new(target.Warning(plan.SourceUnavailable,
			"the service CA, %s, does not exist or is a copy; create it, or set --ca-namespace and --ca-secret", r.ServiceCA))
		return s, err
	}
	s.object = ca
	return s, nil
}

func (r Reader) resolve(ctx context.Context, target plan.Subject, from dialect.CASource, optional bool) (resolvedSource, error) {
	cached := r.Graph.CASource(target.Ref, from)
	if cached == nil {
		return resolvedSource{CASource: from, refusal: new(r.Graph.Refusal(target, from.Pull).AsNote(optional))}, nil
	}
	o, err := loaded.Of(ctx, r.Objects, cached)
	return resolvedSource{CASource: from, object: o, reliesOnPull: !r.Graph.AllowsOnlyInjection(cached, from, target.Ref)}, err
}
