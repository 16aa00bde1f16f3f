package match

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"

	"github.com/keyferry/keyferry/internal/object"
)

// maxMissingKeys bounds the comparisons between a key filter and the keys of a source.
const maxMissingKeys = 100

func trimCommonPrefix(a, b string) (restOfA, restOfB string) {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	return a, b
}

func trimCommonSuffix(a, b string) (restOfA, restOfB string) {
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return a, b
}

// isSlipFor reports whether name looks like a mistyped key. Names that differ
// in a digit do not, because key1 and key2 are both meant.
func isSlipFor(name, key string) bool {
	if strings.EqualFold(name, key) {
		return true
	}
	if !WithinEdits(name, key, 1) {
		return false
	}
	written, actual := trimCommonSuffix(trimCommonPrefix(name, key))
	return !strings.ContainsAny(written+actual, "0123456789")
}

// Missing returns the plain names in the filter that the data lacks. It fails if one
// of them looks like a slip for a key that the data has and the filter does not name.
func (f KeyFilter) Missing(data object.Data) ([]string, error) {
	var missing []string
	for _, name := range f.selected.plainNames() {
		if _, found := data[name]; !found {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 || len(data) == 0 {
		return missing, nil
	}
	if len(missing) > maxMissingKeys {
		return nil, fmt.Errorf("names %d keys that the source lacks, and the limit is %d; remove some", len(missing), maxMissingKeys)
	}
	for _, key := range data.Keys() {
		if f.selected.include.names.Has(key) || f.selected.exclude.names.Has(key) {
			continue
		}
		for _, name := range missing {
			if isSlipFor(name, key) {
				return nil, fmt.Errorf("names %q, which the source lacks; did you mean %q?", name, key)
			}
		}
	}
	return missing, nil
}

// shortestPart is how many letters a part of a name needs before an edit in it counts as a slip. team-a and team-b are both meant.
const shortestPart = 4

// IsNearMiss reports whether what was written looks like a slip for the name of a namespace, or for the value of its label.
func IsNearMiss(written, actual string) bool {
	if written == actual || !isSlipFor(written, actual) {
		return false
	}
	if strings.EqualFold(written, actual) {
		return true
	}
	_, fromEdit := trimCommonPrefix(written, actual)
	beforeEdit := actual[:len(actual)-len(fromEdit)]
	const separators = "-._"
	start, end := strings.LastIndexAny(beforeEdit, separators)+1, len(beforeEdit)+strings.IndexAny(fromEdit+"-", separators)
	return len(strings.Join(slices.Collect(wordsOf(actual[start:end])), "")) >= shortestPart
}

// wordsOf returns the runs of letters in a name or a pattern.
func wordsOf(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) })
}

// Census tells which namespaces exist.
type Census interface {
	HasName(name string) bool
	// HasMatch reports whether any name passes the test. A census may remember the answer under the question, which must be comparable.
	HasMatch(question any, test func(name string) bool) bool
}

// NearInclusion returns an item that matches no namespace, and that would include this one but for a slip. It returns "" if there is none.
func (l List) NearInclusion(namespace string, census Census) string {
	return l.include.nearMiss(namespace, "", census)
}

// NearExclusion is NearInclusion for the exclusions, and returns the item with its "!". With a suffix
// such as "/db", it also finds the item "!team-sandbx/db" for the namespace team-sandbox.
func (l List) NearExclusion(namespace, suffix string, census Census) string {
	if item := l.exclude.nearMiss(namespace, suffix, census); item != "" {
		return "!" + item
	}
	return ""
}

func (s *itemSet) nearMiss(namespace, suffix string, census Census) string {
	for item := range s.names.All() {
		if written := strings.TrimSuffix(item, suffix); IsNearMiss(written, namespace) && !census.HasName(written) {
			return item
		}
	}
	for i := range s.patterns {
		if p := &s.patterns[i]; p.matchesButForASlip(namespace, suffix) && !p.matchesAny(suffix, census) {
			return p.text
		}
	}
	return ""
}

// matchesButForASlip spells one word of the name as the pattern does. For "*-sandbx", it turns team-sandbox into team-sandbx, which matches.
func (p *pattern) matchesButForASlip(namespace, suffix string) bool {
	for written := range wordsOf(p.text) {
		// One edit does not make a shorter word as long as shortestPart.
		if len(written) < shortestPart-1 {
			continue
		}
		for actual := range wordsOf(namespace) {
			if IsNearMiss(written, actual) && p.matchesIn(strings.Replace(namespace, actual, written, 1), suffix) {
				return true
			}
		}
	}
	return false
}

func (p *pattern) matchesIn(namespace, suffix string) bool {
	return p.matches(namespace) || suffix != "" && p.matches(namespace+suffix)
}

func (p *pattern) matchesAny(suffix string, census Census) bool {
	type question struct {
		pattern *pattern
		suffix  string
	}
	return census.HasMatch(question{p, suffix}, func(namespace string) bool { return p.matchesIn(namespace, suffix) })
}
