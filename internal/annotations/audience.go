package annotations

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Audience is whom a push, a consent or a grant lets data out to.
type Audience struct {
	// A target must be in each of where, and no exclusion of except may match it.
	where  []selection
	except []NamespaceList
	// namesObjects says that an item can be namespace/name. If not, the lists are matched against the namespace alone.
	namesObjects  bool
	isForClusters bool
}

// listedIn returns the audience of a list whose items are namespace or namespace/name.
func listedIn(key string, targets match.List) Audience {
	return Audience{where: []selection{{list: NamespaceList{Annotation: key, names: targets}}}, namesObjects: true}
}

// namesOf returns the ways in which a list can name a target.
func (a Audience) namesOf(target object.Ref) []string {
	if !a.namesObjects {
		return []string{target.Namespace}
	}
	return []string{target.Namespace, pathOf(target)}
}

// Has reports whether the audience includes the target, whose namespace has these labels.
func (a Audience) Has(target object.Ref, namespaceLabels labels.Set) bool {
	names := a.namesOf(target)
	return a.fitsKindOf(namespaceLabels) && !a.excludes(names) && !slices.ContainsFunc(a.where, func(s selection) bool { return !s.has(namespaceLabels, names...) })
}

func (a Audience) excludes(names []string) bool {
	return slices.ContainsFunc(a.except, func(l NamespaceList) bool { return slices.ContainsFunc(names, l.names.Excludes) })
}

// HasSelector reports whether the audience can depend on the labels of a namespace.
func (a Audience) HasSelector() bool {
	return slices.ContainsFunc(a.where, func(s selection) bool { return s.selector != nil })
}

// Annotation is the key that says who the audience is. It is empty where a predecessor's switch alone stands for everyone.
func (a Audience) Annotation() string {
	for _, s := range slices.Backward(a.where) {
		if s.selector != nil && !s.list.names.HasInclusions() {
			return s.selectorKey
		}
		if s.list.Annotation != "" {
			return s.list.Annotation
		}
	}
	return ""
}

// IsEveryone reports whether a namespace of any name, and without labels, is in the audience.
func (a Audience) IsEveryone() bool {
	return a.Has(object.Ref{Namespace: match.AnyName, Name: match.AnyName}, nil) && a.Has(object.Ref{Namespace: "0-7", Name: "0-7"}, nil)
}

// String gives the patterns as they were written, such as "team-*,!team-b or {env=prod}".
func (a Audience) String() string {
	var parts, exclusions []string
	for _, s := range a.where {
		var either []string
		if s.list.names.HasInclusions() {
			either = append(either, strings.Join(s.list.names.Inclusions(), ","))
		}
		if s.selector != nil {
			either = append(either, "{"+s.selector.String()+"}")
		}
		parts = append(parts, strings.Join(either, " or "))
	}
	for _, l := range a.lists() {
		exclusions = append(exclusions, l.names.Exclusions()...)
	}
	slices.Sort(exclusions)
	text := strings.Join(append([]string{strings.Join(slices.Compact(parts), " and ")}, slices.Compact(exclusions)...), ",")
	if a.isForClusters {
		return "clusters " + text
	}
	return text
}

func (a Audience) lists() []NamespaceList {
	lists := slices.Clone(a.except)
	for _, s := range a.where {
		lists = append(lists, s.list)
	}
	return lists
}

// Examples is what stands for the items of an audience, so that two audiences can be compared without a cluster.
type Examples struct {
	// Targets have no kind.
	Targets []object.Ref
	// Labels has, for each selector, a set that matches it, and that set with each of the selector's values in turn.
	Labels []labels.Set
	// Regexps are the items of which no example can be made.
	Regexps []string
}

// Examples covers the exclusions too.
func (a Audience) Examples() Examples {
	var e Examples
	for _, l := range a.lists() {
		plain, matches, regexps := l.names.Examples()
		e.Targets, e.Regexps = slices.Concat(e.Targets, asTargets(plain), asTargets(matches)), append(e.Regexps, regexps...)
	}
	for _, s := range a.where {
		matching := labels.Set{}
		for _, r := range s.requirements() {
			if !r.Matches(matching) {
				matching[r.Key()] = cmp.Or(append(r.ValuesUnsorted(), match.AnyName)...)
			}
		}
		for _, r := range s.requirements() {
			for _, value := range append(r.ValuesUnsorted(), match.AnyName) {
				e.Labels = append(e.Labels, labels.Merge(matching, labels.Set{r.Key(): value}))
			}
		}
		if s.selector != nil {
			e.Labels = append(e.Labels, maps.Clone(matching))
		}
	}
	if a.isForClusters {
		for _, set := range append(e.Labels, nil) {
			e.Labels = append(e.Labels, LabelsOf(set, Admission{IsCluster: true}))
		}
	}
	return e
}

func asTargets(items []string) []object.Ref {
	var targets []object.Ref
	for _, item := range items {
		if namespace, name, _ := strings.Cut(item, "/"); namespace != "" || name != "" {
			targets = append(targets, object.Ref{Namespace: namespace, Name: cmp.Or(name, match.AnyName)})
		}
	}
	return targets
}

// Reaches returns the test of whether the audience has an object of some name in a namespace. The namespace's owner can create any.
func (a Audience) Reaches() func(namespace string, namespaceLabels labels.Set) bool {
	anywhere, byNamespace := sets.New(match.AnyName), map[string][]string{}
	for _, s := range a.where {
		plain, matches, _ := s.list.names.Examples()
		for _, target := range asTargets(plain) {
			byNamespace[target.Namespace] = append(byNamespace[target.Namespace], target.Name)
		}
		for _, target := range asTargets(matches) {
			anywhere.Insert(target.Name)
		}
	}
	names := anywhere.UnsortedList()
	return func(namespace string, namespaceLabels labels.Set) bool {
		has := func(name string) bool { return a.Has(object.Ref{Namespace: namespace, Name: name}, namespaceLabels) }
		return slices.ContainsFunc(names, has) || slices.ContainsFunc(byNamespace[namespace], has)
	}
}

// Everyone is the audience of the service CA's certificate.
func Everyone() Audience {
	return Audience{where: []selection{everyNamespace()}}
}
