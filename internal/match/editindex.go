package match

import (
	"iter"
	"slices"
)

// editIndex finds the names that may be one edit from another, without a look at each. It has every name under itself, and under each
// form of it that lacks one character. Names that are one edit apart have such a form in common: "sandbox" and "sandbxo" have "sandbx".
type editIndex map[string][]string

func formsOf(name string) []string {
	forms := append(make([]string, 0, len(name)+1), name)
	for i := range len(name) {
		forms = append(forms, name[:i]+name[i+1:])
	}
	return forms
}

// near yields the names in order.
func (index editIndex) near(name string) iter.Seq[string] {
	var found []string
	for _, form := range formsOf(name) {
		found = append(found, index[form]...)
	}
	slices.Sort(found)
	return slices.Values(found)
}

// fewNames are compared one by one in less time than it takes to ask an index.
const fewNames = 32

// Indexed returns the list for a caller that asks NearInclusion about every namespace. With 7,000 names and 1,000 namespaces,
// that would otherwise take seven million comparisons. The index is many times as large as the list, so it must not be kept.
func (l List) Indexed(census Census) List {
	if l.include.names.Len() <= fewNames {
		return l
	}
	l.include.unmatched = editIndex{}
	for name := range l.include.names.All() {
		if census.HasName(name) {
			continue
		}
		for _, form := range formsOf(name) {
			l.include.unmatched[form] = append(l.include.unmatched[form], name)
		}
	}
	return l
}
