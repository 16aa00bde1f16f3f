// Package match compiles the lists that people write in annotations and flags:
// globs, the predecessors' regular expressions, and key filters.
package match

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Anyone who may annotate an object supplies a list, so its cost is bounded.
const (
	maxNames    = 10_000
	maxPatterns = 100
)

// ErrEmpty is a list without items, which is typically an unset Helm value.
var ErrEmpty = errors.New("is empty; give it a value or remove it")

// List selects names. The zero List selects none.
type List struct {
	include, exclude itemSet
}

type itemSet struct {
	names    sets.Set[string]
	patterns []func(name string) bool
}

func (s *itemSet) addName(name string) {
	if s.names == nil {
		s.names = sets.New[string]()
	}
	s.names.Insert(name)
}

func (s *itemSet) has(name string) bool {
	return s.names.Has(name) || slices.ContainsFunc(s.patterns, func(matches func(string) bool) bool { return matches(name) })
}

// All selects every name.
func All() List {
	return List{}.OrAll()
}

// OrAll makes a list of exclusions alone select everything else.
func (l List) OrAll() List {
	if !l.HasInclusions() {
		l.include.patterns = []func(string) bool{func(string) bool { return true }}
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
func (l List) Literals() (names sets.Set[string], complete bool) {
	return l.include.names, len(l.include.patterns) == 0
}

// plainNames returns the names that are spelled out, included or excluded, in order.
func (l List) plainNames() []string {
	return sets.List(l.include.names.Union(l.exclude.names))
}

// HasInclusions is false for a list that only excludes.
func (l List) HasInclusions() bool {
	return len(l.include.names)+len(l.include.patterns) > 0
}

// Items splits text at commas and white space.
func Items(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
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

// CheckSize refuses a list that is empty or too long, before any work is spent on it.
func CheckSize(items []string, patternCharacters string) error {
	patterns := 0
	for _, item := range items {
		if strings.ContainsAny(item, patternCharacters) {
			patterns++
		}
	}
	switch names := len(items) - patterns; {
	case len(items) == 0:
		return ErrEmpty
	case names > maxNames:
		return fmt.Errorf("has %d names, and the limit is %d; use a pattern or a selector", names, maxNames)
	case patterns > maxPatterns:
		return fmt.Errorf("has %d patterns, and the limit is %d; merge them or use a selector", patterns, maxPatterns)
	}
	return nil
}
