//go:build e2e && monitoring

package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const alerts = "manifests/monitoring/alerts.yaml"

func TestMonitoring(t *testing.T) {
	s := newEnv(t, cluster.Options{}).scene(t)
	s.kubectl("apply", "-f", "manifests/clusters/")
	s.shell(0, "keyferry cluster manifest cluster-eu-1 --accept-from=platform | kubectl apply -f -", nil)
	s.start("--metrics-object-names=false", "--controllers=*,clusters")
	dir := t.TempDir()
	var rule struct{ Spec json.RawMessage }
	s.Must(yaml.Unmarshal(s.read(alerts), &rule))
	for name, text := range map[string][]byte{
		"rules.yaml": rule.Spec,
		"test.yaml":  s.read("e2e/testdata/alerts-test.yaml"),
		"prometheus.yaml": fmt.Appendf(nil, `{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [rules.yaml],
 scrape_configs: [{job_name: keyferry-metrics, honor_labels: true, static_configs: [{targets: [%q]}]}]}`, s.daemon.MetricsAddress),
	} {
		s.Must(os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}

	t.Log("The rules pass promtool, and each has a troubleshooting entry.")
	if output, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", filepath.Join(dir, "test.yaml")).CombinedOutput(); err != nil {
		t.Fatalf("promtool: %v\n%s", err, output)
	}
	names := Literals(t, alerts, `alert: (\w+)`, "")
	Equal(t, "entries", Literals(t, "docs/troubleshooting.md", `(?m)^### (Keyferry\w+)`, ""), names)
	Equal(t, "links", Literals(t, alerts, `troubleshooting.md#(\w+)`, ""), strings.Fields(strings.ToLower(strings.Join(names, " "))))

	t.Log("The ServiceMonitor fits the Service.")
	var monitor struct {
		Spec struct {
			Selector  struct{ MatchLabels Map }
			Endpoints []struct{ Port string }
		}
	}
	s.Must(yaml.Unmarshal(s.read("manifests/monitoring/servicemonitor.yaml"), &monitor))
	Equal(t, "port", monitor.Spec.Endpoints[0].Port, s.kubectl("get", "services", "--namespace="+cluster.Namespace,
		"--selector=app.kubernetes.io/name="+monitor.Spec.Selector.MatchLabels["app.kubernetes.io/name"], "--output=jsonpath={.items[*].spec.ports[*].name}"))

	t.Log("A real Prometheus has data for every panel, and sees the alerts coming.")
	address := cluster.FreeAddress()
	prometheus, err := cluster.Spawn("prometheus", "--web.listen-address="+address,
		"--config.file="+filepath.Join(dir, "prometheus.yaml"), "--storage.tsdb.path="+filepath.Join(dir, "data"))
	s.Must(err)
	t.Cleanup(prometheus.Kill)
	expiring := Secret(s.src+"/expiring", Map{"ca.crt": certtest.SelfSigned(certtest.Spec{Lifetime: time.Hour}).PEM}, to, s.teams)
	s.Create(expiring, Secret(s.src+"/blocked", one, to, ""))

	Contains(t, s.status(s.Keyferry, 1, "-n", s.src, "--all"), "Secret "+expiring.Path()+"\n           Expires: its first certificate expires at", "blocked  Secret "+s.src+"/blocked")
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	s.Must(json.Unmarshal(s.read("manifests/monitoring/grafana/dashboard.json"), &dashboard))
	Equal(t, "whether there are panels", len(dashboard.Panels) > 0, true)
	queries := []string{`ALERTS{alertname="KeyferryObjectBlocked",kind="Secret",severity="info"}`, `ALERTS{alertname="KeyferryCertificateExpiring",kind="Secret"}`}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$job", "keyferry-metrics", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	for _, query := range queries {
		s.Expect(func() error {
			s.Annotate(expiring, "work", time.Now().String()) // rates need some
			// A comparison drops NaN, which is no data either.
			answer, err := cluster.Get(t.Context(), "http://"+address+"/api/v1/query?query="+url.QueryEscape("("+query+") >= 0"))
			if err == nil && !strings.Contains(answer, `"value"`) {
				return fmt.Errorf("%s has no data: %s", query, answer)
			}
			return err
		})
	}
}
