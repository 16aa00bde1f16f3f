//go:build e2e

package e2e

import (
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
)

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// exampleUnder returns the first YAML block after a heading of a page in docs.
func (e *env) exampleUnder(page, heading string) string {
	e.T.Helper()
	text, err := os.ReadFile("docs/" + page)
	e.Must(err)
	_, section, found := strings.Cut(string(text), "# "+heading+"\n")
	block := yamlBlock.FindStringSubmatch(section)
	if !found || block == nil {
		e.T.Fatalf("%s has no YAML under the heading %q", page, heading)
	}
	return block[1]
}

func TestExampleThatOpensEachFeaturePage(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.Must(e.InstallRoutes(t.Context()))
	e.Namespaces("platform", "team-a", "team-b", "cert-manager")
	kong := kongtest.New()
	server := httptest.NewServer(kong)
	t.Cleanup(server.Close)
	e.kubectl("apply", "-f", "manifests/kong/", "-f", "manifests/serviceaccount/", "-f", "manifests/restart/")
	e.start(append(restartArgs, "--kong-admin-url="+server.URL, "--kong-tag=cluster-a", "--attach-pull-secrets=platform/registry")...)

	ca := certtest.NewCA()
	pair := ca.TLSData()
	e.Create(Secret("cert-manager/service-ca-root", Map{"tls.crt": ca.PEM}), Secret("team-a/shop-tls", pair), Secret("team-b/store-tls", pair))
	for page, heading := range (Map{
		"replication.md": "Replication", "propagation.md": "Propagation", "injection.md": "CA injection", "routes.md": "Route certificates", "kong.md": "Kong",
		"pull-secrets.md": "Pull secrets", "restarts.md": "Restarts",
	}) {
		e.pipe(e.exampleUnder(page, heading), "apply", "-f", "-")
	}

	e.ExpectData(Named("Secret", "team-b/api-token"), Map{"token": "example-token"})
	e.ExpectData(Named("Secret", "team-a/app-database"), Map{"password": "example-password"})
	e.ExpectData(Named("ConfigMap", "team-a/service-ca"), Map{"ca.crt": ca.PEM})
	e.ExpectRoute(Named("Route", "team-a/shop"), routeFields(pair))
	e.Expect(func() error {
		return Differ("certificates by host", kong.Served(), Map{"store.apps.example.com": pair["tls.crt"]})
	})
	e.ExpectPullSecrets(Named("ServiceAccount", "team-a/shop"), "registry")
	e.settle()
	e.SetData(Named("Secret", "platform/api-token"), Map{"token": "rotated"})
	e.ExpectEvent(Named("Deployment", "team-a/shop"), "Normal Restarted", "Secret api-token")
}

func TestRecipeForAnOperatorsSecret(t *testing.T) {
	e := newEnv(t, cluster.Options{Controllers: true})
	e.Namespaces("db", "shop", "reports")
	e.start()
	credentials := func(password string) Object {
		return Secret("db/db-credentials", Map{"username": "app", "password": password, "uri": "postgres://" + password, "admin": canary})
	}
	expectShared := func(password string) []Object {
		t.Helper()
		return []Object{
			e.ExpectData(Named("Secret", "shop/database"), Map{"DB_USER": "app", "DB_PASSWORD": password}),
			e.ExpectData(Named("Secret", "reports/postgres"), Map{"uri": "postgres://" + password}),
		}
	}
	owner, references := e.createOwner("db/cluster")
	owned := credentials(canary + "1")
	owned.OwnerReferences = references
	e.Create(owned)
	e.pipe(e.exampleUnder("recipes.md", "An operator's Secret for two apps"), "apply", "-f", "-")
	expectShared(canary + "1")

	t.Log("An app cannot pull the other keys.")
	greedy := Secret("shop/greedy", nil, pullFrom, owned.Path())
	e.Create(greedy)
	e.ExpectWarning(greedy, "SourceUnavailable")

	t.Log("The operator overwrites its Secret, and later replaces it.")
	owned = credentials(canary + "2")
	owned.OwnerReferences = references
	e.Must(owned.Put(t.Context(), e.Client))
	copies := expectShared(canary + "2")
	e.Delete(owner)
	e.ExpectAbsent(owned)
	e.settle()
	for _, replica := range copies {
		e.ExpectUnchanged(replica)
	}
	e.Create(credentials(canary + "3"))
	expectShared(canary + "3")
	e.ExpectData(greedy, nil)
	Lacks(t, strings.Join(e.writes(), "\n"), "db-credentials", "delete ")
}

func TestRecipeForCleaningUpAfterATenant(t *testing.T) {
	e := newEnv(t, cluster.Options{Controllers: true})
	e.Namespaces("tenant-x", "platform", "team-a", "team-b")
	theirs, ours := Secret("tenant-x/spam", one, to, "team-*"), Secret("platform/kept", one, to, "team-a", "keyferry.io/deletion-policy", "Keep")
	e.Create(theirs, ours)
	e.start()
	copies := []Object{e.ExpectData(theirs.In("team-a"), one), e.ExpectData(theirs.In("team-b"), one)}
	kept := e.ExpectData(ours.In("team-a"), one)
	e.Delete(ours)

	const excluded = "--source-namespaces=*,!tenant-x"
	e.kubectl("patch", "deployment", "keyferry", "--namespace="+cluster.Namespace, "--type=json",
		"--patch", `[{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"`+excluded+`"}]`)
	e.stop()
	e.start(excluded)
	Contains(t, e.command(e.Admin, 0, "prune", "-n", "tenant-x", "--yes").Stdout, "Nothing to prune")

	e.deleteNamespace("tenant-x")
	e.ExpectEvent(Named("Namespace", "tenant-x"), "Warning PushRefused", "keyferry prune secret/spam -n tenant-x")
	Contains(t, e.command(e.Admin, 0, "prune", "-n", "tenant-x").Stdout, "team-a/spam", "team-b/spam", "PushRefused")
	e.ExpectUnchanged(copies[0])
	e.command(e.Admin, 0, "prune", "-n", "tenant-x", "--yes")
	e.ExpectAbsent(copies...)
	e.ExpectEvent(Named("Namespace", "tenant-x"), "Normal CopiesDeleted", "Deleted 2 copies")
	e.ExpectUnchanged(kept)
	e.status(e.Admin, 0)
}
