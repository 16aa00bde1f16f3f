package annotations

import (
	"fmt"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Push asks for copies in other namespaces.
type Push struct {
	Dialect Dialect
	// Name is the name of the copies.
	Name string
	// Merge lets a copy keep its type, and the keys that did not come from the source.
	Merge bool
	// HasDot says that the list has ".", which asks for a copy beside the source.
	HasDot bool

	Audience

	labels, annotations                   match.List
	copiesAllLabels, copiesAllAnnotations bool
}

func (p Push) writtenIn() Dialect { return p.Dialect }

// Selects reports whether the push wants a copy in the namespace.
func (p Push) Selects(namespace string, namespaceLabels labels.Set) bool {
	return p.Has(object.Ref{Namespace: namespace}, namespaceLabels)
}

// Explain gives the reasons for what Selects returns.
func (p Push) Explain(namespace string, namespaceLabels labels.Set) []string {
	switch {
	case p.fitsKindOf(namespaceLabels):
	case p.isForClusters:
		return []string{replicateToClustersKey + " does not select the namespace, which lacks " + clusterKey + `="true"`}
	default:
		return []string{"the namespace stands for a cluster, so only " + replicateToClustersKey + " can select it"}
	}
	for _, l := range p.except {
		if _, exclusion := l.names.ItemsFor(namespace); exclusion != "" {
			return []string{fmt.Sprintf("the item %q of %s excludes the namespace", "!"+exclusion, l.Annotation)}
		}
	}
	var reasons []string
	for _, s := range p.where {
		if s.has(namespaceLabels, namespace) == p.Selects(namespace, namespaceLabels) {
			reasons = append(reasons, s.explain(namespace, namespaceLabels)...)
		}
	}
	return slices.Compact(reasons)
}

// SpellsOut reports whether the push has the namespace's plain name in its list.
func (p Push) SpellsOut(namespace string) bool {
	return slices.ContainsFunc(p.where, func(s selection) bool { return s.list.names.SpellsOut(namespace) })
}

// Names yields the namespaces that the push spells out.
func (p Push) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, s := range p.where {
			names, _ := s.list.Literals()
			for name := range names.All() {
				if !yield(name) {
					return
				}
			}
		}
	}
}

// Within returns the only namespaces that the push can select, if it spells them all out.
func (p Push) Within() (namespaces *match.NameSet, known bool) {
	for _, s := range p.where {
		if names, complete := s.list.Literals(); complete && s.selector == nil {
			return names, true
		}
	}
	return nil, false
}

// HasOnlyDot reports whether the push asks for nothing but the copy beside the source.
func (p Push) HasOnlyDot() bool {
	namespaces, known := p.Within()
	return p.HasDot && known && namespaces.Len() == 1
}

// Lists returns the push's lists that have no selector beside them. If one matches no namespace, the push selects none.
func (p Push) Lists() []NamespaceList {
	var lists []NamespaceList
	for _, s := range p.where {
		if s.list.Annotation != "" && s.selector == nil {
			lists = append(lists, s.list)
		}
	}
	return lists
}

// Intersects reports whether the push selects only what two lists or selectors have in common.
func (p Push) Intersects() bool {
	return len(p.where) > 1
}

// CopiesLabel reports whether the source's label goes onto its copies.
func (p Push) CopiesLabel(key string) bool {
	return isCopied(key, p.labels, p.copiesAllLabels)
}

// CopiesAnnotation reports whether the source's annotation goes onto its copies.
func (p Push) CopiesAnnotation(key string) bool {
	return isCopied(key, p.annotations, p.copiesAllAnnotations)
}

func isCopied(key string, listed match.List, all bool) bool {
	if listed.SpellsOut(key) && listed.Matches(key) {
		return !neverCopied(key)
	}
	return (all || listed.Matches(key)) && !isWithheld(key)
}
