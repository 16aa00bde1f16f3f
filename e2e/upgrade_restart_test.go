//go:build e2e && upgrade

package e2e

import (
	"strings"
	"testing"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestUpgradeAndRollbackInTheMiddleOfARollout(t *testing.T) {
	e, k := newWorkloadEnv(t)
	binaries := releasedBinaries(t)
	released := e.Keyferry.WithBinary(binaries[len(binaries)-1])
	e.daemon = e.startAs(released, restartArgs...)
	source := k.deployTeams()

	t.Log("The release is stopped with some namespaces done, some rolling and some waiting.")
	e.SetData(source, two)
	e.Expect(func() error {
		return Differ("whether enough have rolled", k.histories()["one two"] > maxRestarts, true)
	})
	e.stop()
	Equal(t, "whether restarts are left", k.histories()["one"] > 0, true)
	e.start(restartArgs...)
	k.expectHistories(map[string]int{"one two": teamCount})
	AtMost(t, "most namespaces that rolled at a time", k.takeMostStarting(), maxRestarts)
	e.expectRolledOut()

	t.Log("The release finds the places that this tree has taken, and this tree those of the release.")
	e.SetData(source, poison)
	stuck := map[string]int{"one two poison": maxRestarts, "one two": teamCount - maxRestarts}
	k.expectHistories(stuck)
	e.stop()
	e.daemon = e.startAs(released, restartArgs...)
	k.expectHistories(stuck)
	e.SetData(source, three)
	k.expectHistories(map[string]int{"one two poison three": maxRestarts, "one two three": teamCount - maxRestarts})
	e.expectRolledOut()

	e.SetData(source, poison)
	e.ExpectWarning(source, "RestartsHeld")
	e.settle()
	stuck = k.histories()
	e.stop()
	before := len(e.writes())
	e.start(restartArgs...)
	k.expectHistories(stuck)
	Equal(t, "writes at the upgrade", e.writes()[before:], nil)
	Lacks(t, strings.Join(e.writes(), "\n"), "delete ")
}
