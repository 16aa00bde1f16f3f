// Package bundle builds a CA bundle from the sources that a target names, whatever the kind of target.
package bundle

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/data/flow"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/engine/throttle"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/loaded"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

// Reader finds the sources of bundles in the caches.
type Reader struct {
	ServiceCA  object.Ref
	Objects    informers.Objects
	Namespaces informers.Cache[*informers.Namespace]
	Graph      flow.Graph
	scope      *slim.Scope
}

// NewReader returns a reader for which the named Secret is the service CA.
func NewReader(caches *informers.Caches, caNamespace, caName string) Reader {
	// An installation that only injects may have no rights on Namespaces. Grants have no effect then.
	objects, namespaces := caches.Objects(), caches.NamespacesIfPermitted()
	serviceCA := object.Ref{Kind: object.Secret, Namespace: caNamespace, Name: caName}
	scope := caches.Factory().Scope
	graph := flow.NewGraph(objects, namespaces, scope).WithServiceCA(serviceCA)
	return Reader{ServiceCA: serviceCA, Objects: objects, Namespaces: namespaces, Graph: graph, scope: scope}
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

// maxSourcesSize is for the objects that one bundle is made from, which are all in memory at once. docs/annotations.md states it.
const maxSourcesSize = 4 << 20

var errLargeSources = fmt.Errorf("its sources hold more than %d MiB together, which is the limit; name fewer, or smaller ones", maxSourcesSize>>20)

// resolvedSource is one source of a bundle, with the object that it names.
type resolvedSource struct {
	dialect.CASource
	// cached is nil if the source is not to be read. object is cached with its data.
	cached  *informers.Object
	object  *loaded.Object
	refusal *plan.Finding
	// reliesOnPull says that the consent is allow-pull or grant-pull.
	reliesOnPull bool
}

// Read returns the bundle for a target that cannot itself be a source.
func (r Reader) Read(ctx context.Context, target plan.Subject, injection *dialect.Injection) (Bundle, error) {
	return r.read(ctx, target, r.resolve(target, injection), injection.Overlap)
}

// ReadFor returns the bundle for a Secret or ConfigMap, which may be in a chain or a cycle.
func (r Reader) ReadFor(ctx context.Context, target *informers.Object) (Bundle, error) {
	subject, injection := plan.About(target), target.Rules.Injection()
	comesBack, pastLimit := r.Graph.Trace(target)
	if pastLimit != nil {
		return Bundle{Findings: []plan.Finding{subject.PastLimit(pastLimit)}}, nil
	}
	sources := r.resolve(subject, injection)
	for i, s := range sources {
		isServiceCA := injection.ServiceCA && i == 0
		switch {
		case !comesBack || s.cached == nil:
		case isServiceCA && r.Graph.ServiceCAIsInCycle(target), !isServiceCA && r.Graph.InjectionIsInCycle(target, s.CASource):
			sources[i].refusal = new(subject.Cycle(s.Source))
		}
	}
	return r.read(ctx, subject, sources, injection.Overlap)
}

func (r Reader) read(ctx context.Context, target plan.Subject, sources []resolvedSource, overlap bool) (Bundle, error) {
	size := sizeOf(sources)
	if size > maxSourcesSize {
		return Bundle{Findings: []plan.Finding{target.PastLimit(errLargeSources)}}, nil
	}
	if size > throttle.HeavySize {
		if err := throttle.Wait(ctx); err != nil {
			return Bundle{}, err
		}
	}
	for i, s := range sources {
		var err error
		sources[i].object, err = loaded.Of(ctx, r.Objects, s.cached)
		if err != nil {
			return Bundle{}, err
		}
	}
	return build(target, sources, overlap), nil
}

func sizeOf(sources []resolvedSource) int {
	size, counted := 0, sets.New[*informers.Object](nil)
	for _, s := range sources {
		if !counted.Has(s.cached) {
			counted.Insert(s.cached)
			size += s.cached.Size()
		}
	}
	return size
}

// resolve finds the sources in order. One that does not consent gets a refusal, and so is never read.
func (r Reader) resolve(target plan.Subject, injection *dialect.Injection) []resolvedSource {
	var sources []resolvedSource
	if injection.ServiceCA {
		sources = append(sources, r.resolveServiceCA(target))
	}
	for _, from := range injection.From {
		s := resolvedSource{CASource: from, cached: r.Graph.CASource(target.Ref, from)}
		if s.cached == nil {
			s.refusal = new(r.Graph.Refusal(target, from.Pull).AsNote(injection.Optional))
		} else {
			s.reliesOnPull = !r.Graph.AllowsOnlyInjection(s.cached, from, target.Ref)
		}
		sources = append(sources, s)
	}
	return sources
}

func (r Reader) resolveServiceCA(target plan.Subject) resolvedSource {
	s := resolvedSource{CASource: dialect.CASource{Pull: dialect.Pull{Source: r.ServiceCA}, Key: corev1.TLSCertKey}}
	// Whoever may push a copy into the CA's namespace must not choose what the cluster trusts.
	if ca := r.Objects.Alive(r.ServiceCA); ca != nil && !ca.Rules.IsCopy() {
		s.cached = ca
		return s
	}
	if err := r.scope.Unknown(r.ServiceCA.Namespace); err != nil {
		s.refusal = new(target.OutOfScope(r.ServiceCA, err))
		return s
	}
	s.refusal = new(target.Warning(plan.SourceUnavailable,
		"the service CA, %s, does not exist or is a copy; create it, or set --ca-namespace and --ca-secret", r.ServiceCA))
	return s
}
