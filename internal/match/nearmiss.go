package match

import (
	"fmt"
	"strings"

	"github.com/keyferry/keyferry/internal/object"
)

// maxMissingKeys bounds the comparisons between a key filter and the keys of a source.
const maxMissingKeys = 100

// WithinEdits reports whether that many edits turn a into b. An edit inserts,
// removes or replaces one character, or swaps two that are next to each other.
func WithinEdits(a, b string, edits int) bool {
	if max(len(a)-len(b), len(b)-len(a)) > edits {
		return false
	}
	a, b = trimCommonPrefix(a, b)
	if a == "" || b == "" {
		return true
	}
	if edits == 0 {
		return false
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return WithinEdits(a[1:], b, edits-1) || WithinEdits(a, b[1:], edits-1) || WithinEdits(a[1:], b[1:], edits-1) ||
		swapped && WithinEdits(a[2:], b[2:], edits-1)
}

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
