package replication

import (
	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/slim"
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

type indexes struct {
	allSources        slim.Subset[*informers.Object]
	sourcesByCopyName slim.Index[copyName, *informers.Object]
	// copiesBySource has keyferry's copies.
	copiesBySource slim.Index[object.Ref, *informers.Object]
	// unadoptedByName has the predecessors' copies, which need not name their source.
	unadoptedByName slim.Index[copyName, *informers.Object]
	// unadoptedByOrigin has those that do.
	unadoptedByOrigin slim.Index[object.Ref, *informers.Object]
	// copiesByNamespace has keyferry's and the predecessors'.
	copiesByNamespace slim.Index[object.Ref, *informers.Object]
}

func newIndexes(objects informers.Cache[*informers.Object]) indexes {
	return indexes{
		allSources: slim.NewSubset(objects, "allSources", func(o *informers.Object) bool {
			return len(o.Rules.Pushes()) > 0
		}),
		sourcesByCopyName: slim.NewIndex(objects, "sourcesByCopyName", func(o *informers.Object) []copyName {
			var names []copyName
			for _, push := range o.Rules.Pushes() {
				names = append(names, copyName{o.Ref().Kind, push.Name})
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
