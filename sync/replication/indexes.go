package replication

import (
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

// copyName is the kind and name that the copies of a push have in every namespace.
type copyName struct {
	kind object.Kind
	name string
}

func nameOf(ref object.Ref) copyName {
	return copyName{ref.Kind, ref.Name}
}

func (n copyName) String() string {
	return string(n.kind) + " */" + n.name
}

func (n copyName) in(namespace string) object.Ref {
	return object.Ref{Kind: n.kind, Namespace: namespace, Name: n.name}
}

// tenantName is the namespace of a source.
type tenantName string

func (n tenantName) String() string {
	return string(n)
}

const (
	// A push that spells out up to maxIndexedNamespaces is indexed under each, and any other under anyNamespace.
	maxIndexedNamespaces = 16
	anyNamespace         = "*"
)

type indexes struct {
	sourcesByTarget slim.Index[object.Ref, *informers.Object]
	// Each source that may push is in one of these two.
	sourcesByNamespace slim.Index[object.Ref, *informers.Object]
	costlySources      slim.Index[tenantName, *informers.Object]
	// refusedSources has those that may not. They matter only to a predecessor's copy, which may be theirs.
	refusedSources slim.Index[copyName, *informers.Object]
	// copiesBySource has keyferry's copies.
	copiesBySource slim.Index[object.Ref, *informers.Object]
	// unadoptedByName has the predecessors' copies, which need not name their source.
	unadoptedByName slim.Index[copyName, *informers.Object]
	// unadoptedByOrigin has those that do.
	unadoptedByOrigin slim.Index[object.Ref, *informers.Object]
	// copiesByNamespace has keyferry's and the predecessors'.
	copiesByNamespace slim.Index[object.Ref, *informers.Object]
}

func newIndexes(objects informers.Cache[*informers.Object], mayPush match.List) indexes {
	isCostly := func(o *informers.Object) bool {
		return o.Rules.IsCostly() && len(o.Rules.Pushes()) > 0 && mayPush.Matches(o.Namespace)
	}
	return indexes{
		sourcesByTarget: slim.NewIndex(objects, "sourcesByTarget", func(o *informers.Object) []object.Ref {
			return possibleTargets(o, mayPush)
		}),
		sourcesByNamespace: slim.NewIndex(objects, "sourcesByNamespace", func(o *informers.Object) []object.Ref {
			if isCostly(o) {
				return nil
			}
			var namespaces []object.Ref
			for _, target := range possibleTargets(o, mayPush) {
				namespaces = append(namespaces, object.NamespaceRef(target.Namespace))
			}
			return namespaces
		}),
		costlySources: slim.NewIndex(objects, "costlySources", func(o *informers.Object) []tenantName {
			if !isCostly(o) {
				return nil
			}
			return []tenantName{tenantName(o.Namespace)}
		}),
		refusedSources: slim.NewIndex(objects, "refusedSources", func(o *informers.Object) []copyName {
			var names []copyName
			for _, push := range o.Rules.Pushes() {
				if !mayPush.Matches(o.Namespace) {
					names = append(names, copyName{o.Ref().Kind, push.Name})
				}
			}
			return names
		}),
		copiesBySource: slim.NewIndex(objects, "copiesBySource", func(o *informers.Object) []object.Ref {
			if o.Rules.Copy == nil {
				return nil
			}
			return []object.Ref{o.Rules.Copy.Source}
		}),
		unadoptedByName: slim.NewIndex(objects, "unadoptedByName", func(o *informers.Object) []copyName {
			if o.Rules.Copy != nil || !o.Rules.IsCopy() {
				return nil
			}
			return []copyName{nameOf(o.Ref())}
		}),
		unadoptedByOrigin: slim.NewIndex(objects, "unadoptedByOrigin", func(o *informers.Object) []object.Ref {
			var origins []object.Ref
			for _, predecessor := range o.Rules.Predecessors() {
				if o.Rules.Copy == nil && predecessor.NamesSource() {
					origins = append(origins, predecessor.Source)
				}
			}
			return origins
		}),
		copiesByNamespace: slim.NewIndex(objects, "copiesByNamespace", func(o *informers.Object) []object.Ref {
			if !o.Rules.IsCopy() {
				return nil
			}
			return []object.Ref{object.NamespaceRef(o.Namespace)}
		}),
	}
}

// possibleTargets returns the places that a source may select, some of them in anyNamespace.
func possibleTargets(source *informers.Object, mayPush match.List) []object.Ref {
	var targets []object.Ref
	for _, push := range source.Rules.Pushes() {
		namespaces := []string{anyNamespace}
		switch names, known := push.Within(); {
		case !mayPush.Matches(source.Namespace):
			namespaces = dotNamespace(source, push)
		// Nobody can tell what an invalid rule was meant to select.
		case known && names.Len() <= maxIndexedNamespaces && !source.Rules.HasOwnError(dialect.Pushing):
			namespaces = slices.Collect(names.All())
		}
		for _, namespace := range namespaces {
			targets = append(targets, copyName{source.Ref().Kind, push.Name}.in(namespace))
		}
	}
	return targets
}

// dotNamespace returns the source's own namespace if the push has ".", which no flag refuses.
func dotNamespace(source *informers.Object, push dialect.Push) []string {
	if !push.HasDot {
		return nil
	}
	return []string{source.Namespace}
}

// sourcesFor returns the sources that may select the target. One with several pushes can be there twice.
func (i indexes) sourcesFor(target object.Ref) []*informers.Object {
	return append(i.sourcesByTarget.Get(target), i.sourcesByTarget.Get(nameOf(target).in(anyNamespace))...)
}

// copiesOf returns the copies that name the source, whoever made them.
func (i indexes) copiesOf(source object.Ref) []*informers.Object {
	return append(i.copiesBySource.Get(source), i.unadoptedByOrigin.Get(source)...)
}
