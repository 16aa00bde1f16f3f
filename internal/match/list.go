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
	isGlob  bool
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
		l.include.patterns = []pattern{{text: "*", isGlob: true, matches: func(string) bool { return true }}}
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

// NamesBesidesStar reports whether an inclusion other than a bare "*" matches name.
func (l List) NamesBesidesStar(name string) bool {
	return l.include.names.Has(name) || slices.ContainsFunc(l.include.patterns, func(p pattern) bool { return p.text != "*" && p.matches(name) })
}

// HasInclusionBesidesStar reports whether NamesBesidesStar holds for any name.
func (l List) HasInclusionBesidesStar() bool {
	return l.include.names.Len() > 0 || slices.ContainsFunc(l.include.patterns, func(p pattern) bool { return p.text != "*" })
}

// Inclusions returns those items as they can be written: the names in order, and then the patterns.
func (l List) Inclusions() []string {
	return l.include.items("")
}

// Exclusions is Inclusions for the items with "!".
func (l List) Exclusions() []string {
	return l.exclude.items("!")
}

func (s *itemSet) items(prefix string) []string {
	var items []string
	for name := range s.names.All() {
		items = append(items, prefix+name)
	}
	for _, p := range s.patterns {
		items = append(items, prefix+p.text)
	}
	return items
}

func (l List) String() string {
	return strings.Join(append(l.Inclusions(), l.Exclusions()...), ",")
}

// AnyName stands for a name that no item has in mind, so that only a star is likely to match it.
const AnyName = "zq9x"

// Examples returns names that stand for the items, included or excluded: the plain names, and two matches of each glob.
// No example can be made of a regular expression, so those are returned as they are.
func (l List) Examples() (plain, matches, regexps []string) {
	for _, p := range slices.Concat(l.include.patterns, l.exclude.patterns) {
		if !p.isGlob {
			regexps = append(regexps, p.text)
			continue
		}
		matches = append(matches, example(p.text, AnyName), example(p.text, ""))
	}
	return l.plainNames(), matches, regexps
}

// Of returns the list of these names, which must be legal.
func Of(names ...string) List {
	return List{include: itemSet{names: newNameSet(names)}}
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
