package match

import (
	"math"
	"slices"
)

// WithinEdits reports whether that many edits turn a into b.
func WithinEdits(a, b string, edits int) bool {
	return Edits(a, b, edits) <= edits
}

// Edits counts the edits that turn a into b, or returns limit+1 if it takes more. An edit
// inserts, removes or replaces one character, or swaps two that are next to each other.
func Edits(a, b string, limit int) int {
	if max(len(a)-len(b), len(b)-len(a)) > limit {
		return limit + 1
	}
	// This is Ukkonen's method. reach[unshifted+shift] is the largest i for which the edits so far turn a[:i] into b[:i+shift].
	// For "keys" and "kxeys", no edit reaches 1 at the shift 0, and one edit reaches 4 at the shift 1.
	unshifted := limit + 1
	reach := slices.Grow(make([]int, 0, 8), 2*unshifted+1)[:2*unshifted+1]
	for i := range reach {
		reach[i] = math.MinInt
	}
	reach[unshifted] = -1
	for edits := 0; edits <= limit; edits++ {
		byInserting := math.MinInt
		for shift := -min(edits, len(a)); shift <= min(edits, len(b)); shift++ {
			before := reach[unshifted+shift]
			byReplacing, byRemoving := before+1, reach[unshifted+shift+1]+1
			if before >= 0 && startSwapped(a[before:], b[before+shift:]) {
				byReplacing++
			}
			i := min(max(byInserting, byReplacing, byRemoving), len(a), len(b)-shift)
			restOfA, restOfB := trimCommonPrefix(a[i:], b[i+shift:])
			if restOfA == "" && restOfB == "" {
				return edits
			}
			reach[unshifted+shift], byInserting = len(a)-len(restOfA), before
		}
	}
	return limit + 1
}

func startSwapped(a, b string) bool {
	return len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
}
