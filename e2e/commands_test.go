//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
)

func TestExplainAndAdoptAsAnOperatorUsesThem(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.installRoutes()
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
	Contains(t, e.command(reader, 1, "adopt", append(adopt, "--yes", "--max-deletes=10")...).Stderr, "Cannot adopt Secret team-b/tls: refused by the API server with 403")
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

func TestExplainTakesEveryKindOfTarget(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.installRoutes()
	e.kubectl("apply", "-f", "manifests/restart/", "-f", "manifests/serviceaccount/", "-f", "manifests/cabundle/", "-f", "manifests/kong/")
	gateway := httptest.NewServer(kongtest.New())
	t.Cleanup(gateway.Close)
	flags := []string{
		"--controllers=*,restart,cabundle", "--attach-pull-secrets=default/registry", "--leader-election-namespace=" + cluster.Namespace,
		"--kong-admin-url=" + gateway.URL, "--kong-tag=test",
	}
	e.Namespaces("team-a")
	source := Secret("default/tls", certtest.NewCA().TLSData(), to, "team-a", allowInject, "/policy")
	e.Create(source, RegistrySecret("default/registry", to, "team-a"))
	e.deploy(Named("Deployment", "team-a/web").Annotated(restartOnChange, "true"), source)
	e.deploy(Named("Deployment", "team-a/plain"), source)
	route := e.Route("team-a/web", edge, tlsFrom, "tls")
	e.Ingress("team-a/web", "kong", "tls", "web.example.com")
	e.Service("team-a/web", "konghq.com/client-cert", "tls")
	e.kubectl("create", "serviceaccount", "default", "--namespace=team-a")
	e.CreateWith(Named("ValidatingWebhookConfiguration", "policy").Annotated(injectFrom, source.Path()),
		`"webhooks":[{"name":"a.example.com","admissionReviewVersions":["v1"],"sideEffects":"None","clientConfig":{"url":"https://127.0.0.1:1"}}]`)
	e.start(flags...)
	e.ExpectRoute(route, routeFields(source.Data))
	e.settle()

	explain := func(wantCode int, object string) string {
		t.Helper()
		result := e.command(e.Admin, wantCode, "explain", append([]string{object, "-n", "team-a"}, flags...)...)
		return result.Stdout + result.Stderr
	}
	for _, object := range []string{"deployment.apps/web", "svc/web", "ingress/web", "route/web"} {
		Contains(t, explain(0, object), "\nSecret team-a/tls ", "\n  Secret default/tls ")
	}
	Contains(t, explain(0, "sa/default"), "\nSecret team-a/registry ", "serviceaccount ")
	Contains(t, explain(0, "validatingwebhookconfiguration/policy"), "TARGET CHANGED", "\nSecret default/tls ", "cabundle ", time.Now().UTC().Format(" 2006-"))
	Contains(t, explain(0, "deploy/plain"), "gets nothing from keyferry")
	Contains(t, explain(2, "sts/web"), "StatefulSet team-a/web does not exist")
}
