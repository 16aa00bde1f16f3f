// Package flow knows which objects are filled from which, by pull or by injection.
// It checks consent and finds cycles from annotations alone, and never reads data.
package flow

import (
	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/slim"
)

// Graph is a view of the caches, and has no state of its own.
type Graph struct {
	objects    informers.Objects
	namespaces informers.Cache[*informers.Namespace]
	// serviceCA is zero for a caller that does not know it.
	serviceCA object.Ref

	targetsBySource, targetsByNamespace, targetsBySourceNamespace slim.Index[object.Ref, *informers.Object]
}

// NewGraph returns the graph of the cached objects.
func NewGraph(objects informers.Objects, namespaces informers.Cache[*informers.Namespace]) Graph {
	return Graph{
		objects:         objects,
		namespaces:      namespaces,
		targetsBySource: slim.NewIndex(objects.Cache, "targetsBySource", sourcesOf),
		targetsByNamespace: slim.NewIndex(objects.Cache, "targetsByNamespace", func(o *informers.Object) []object.Ref {
			if len(o.Rules.Pulls()) == 0 && !o.Rules.HasOwnError(dialect.Pulling|dialect.Consenting) {
				return nil
			}
			return []object.Ref{object.NamespaceRef(o.Namespace)}
		}),
		targetsBySourceNamespace: slim.NewIndex(objects.Cache, "targetsBySourceNamespace", func(o *informers.Object) []object.Ref {
			var namespaces []object.Ref
			for _, source := range sourcesOf(o) {
				namespaces = append(namespaces, object.NamespaceRef(source.Namespace))
			}
			return namespaces
		}),
	}
}

// WithServiceCA returns the graph that also follows injections from that Secret.
func (g Graph) WithServiceCA(ca object.Ref) Graph {
	g.serviceCA = ca
	return g
}

func sourcesOf(target *informers.Object) []object.Ref {
	var sources []object.Ref
	for _, pull := range target.Rules.Pulls() {
		sources = append(sources, pull.Source)
	}
	if injection := target.Rules.Injection(); injection != nil {
		for _, from := range injection.From {
			sources = append(sources, from.Source)
		}
	}
	return sources
}

// Downstream returns the objects that ask to be filled from the source, directly or through others.
// A change to the source affects the indirect ones too, because it may close or break a cycle.
func (g Graph) Downstream(source object.Ref) []*informers.Object {
	return slim.Dependents(g.targetsBySource, source)
}

// AffectedBy returns the objects whose consent may depend on the Namespace, and all that are downstream of them.
// Those in it depend on its labels, and those that are filled from it on its grants.
func (g Graph) AffectedBy(namespace *informers.Namespace) []*informers.Object {
	affected := g.targetsByNamespace.Get(namespace.Ref())
	if namespace.Grants.Stated {
		affected = append(affected, g.targetsBySourceNamespace.Get(namespace.Ref())...)
	}
	refs := make([]object.Ref, len(affected))
	for i, target := range affected {
		refs[i] = target.Ref()
	}
	return append(affected, slim.Dependents(g.targetsBySource, refs...)...)
}
