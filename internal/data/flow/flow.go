// Package flow knows which objects are filled from which, by pull or by injection.
// It checks consent and finds cycles from annotations alone, and never reads data.
package flow

import (
	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

// Graph is a view of the caches, and has no state of its own.
type Graph struct {
	objects    informers.Objects
	namespaces informers.Cache[*informers.Namespace]
	scope      *slim.Scope
	// serviceCA is zero for a caller that does not know it.
	serviceCA object.Ref

	targetsBySource, targetsByNamespace slim.Index[object.Ref, *informers.Object]
	targets, serviceCATargets           slim.Subset[*informers.Object]
}

// NewGraph returns the graph of the cached objects.
func NewGraph(objects informers.Objects, namespaces informers.Cache[*informers.Namespace], scope *slim.Scope) Graph {
	return Graph{
		objects:         objects,
		namespaces:      namespaces,
		scope:           scope,
		targetsBySource: slim.NewIndex(objects.Cache, "targetsBySource", sourcesOf),
		targetsByNamespace: slim.NewIndex(objects.Cache, "targetsByNamespace", func(o *informers.Object) []object.Ref {
			if len(o.Rules.Pulls()) == 0 && !o.Rules.HasOwnError(dialect.Pulling|dialect.Consenting) {
				return nil
			}
			return []object.Ref{object.NamespaceRef(o.Namespace)}
		}),
		targets: slim.NewSubset(objects.Cache, "targets", func(o *informers.Object) bool { return len(sourcesOf(o)) > 0 }),
		serviceCATargets: slim.NewSubset(objects.Cache, "serviceCATargets", func(o *informers.Object) bool {
			injection := o.Rules.Injection()
			return injection != nil && injection.ServiceCA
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
