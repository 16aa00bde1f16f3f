//go:build e2e && upgrade

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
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

func TestUpgradeAndRollbackInTheMiddleOfASoak(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	binaries := releasedBinaries(t)
	released := e.Keyferry.WithBinary(binaries[len(binaries)-1])
	e.Create(Named("Namespace", "granting").Annotated("keyferry.io/grant-pull", "*=team-prod"))
	e.Namespaces("team-canary", "team-prod")
	source, kept := Secret("granting/s", one, to, "team-*", rolloutOrder, "team-canary", rolloutSoak, "1h"), Named("Secret", "granting/keyferry-history.secret.s")
	first, last := source.In("team-canary"), source.In("team-prod")
	switchTo := func(access cluster.Access) (writes []string) {
		e.stop()
		before := len(e.writes())
		e.daemon = e.startAs(access)
		e.settle()
		return e.writes()[before:]
	}
	e.daemon = e.startAs(released)
	e.Create(source)
	e.ExpectData(last, one)
	e.SetData(source, two)
	e.ExpectData(first, two)

	t.Log("This tree takes the value of the last wave as the stable one, and writes only the history.")
	Equal(t, "writes at the upgrade", slices.Compact(switchTo(e.Keyferry)), []string{"create secrets " + kept.Path(), "update secrets " + kept.Path()})
	e.Delete(last)
	e.ExpectData(last, one)

	t.Log("The release writes nothing, and lets nothing out of the history, although a grant covers it.")
	Equal(t, "writes at the rollback", switchTo(released), nil)
	thief := Secret("team-prod/thief", nil, pullFrom, kept.Path())
	e.Create(thief)
	e.settle()
	e.ExpectData(thief, nil)

	t.Log("It finishes the rollout and begins another. This tree then takes no wave back to the value that its outdated history calls stable.")
	e.Annotate(source, rolloutSoak, "0s")
	e.ExpectData(last, two)
	e.Edit(source, func(o *Object) { *o = o.Annotated(rolloutSoak, "1h").Holding(three) })
	e.ExpectData(first, three)
	Equal(t, "writes at the second upgrade", slices.Compact(switchTo(e.Keyferry)), []string{"update secrets " + kept.Path()})
	e.Annotate(source, rolloutSoak, "0s")
	e.ExpectData(last, three)
}
