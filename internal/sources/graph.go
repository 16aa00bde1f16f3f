// Package sources decides what may leave an object, whether by push, pull or injection. Graph checks consent and finds
// cycles by the links in the objects' rules, and never reads data. Load reads the sources that consent, and Export filters their keys.
package sources

import (
	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Graph is a view of the caches. It has no state and no settings, so all who ask for it get the same.
type Graph struct {
	Objects informers.Objects
	// Namespaces is empty if keyferry may not list them and no queue requires it. Grants have no effect then.
	Namespaces informers.Cache[*informers.Namespace]

	Census *informers.Census
	// Listed is the ListedNamespaces of the caches.
	Listed informers.Cache[*informers.Namespace]
	// These leave out the copies, which the queue replication indexes. Nothing is taken from a copy, so no walk passes through one.
	targetsBySource, targetsByNamespace factory.Index[object.Ref, *informers.Object]
	targets                             factory.Subset[*informers.Object]
	// Holders has the targets and copies under each Secret whose generated values their marks say that they hold.
	Holders factory.Index[object.Ref, *informers.Object]
}

// GraphOf returns the graph of the cached objects. The first call adds its indexes to them.
func GraphOf(caches *informers.Caches) Graph {
	objects := caches.Objects()
	return Graph{
		Objects:         objects,
		Namespaces:      caches.NamespacesIfPermitted(),
		Census:          caches.Census(),
		Listed:          caches.ListedNamespaces(),
		Holders:         Holders(objects.Cache),
		targetsBySource: factory.NewIndex(objects.Cache, "targetsBySource", sourcesOf),
		targetsByNamespace: factory.NewIndex(objects.Cache, "targetsByNamespace", func(o *informers.Object) []object.Ref {
			if (o.Rules.IsCopy() || len(o.Rules.Fills()) == 0) && !o.Rules.HasOwnError(annotations.AnyActivity) {
				return nil
			}
			return []object.Ref{object.NamespaceRef(o.Namespace)}
		}),
		targets: factory.NewSubset(objects.Cache, "targets", func(o *informers.Object) bool { return len(sourcesOf(o)) > 0 }),
	}
}

func sourcesOf(target *informers.Object) []object.Ref {
	if target.Rules.IsCopy() {
		return nil
	}
	return target.Rules.Fills().Sources()
}

// Edge is a link, and what its source says to it.
type Edge struct {
	annotations.Link
	// From is the source. It is nil both when that is missing and when it does not consent, so such a source is never read.
	From *informers.Object
	// Pull is the request that the source allows, by Permit.
	Pull   annotations.Pull
	Permit annotations.Permit
	// ReliesOnPull says that the consent is one to pull, even if the link takes less.
	ReliesOnPull bool
	// RestsOn is the Namespace whose grant or labels the consent rests on, or nil.
	RestsOn *informers.Namespace
	// NearMiss is the Warning, for the source or its Namespace, if a slip in the consent keeps the link from being followed.
	NearMiss *plan.Finding
	// Refusal says why the link is not followed. Only Edges and EdgesInto set it.
	Refusal *plan.Finding
	// mayWaitForTarget says that some source of the target is in turn filled from the target.
	mayWaitForTarget bool
}

// Edges follows the links of a target that cannot itself be a source.
func (g Graph) Edges(target plan.Subject, fill annotations.Fill) []Edge {
	edges := make([]Edge, len(fill.Links))
	for i, link := range fill.Links {
		edges[i] = g.follow(target.Ref, link)
		if edges[i].From == nil {
			edges[i].Refusal = new(g.refusal(target, link).AsNote(link.IsOptional))
		}
	}
	return edges
}

// EdgesInto is Edges for a Secret or ConfigMap, which may be in a cycle. It fails if its chain is past the limits.
func (g Graph) EdgesInto(target *informers.Object, fill annotations.Fill) ([]Edge, error) {
	comesBack, err := g.trace(target)
	if err != nil {
		return nil, err
	}
	subject := plan.About(target)
	edges := g.Edges(subject, fill)
	for i, edge := range edges {
		edges[i].mayWaitForTarget = comesBack && edge.From != nil
		if edges[i].mayWaitForTarget && g.isInCycle(target, fill, edge.Link) {
			edges[i].Refusal = new(subject.Cycle(edge.Source))
		}
	}
	return edges, nil
}
