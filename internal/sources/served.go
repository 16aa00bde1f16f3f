package sources

import (
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/namespaced"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// Copies returns the index of keyferry's copies by their source. The first call adds it.
func Copies(objects informers.Cache[*informers.Object]) factory.Index[object.Ref, *informers.Object] {
	return factory.NewIndex(objects, "copiesBySource", func(o *informers.Object) []object.Ref {
		if o.Rules.Copy == nil {
			return nil
		}
		return []object.Ref{o.Rules.Copy.Source}
	})
}

// CopiesByNamespace returns the index of keyferry's and its predecessors' copies by their Namespace. The first call adds it.
func CopiesByNamespace(objects informers.Cache[*informers.Object]) factory.Index[object.Ref, *informers.Object] {
	return factory.NewIndex(objects, "copiesByNamespace", func(o *informers.Object) []object.Ref {
		if !o.Rules.IsCopy() {
			return nil
		}
		return []object.Ref{object.NamespaceRef(o.Namespace)}
	})
}

// Serves reports whether the link's source selects the target, or consents to it.
func (g Graph) Serves(target object.Ref, link annotations.Link) bool {
	return g.follow(target, link).From != nil
}

// UnknownFor returns the namespaces that the source selects, and that keyferry cannot read.
func UnknownFor(source *informers.Object, coverage *namespaced.Coverage) []string {
	return slices.DeleteFunc(coverage.Unreadable(), func(name string) bool {
		return !slices.ContainsFunc(source.Rules.Pushes(), func(push annotations.Push) bool { return push.Selects(name, nil) })
	})
}

// ConsentsTo reports whether any of the Fills has a link to the source that the source allows.
func (g Graph) ConsentsTo(source, target object.Ref, fills annotations.Fills) bool {
	for _, fill := range fills {
		if slices.ContainsFunc(fill.Links, func(link annotations.Link) bool { return link.Source == source && g.Serves(target, link) }) {
			return true
		}
	}
	return false
}

// Naming returns the Secrets and ConfigMaps that ask to be filled from the source.
func (g Graph) Naming(source object.Ref) []*informers.Object {
	return g.targetsBySource.Get(source)
}
