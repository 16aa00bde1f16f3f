package annotations

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// A slip in a restriction must publish nothing and delete nothing. "team-*, !team-sandbx" is valid, but if no
// namespace is called team-sandbx and one is called team-sandbox, nobody can tell what that one is meant to get.

// Census tells which namespaces and labels exist.
type Census interface {
	match.Census
	HasLabel(key, value string) bool
}

// NearMiss is an item or a selector's value that matches no namespace, and that looks like a slip for one which exists.
type NearMiss struct {
	Annotation, Written, Meant string
}

func (n *NearMiss) String() string {
	return fmt.Sprintf("%q in %s matches no namespace, and looks like a slip for %q; correct it, or remove it", n.Written, n.Annotation, n.Meant)
}

// NearMiss returns the slip but for which Has would give the other answer, or nil.
func (a Audience) NearMiss(target object.Ref, namespaceLabels labels.Set, census Census) *NearMiss {
	names := a.namesOf(target)
	switch {
	case target.Namespace == "", a.excludes(names), !a.fitsKindOf(namespaceLabels):
		return nil
	case a.Has(target, namespaceLabels):
		return a.slipThatLetsIn(target, namespaceLabels, census)
	}
	var found *NearMiss
	for _, s := range a.where {
		if s.has(namespaceLabels, names...) {
			continue
		}
		if found = s.slipThatLeavesOut(target.Namespace, namespaceLabels, census); found == nil {
			return nil
		}
	}
	return found
}

// Omissions returns NearMiss for the targets outside the audience, in a form that is quick enough to ask about every namespace.
// It returns nil if every inclusion and selector's value matches something. The result must not be kept.
func (a Audience) Omissions(census Census) func(target object.Ref, namespaceLabels labels.Set) *NearMiss {
	var suspects []func(namespace string, namespaceLabels labels.Set) bool
	for _, s := range a.where {
		if isLookalike := s.list.names.Lookalikes(census); isLookalike != nil {
			suspects = append(suspects, func(namespace string, _ labels.Set) bool { return isLookalike(namespace) })
		}
		if s.hasUnmatchedValue(census) {
			suspects = append(suspects, func(_ string, namespaceLabels labels.Set) bool {
				return s.slipInSelector(namespaceLabels, census) != nil
			})
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	return func(target object.Ref, namespaceLabels labels.Set) *NearMiss {
		for _, isSuspect := range suspects {
			if isSuspect(target.Namespace, namespaceLabels) && !a.Has(target, namespaceLabels) {
				return a.NearMiss(target, namespaceLabels, census)
			}
		}
		return nil
	}
}

func (a Audience) slipThatLetsIn(target object.Ref, namespaceLabels labels.Set, census Census) *NearMiss {
	names, suffix := a.namesOf(target), ""
	if a.namesObjects {
		suffix = "/" + target.Name
	}
	// Whoever spells a namespace out means it, whatever an exclusion resembles.
	if !slices.ContainsFunc(a.where, func(s selection) bool { return slices.ContainsFunc(names, s.list.names.SpellsOut) }) {
		for _, l := range a.lists() {
			if item := l.names.NearExclusion(target.Namespace, suffix, census); item != "" {
				return &NearMiss{Annotation: l.Annotation, Written: item, Meant: target.Namespace}
			}
		}
	}
	for _, s := range a.where {
		if !s.list.names.Matches(names...) {
			if found := s.slipInSelector(namespaceLabels, census); found != nil {
				return found
			}
		}
	}
	return nil
}

func (s selection) slipThatLeavesOut(namespace string, namespaceLabels labels.Set, census Census) *NearMiss {
	if !s.list.names.Excludes(namespace) {
		if item := s.list.names.NearInclusion(namespace, census); item != "" {
			return &NearMiss{Annotation: s.list.Annotation, Written: item, Meant: namespace}
		}
	}
	return s.slipInSelector(namespaceLabels, census)
}

// slipInSelector finds a value, such as "Prod" in env=Prod, with which the namespace's label would get the other answer from the selector.
func (s selection) slipInSelector(namespaceLabels labels.Set, census Census) *NearMiss {
	for _, r := range s.requirements() {
		actual := namespaceLabels[r.Key()]
		for _, written := range r.ValuesUnsorted() {
			if !match.IsNearMiss(written, actual) {
				continue
			}
			respelt := labels.Merge(namespaceLabels, labels.Set{r.Key(): written})
			if s.selector.Matches(respelt) != s.selector.Matches(namespaceLabels) && !census.HasLabel(r.Key(), written) {
				return &NearMiss{Annotation: s.selectorKey, Written: r.Key() + "=" + written, Meant: r.Key() + "=" + actual}
			}
		}
	}
	return nil
}

func (s selection) hasUnmatchedValue(census Census) bool {
	return slices.ContainsFunc(s.requirements(), func(r labels.Requirement) bool {
		return slices.ContainsFunc(r.ValuesUnsorted(), func(value string) bool { return !census.HasLabel(r.Key(), value) })
	})
}
