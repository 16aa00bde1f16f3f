//go:build e2e

package e2e

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestExplainAndAdoptAsAnOperatorUsesThem(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.Must(e.InstallRoutes(t.Context()))
	reader := e.reader("secrets,configmaps,namespaces,routes.route.openshift.io")
	e.Namespaces("platform", "team-a", "team-b", "team-c", "team-d", "team-e")
	pair := certtest.NewCA().TLSData()
	source := Secret("platform/tls", pair, to, "team-*, !team-e", allowInject, "platform/trust")
	e.Create(source.In("team-b").Holding(pair), source.In("team-c").Holding(one), ConfigMap("platform/trust", nil, injectFrom, source.Path(), to, "team-*"), source)
	route, equal := e.Route("team-a/web", edge, tlsFrom, "tls"), e.Get(source.In("team-b"))
	e.start()
	e.ExpectRoute(route, routeFields(pair))
	e.settle()

	t.Log("status points at explain, which points at adopt.")
	Contains(t, e.command(reader, 1, "status").Stderr, "Next: keyferry explain secret/tls -n platform\n")
	explained := e.command(reader, 0, "explain", "secret", "tls", "-n", "platform")
	Contains(t, explained.Stdout, "\nConfigMap platform/trust ", "\n  ConfigMap team-e/trust ", "\nSecret team-a/tls ", "\n  Route team-a/web ", "blocked (TargetConflict)")
	Contains(t, explained.Stderr, "Next: keyferry adopt secret/tls -n platform\n")
	Contains(t, e.command(reader, 0, "explain", "cm/trust", "-n", "team-a", "-o", "yaml").Stdout, "depth: 2", "queue: injection")
	Contains(t, e.command(reader, 0, "explain", "secret/tls", "-n", "platform", "--to", "team-e").Stdout, `the item "!team-e" of keyferry.io/replicate-to excludes`)
	Contains(t, e.command(reader, 2, "explain", "secret/tls", "-n", "team-e").Stderr, "does not exist", "explain secret/tls -n platform --to team-e")

	t.Log("An unknown namespace is an error, and --all abridges nothing.")
	for _, args := range [][]string{{"status"}, {"explain", "secret/tls"}, {"adopt", "secret/tls"}} {
		Contains(t, e.command(reader, 2, args[0], append(args[1:], "-n", "team-x")...).Stderr, "namespace team-x does not exist")
	}
	all := e.status(reader, 1, "-all", "-A")
	Contains(t, all, "team-a/trust", "team-e/trust")
	Lacks(t, all, " more")

	t.Log("adopt lists without --yes, and has only the caller's rights.")
	adopt := []string{"secret/tls", "--namespace=platform"}
	Contains(t, e.command(reader, 0, "adopt", adopt...).Stdout, "Secret team-b/tls   adopt", "Secret team-c/tls   leave", "Nothing was changed")
	Contains(t, e.command(reader, 1, "adopt", append(adopt, "--yes")...).Stderr, "Cannot adopt Secret team-b/tls: refused by the API server with 403")
	e.ExpectUnchanged(equal)
	done := e.command(e.Admin, 0, "adopt", append(adopt, "--yes", "-ojson")...)
	Equal(t, "whether this is JSON: "+done.Stdout, json.Valid([]byte(done.Stdout)), true)
	Contains(t, done.Stderr, "Adopted 1 of 1.")
	e.settle()
	Equal(t, "the daemon's writes to the adopted copy", slices.Contains(e.writes(), "update secrets "+equal.Path()), false)
	renewed := certtest.NewCA().TLSData()
	e.SetData(source, renewed)
	Equal(t, "UID", e.ExpectData(equal, renewed).UID, equal.UID)
	e.ExpectData(source.In("team-c"), one)
}
