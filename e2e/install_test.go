//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestInstallExamplesAndUninstall(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	Equal(t, "objects of -k and of -f", slices.Sorted(strings.FieldsSeq(e.kubectl("apply", "-k", "manifests/", "--output=name"))),
		slices.Sorted(strings.FieldsSeq(e.kubectl("apply", "-f", "manifests/", "--output=name"))))

	t.Log("The pod passes the restricted level, which the namespace enforces.")
	deployment, err := e.Client.AppsV1().Deployments(cluster.Namespace).Get(t.Context(), "keyferry", metav1.GetOptions{})
	e.Must(err)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "keyferry"}, Spec: deployment.Spec.Template.Spec}
	admit := func() error {
		_, err := e.Client.CoreV1().Pods(cluster.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	e.Must(admit())
	pod.Spec.SecurityContext = nil
	Equal(t, "whether a laxer pod is refused", admit() != nil, true)

	t.Log("Its arguments and ServiceAccount run the examples.")
	e.installRoutes()
	e.daemon = e.startExactly(e.Keyferry.WithFlags("--source-namespaces=platform"), pod.Spec.Containers[0].Args...)
	e.Must(filepath.WalkDir("manifests/examples", func(path string, entry os.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		// These need more than kubectl.
		if entry.Name() == "cert-manager" || entry.Name() == "helm" {
			return filepath.SkipDir
		}
		e.kubectl("apply", "-f", path)
		return nil
	}))
	root := certtest.NewCA()
	wildcard := Secret("platform/wildcard", root.TLSData(), to, "team-*", "keyferry.io/allow-inject", "platform/trust")
	e.Create(wildcard)
	e.ExpectWarning(ConfigMap("team-a/service-ca", nil), "SourceUnavailable")
	e.ExpectRoute(Named("Route", "team-a/shop"), routeFields(wildcard.Data))
	e.ExpectData(ConfigMap("team-b/trust", nil), Map{"ca.crt": root.PEM})
	e.ExpectData(ConfigMap("team-a/settings", nil), Map{"log-level": "info"})
	e.ExpectData(Secret("team-a/app-database", nil), Map{"DB_NAME": "orders", "DB_USER": "app", "DB_PASSWORD": "example-password"})
	copies := []Object{e.ExpectData(Secret("team-b/api-token", nil), Map{"token": "example-token"}), e.Get(Secret("default/registry", nil))}

	t.Log("The docs list the metrics that it has.")
	e.Annotate(wildcard, to, "taem-*")
	e.Expect(func() error {
		return Differ("whether a deletion is pending", strings.Contains(e.scrape(), "keyferry_pending_deletions"), true)
	})
	metrics := e.scrape()
	Lacks(t, metrics, wildcard.Name, "service-ca")
	// These are there only in states that other tests bring about.
	families := []string{"keyferry_omitted_series", "keyferry_waiting_copies", "keyferry_certificate_renewal_timestamp_seconds",
		"keyferry_cluster_report_timestamp_seconds", "keyferry_last_rotation_timestamp_seconds", "keyferry_next_rotation_timestamp_seconds"}
	for _, family := range regexp.MustCompile(`# TYPE ((?:keyferry|workqueue|rest)_\w+)`).FindAllStringSubmatch(metrics, -1) {
		families = append(families, family[1])
	}
	Equal(t, "metrics", Literals(t, "docs/operations.md", "(?m)^\\| `([a-z]+_[a-z_]+)`", ""), slices.Sorted(slices.Values(families)))

	t.Log("Uninstalling leaves the copies, with nothing that would hold or collect them.")
	e.stop()
	for line := range strings.Lines(e.blocksUnder("install.md", "Uninstalling", "sh")[0]) {
		e.kubectl(strings.Fields(strings.NewReplacer("'", "", "kubectl", "").Replace(line))...)
	}
	Equal(t, "what is left of the manifests", e.kubectl("get", "-f", "manifests/", "--ignore-not-found", "--output=name"), "namespace/keyferry-system\n")
	Equal(t, "state of the namespace, which may have the CA's key", e.kubectl("get", "namespace/keyferry-system", "--output=jsonpath={.status.phase}"), "Active")
	for _, replica := range copies {
		e.ExpectUnchanged(replica)
		Equal(t, "owners and finalizers", len(replica.OwnerReferences)+len(replica.Finalizers), 0)
	}
}

func TestQueueThatIsOffNeedsNoRights(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.installRoutes()
	e.pipe(`{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole","metadata":{"name":"keyferry"},"rules":[
		{"apiGroups":[""],"resources":["secrets"],"verbs":["get","list","watch"]},
		{"apiGroups":["route.openshift.io"],"resources":["routes"],"verbs":["list","watch","patch"]}]}`, "replace", "-f", "-")
	e.start("--controllers=routecert")
	secret := Secret("default/tls", certtest.NewCA().TLSData())
	e.Create(secret)
	e.ExpectRoute(e.Route("default/web", edge, tlsFrom, "tls"), routeFields(secret.Data))
}

func TestOverlayOfTheManualWithEveryComponent(t *testing.T) {
	e := newEnv(t, cluster.Options{NoManifests: true})
	e.kubectl("apply", "-f", "e2e/testdata/monitoring-crds.yaml")
	e.kubectl("wait", "--for=condition=Established", "-f", "e2e/testdata/monitoring-crds.yaml")
	clone := t.TempDir()
	e.Must(os.CopyFS(filepath.Join(clone, "manifests"), os.DirFS("manifests")))
	overlay := filepath.Join(clone, "overlay")
	e.Must(os.Mkdir(overlay, 0o700))
	text := strings.ReplaceAll(e.exampleUnder("install.md", "With kustomize"), "# - ", "- ")
	e.Must(os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(text), 0o600))

	Contains(t, e.kubectl("apply", "-k", overlay), "keyferry-kong", "keyferry-cabundle", "keyferry-restart", "keyferry-serviceaccount", "servicemonitor", "prometheusrule", "configmap/keyferry-dashboard")
	Contains(t, e.kubectl("get", "deployment", "keyferry", "--namespace="+cluster.Namespace, "--output=yaml"),
		"image: registry.example.com/keyferry:v1", "--source-namespaces=platform")
	e.kubectl("delete", "-k", overlay, "--wait=false")
	Lacks(t, e.kubectl("get", "clusterroles,clusterrolebindings", "--output=name"), "keyferry")
}
