// Package match compiles the lists that people write in annotations and flags:
// globs, the predecessors' regular expressions, and key filters.
package match

import (
	"slices"
	"strings"
	"unicode"
)

// List selects names. The zero List selects none.
type List struct {
	include, exclude itemSet
}

type itemSet struct {
	names    *NameSet
	patterns []pattern
}

type pattern struct {
	// text is the item as it was written.
	text    string
	matches func(name string) bool
	size    int
}

func (s *itemSet) has(name string) bool {
	return s.names.Has(name) || slices.ContainsFunc(s.patterns, func(p pattern) bool { return p.matches(name) })
}

// itemFor returns the first item that matches the name, or "".
func (s *itemSet) itemFor(name string) string {
	if s.names.Has(name) {
		return name
	}
	if i := slices.IndexFunc(s.patterns, func(p pattern) bool { return p.matches(name) }); i >= 0 {
		return s.patterns[i].text
	}
	return ""
}

// ItemsFor returns an item that includes the name, and one that excludes it, without its "!". Each may be empty.
func (l List) ItemsFor(name string) (inclusion, exclusion string) {
	return l.include.itemFor(name), l.exclude.itemFor(name)
}

// Size is about how many bytes the list holds.
func (l List) Size() int {
	size := l.include.names.size() + l.exclude.names.size()
	for _, p := range slices.Concat(l.include.patterns, l.exclude.patterns) {
		size += p.size
	}
	return size
}

// All selects every name.
func All() List {
	return List{}.OrAll()
}

// OrAll makes a list of exclusions alone select everything else.
func (l List) OrAll() List {
	if !l.HasInclusions() {
		l.include.patterns = []pattern{{text: "*", matches: func(string) bool { return true }}}
	}
	return l
}

// Matches reports whether the list selects something known by these names.
func (l List) Matches(names ...string) bool {
	return slices.ContainsFunc(names, l.include.has) && !slices.ContainsFunc(names, l.exclude.has)
}

// Includes reports whether an inclusion matches name, even if an exclusion does too.
func (l List) Includes(name string) bool {
	return l.include.has(name)
}

// Excludes reports whether an exclusion matches name.
func (l List) Excludes(name string) bool {
	return l.exclude.has(name)
}

// SpellsOut reports whether the list includes name by a plain item, and not by a pattern.
func (l List) SpellsOut(name string) bool {
	return l.include.names.Has(name)
}

// Literals returns the names that are spelled out, and whether no other can match.
func (l List) Literals() (names *NameSet, complete bool) {
	return l.include.names, len(l.include.patterns) == 0
}

// plainNames returns the names that are spelled out, included or excluded, in order.
func (l List) plainNames() []string {
	names := slices.AppendSeq(slices.Collect(l.include.names.All()), l.exclude.names.All())
	slices.Sort(names)
	return slices.Compact(names)
}

// HasInclusions is false for a list that only excludes.
func (l List) HasInclusions() bool {
	return l.include.names.Len()+len(l.include.patterns) > 0
}

// Items splits text at commas and white space.
func Items(text string) []string {
	return strings.FieldsFunc(text, isSeparator)
}

// HasItems reports whether Items would return any.
func HasItems(text string) bool {
	return strings.TrimLeftFunc(text, isSeparator) != ""
}

func isSeparator(r rune) bool {
	return r == ',' || unicode.IsSpace(r)
}

// Tighten drops the white space on both sides of each operator, so that
// "old = new" is one item.
func Tighten(text string, operators ...string) string {
	for _, operator := range operators {
		parts := strings.Split(text, operator)
		for i, part := range parts {
			parts[i] = strings.TrimSpace(part)
		}
		text = strings.Join(parts, operator)
	}
	return text
}
