package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestEveryReasonHasATroubleshootingEntry(t *testing.T) {
	fixture.Equal(t, "reasons", fixture.Literals(t, "../../docs/troubleshooting.md", "(?m)^- `(\\w+)`:", ""),
		fixture.Literals(t, "finding.go", `Reason = "(\w+)"`, ""))
}

func TestEveryReasonOfAStepIsDocumented(t *testing.T) {
	var documented []string
	for _, cell := range fixture.Literals(t, "../../docs/troubleshooting.md", "(?m)^\\| `([A-Z][^|]*)` \\|", "") {
		documented = append(documented, strings.Split(cell, "`, `")...)
	}
	slices.Sort(documented)
	fixture.Equal(t, "reasons", documented, fixture.Literals(t, "step.go", `Reason = "(\w+)"`, ""))
}
