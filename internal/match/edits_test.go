package match

import (
	"strings"
	"testing"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestEdits(t *testing.T) {
	for pair, edits := range map[string]int{
		"keys keys": 0, "keys key": 1, "keys kexs": 1, "keys kyes": 1, "keys skeys": 1, " ": 0,
		"keys ke": 2, "keys eksy": 2, "pull-from pul-form": 2, "from to": 3, "ab ": 2, "replicate-to copy-to": 8,
	} {
		a, b, _ := strings.Cut(pair, " ")
		fixture.Equal(t, pair, []int{Edits(a, b, 20), Edits(b, a, 20), Edits(a, b, 1)}, []int{edits, edits, min(edits, 2)})
		fixture.Equal(t, pair, []bool{WithinEdits(a, b, edits), WithinEdits(a, b, edits-1)}, []bool{true, false})
	}
}
