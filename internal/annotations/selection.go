package annotations

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
)

// selection is the namespaces that a list or a selector picks.
type selection struct {
	list     NamespaceList
	selector labels.Selector
	// selectorKey is the annotation that has the selector.
	selectorKey string
}

func everyNamespace() selection {
	return selection{list: NamespaceList{names: match.All()}}
}

// has takes all the names by which a list can name the target.
func (s selection) has(namespaceLabels labels.Set, names ...string) bool {
	return s.list.names.Matches(names...) || s.selector != nil && s.selector.Matches(namespaceLabels)
}

func (s selection) requirements() labels.Requirements {
	if s.selector == nil {
		return nil
	}
	requirements, _ := s.selector.Requirements()
	return requirements
}

var errLabelsUnknown = errors.New("is a selector, and with --namespaces keyferry cannot read the labels of namespaces; list them by name instead")

// dependsOnLabels reports whether a parsed value is a selector that picks some namespaces and not others.
func dependsOnLabels[T any](parsed T) bool {
	selector, isSelector := any(parsed).(labels.Selector)
	if !isSelector {
		return false
	}
	requirements, _ := selector.Requirements()
	return len(requirements) > 0
}

// explain says which item or selector picks the namespace, or else why each does not.
func (s selection) explain(namespace string, namespaceLabels labels.Set) []string {
	inclusion, exclusion := s.list.names.ItemsFor(namespace)
	var reasons []string
	switch {
	case s.list.Annotation == "" && inclusion != "":
		return []string{"no list or selector narrows the push, so it selects every namespace"}
	case inclusion != "" && exclusion == "":
		return []string{fmt.Sprintf("the item %q of %s selects the namespace", inclusion, s.list.Annotation)}
	case s.list.names.HasInclusions():
		reasons = append(reasons, fmt.Sprintf("no item of %s selects the namespace", s.list.Annotation))
	}
	switch {
	case s.selector == nil:
		return reasons
	case !s.selector.Matches(namespaceLabels):
		return append(reasons, fmt.Sprintf("the selector %q of %s does not match the namespace's labels", s.selector, s.selectorKey))
	}
	return []string{fmt.Sprintf("the selector %q of %s matches the namespace's labels", s.selector, s.selectorKey)}
}

// maxHintedList is the length up to which a list keeps its text, so that a message can suggest a correction.
const maxHintedList = 512

// NamespaceList is an annotation that lists namespaces.
type NamespaceList struct {
	// Annotation is its key.
	Annotation string

	names match.List
	// regexps is the annotation's value, if it is read as regular expressions and is short.
	regexps string
}

func readRegexpList(r *reader, activity Activity, key string, flavor match.Flavor) (NamespaceList, bool) {
	names, ok := read(r, activity, key, parseRegexps(flavor))
	list := NamespaceList{Annotation: key, names: names}
	if text := r.meta.Annotations[key]; len(text) <= maxHintedList {
		list.regexps = text
	}
	return list, ok
}

// Includes reports whether an item matches the namespace, even if another excludes it.
func (l NamespaceList) Includes(namespace string) bool {
	return l.names.Includes(namespace)
}

// Literals returns the names that are spelled out, and whether no other can match.
func (l NamespaceList) Literals() (names *match.NameSet, complete bool) {
	return l.names.Literals()
}

// AsGlobs returns what a list of regular expressions would be if its author meant globs.
func (l NamespaceList) AsGlobs() (NamespaceList, bool) {
	names, err := match.Namespaces.PlainGlobs(l.regexps)
	return NamespaceList{Annotation: l.Annotation, names: names}, err == nil
}
