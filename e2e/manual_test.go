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
	e.kubectl("apply", "-f", "manifests/kong/")
	e.start("--kong-admin-url="+server.URL, "--kong-tag=cluster-a")

	ca := certtest.NewCA()
	pair := ca.TLSData()
	e.Create(Secret("cert-manager/service-ca-root", Map{"tls.crt": ca.PEM}), Secret("team-a/shop-tls", pair), Secret("team-b/store-tls", pair))
	for page, heading := range (Map{
		"replication.md": "Replication", "propagation.md": "Propagation", "injection.md": "CA injection", "routes.md": "Route certificates", "kong.md": "Kong",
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
}
