package plan

import (
	"testing"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestEveryReasonHasATroubleshootingEntry(t *testing.T) {
	fixture.Equal(t, "reasons", fixture.Literals(t, "../../docs/troubleshooting.md", "(?m)^### `(\\w+)`", ""),
		fixture.Literals(t, "finding.go", `Reason = "(\w+)"`, ""))
}

func TestEveryReasonOfAStepIsDocumented(t *testing.T) {
	fixture.Equal(t, "reasons", fixture.Literals(t, "../../docs/status.md", "(?m)^\\| `([A-Z]\\w+)`", ""),
		fixture.Literals(t, "step.go", `Reason = "(\w+)"`, ""))
}
