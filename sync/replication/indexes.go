package replication

import (
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/sources"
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

// namespaceName is the name of a namespace, or anyNamespace.
type namespaceName string

func (n namespaceName) String() string {
	return string(n)
}

const (
	// A push that spells out up to maxIndexedNamespaces is indexed under each, and any other under anyNamespace.
	maxIndexedNamespaces               = 16
	anyNamespace         namespaceName = "*"
)

// selection is where a source may want copies.
type selection struct {
	name      copyName
	namespace namespaceName
}

func (s selection) String() string {
	return s.name.String() + " in " + s.namespace.String()
}

type indexes struct {
	sourcesByTarget factory.Index[selection, *informers.Object]
	// Each source that --source-namespaces names is in one of these two.
	sourcesByNamespace factory.Index[namespaceName, *informers.Object]
	costlySources      factory.Index[namespaceName, *informers.Object]
	// unnamedSources and unnamedByNamespace have the others. They matter only to a namespace that invites them, and to a predecessor's copy, which may be theirs.
	unnamedSources     factory.Index[copyName, *informers.Object]
	unnamedByNamespace factory.Index[namespaceName, *informers.Object]
	// pushing has every source, named or not.
	pushing factory.Subset[*informers.Object]
	// inviting has the namespaces whose accept-from can let such a source in.
	inviting factory.Subset[*informers.Namespace]
	// copiesBySource has keyferry's copies.
	copiesBySource factory.Index[object.Ref, *informers.Object]
	// holders has all that the marks say to hold a Secret's generated values.
	holders factory.Index[object.Ref, *informers.Object]
	// unadoptedByName has the predecessors' copies, which need not name their source.
	unadoptedByName factory.Index[copyName, *informers.Object]
	// unadoptedByOrigin has those that do.
	unadoptedByOrigin factory.Index[object.Ref, *informers.Object]
	// copiesByNamespace has keyferry's and the predecessors'.
	copiesByNamespace factory.Index[object.Ref, *informers.Object]
}

func newIndexes(objects informers.Cache[*informers.Object], namespaces informers.Cache[*informers.Namespace], mayPush match.List) indexes {
	isCostly := func(o *informers.Object) bool {
		return o.Rules.IsCostly() && len(o.Rules.Pushes()) > 0 && mayPush.Matches(o.Namespace)
	}
	return indexes{
		sourcesByTarget: factory.NewIndex(objects, "sourcesByTarget", func(o *informers.Object) []selection {
			return possibleTargets(o, mayPush)
		}),
		sourcesByNamespace: factory.NewIndex(objects, "sourcesByNamespace", func(o *informers.Object) []namespaceName {
			if isCostly(o) {
				return nil
			}
			var namespaces []namespaceName
			for _, target := range possibleTargets(o, mayPush) {
				namespaces = append(namespaces, target.namespace)
			}
			return namespaces
		}),
		costlySources: factory.NewIndex(objects, "costlySources", func(o *informers.Object) []namespaceName {
			if !isCostly(o) {
				return nil
			}
			return []namespaceName{namespaceName(o.Namespace)}
		}),
		pushing:  factory.NewSubset(objects, "pushing", func(o *informers.Object) bool { return len(o.Rules.Pushes()) > 0 }),
		inviting: factory.NewSubset(namespaces, "inviting", func(n *informers.Namespace) bool { return n.Admission.HasInvitations() }),
		unnamedByNamespace: factory.NewIndex(objects, "unnamedByNamespace", func(o *informers.Object) []namespaceName {
			if len(o.Rules.Pushes()) == 0 || mayPush.Matches(o.Namespace) {
				return nil
			}
			return []namespaceName{namespaceName(o.Namespace)}
		}),
		unnamedSources: factory.NewIndex(objects, "unnamedSources", func(o *informers.Object) []copyName {
			var names []copyName
			for _, push := range o.Rules.Pushes() {
				if !mayPush.Matches(o.Namespace) {
					names = append(names, copyName{o.Ref().Kind, push.Name})
				}
			}
			return names
		}),
		copiesBySource: sources.Copies(objects),
		holders:        sources.Holders(objects),
		unadoptedByName: factory.NewIndex(objects, "unadoptedByName", func(o *informers.Object) []copyName {
			if o.Rules.Copy != nil || !o.Rules.IsCopy() {
				return nil
			}
			return []copyName{nameOf(o.Ref())}
		}),
		unadoptedByOrigin: factory.NewIndex(objects, "unadoptedByOrigin", func(o *informers.Object) []object.Ref {
			var origins []object.Ref
			for _, predecessor := range o.Rules.Predecessors() {
				if o.Rules.Copy == nil && predecessor.NamesSource() {
					origins = append(origins, predecessor.Source)
				}
			}
			return origins
		}),
		copiesByNamespace: sources.CopiesByNamespace(objects),
	}
}

// possibleTargets returns where a source may want copies.
func possibleTargets(source *informers.Object, mayPush match.List) []selection {
	var targets []selection
	for _, push := range source.Rules.Pushes() {
		namespaces := []string{string(anyNamespace)}
		switch names, known := push.Within(); {
		case !mayPush.Matches(source.Namespace):
			namespaces = dotNamespace(source, push)
		// Nobody can tell what an invalid rule was meant to select.
		case known && names.Len() <= maxIndexedNamespaces && !source.Rules.HasOwnError(annotations.Pushing):
			namespaces = slices.Collect(names.All())
		}
		for _, namespace := range namespaces {
			targets = append(targets, selection{copyName{source.Ref().Kind, push.Name}, namespaceName(namespace)})
		}
	}
	return targets
}

// dotNamespace returns the source's own namespace if the push has ".", which no flag refuses.
func dotNamespace(source *informers.Object, push annotations.Push) []string {
	if !push.HasDot {
		return nil
	}
	return []string{source.Namespace}
}

// sourcesFor returns the sources that may select the target, whose namespace may be nil. One with several pushes can be there twice.
func (i indexes) sourcesFor(target object.Ref, namespace *informers.Namespace) []*informers.Object {
	name := nameOf(target)
	found := append(i.sourcesByTarget.Get(selection{name, namespaceName(target.Namespace)}), i.sourcesByTarget.Get(selection{name, anyNamespace})...)
	if namespace == nil || !namespace.Admission.HasInvitations() {
		return found
	}
	return append(found, slices.DeleteFunc(i.unnamedSources.Get(name), func(o *informers.Object) bool { return !namespace.Admission.Invites(o.Namespace) })...)
}

// copiesOf returns the copies that name the source, whoever made them.
func (i indexes) copiesOf(source object.Ref) []*informers.Object {
	return append(i.copiesBySource.Get(source), i.unadoptedByOrigin.Get(source)...)
}
