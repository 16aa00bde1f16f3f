//go:build e2e && helm

package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const exampleChart = "manifests/examples/helm"

// helm fails the test if Helm does, as it does at a conflict between field managers.
func (e *env) helm(args ...string) string {
	e.T.Helper()
	// keyferry's own chart needs this value. A later file overrides it.
	if args[0] != "push" && slices.ContainsFunc(args, func(arg string) bool { return arg == chart || strings.HasPrefix(arg, "oci://") }) {
		args = slices.Insert(args, 1, e.valuesFile(`sourceNamespaces: ["*"]`))
	}
	output, err := e.Helm(e.T.Context(), args...)
	e.Must(err)
	return output
}

func TestHelmOwnsAPullTarget(t *testing.T) {
	s := newEnv(t, cluster.Options{}).scene(t)
	s.start()
	source, other := Secret(s.src+"/database", one, allowPull, s.a), Secret(s.src+"/other", Map{"other": canary}, allowPull, s.a)
	s.Create(source, other)
	namespace := "--namespace=" + s.a

	t.Log("The Secret that Helm installs is filled.")
	s.helm("install", "shop", exampleChart, namespace, "--set=source="+source.Path())
	target := s.ExpectData(Secret(s.a+"/shop-credentials", nil), one)
	// Only server-side apply, which came with Helm 4, can conflict with keyferry.
	isHelmApply := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "helm" && entry.Operation == metav1.ManagedFieldsOperationApply
	}
	Equal(t, "whether Helm used server-side apply", slices.ContainsFunc(target.ManagedFields, isHelmApply), true)

	// The daemon is stopped meanwhile, or it could put back data that Helm had removed.
	expectDataToSurvive := func(data Map, helmArgs ...string) {
		t.Helper()
		s.stop()
		s.helm(helmArgs...)
		found := s.Get(target)
		Equal(t, "data after helm "+helmArgs[0], found.Data, data)
		Equal(t, "UID after helm "+helmArgs[0], found.UID, target.UID)
		s.start()
	}

	t.Log("An upgrade keeps the data.")
	expectDataToSurvive(one, "upgrade", "shop", exampleChart, namespace, "--reuse-values")

	t.Log("A rollback does not undo a rotation.")
	s.SetData(source, two)
	s.ExpectData(target, two)
	expectDataToSurvive(two, "rollback", "shop", "1", namespace)

	t.Log("An upgrade to another source, and its rollback, are followed.")
	expectDataToSurvive(two, "upgrade", "shop", exampleChart, namespace, "--set=source="+other.Path())
	s.ExpectData(target, other.Data)
	expectDataToSurvive(other.Data, "rollback", "shop", namespace)
	s.ExpectData(target, two)
	s.ExpectNoWarning(target)

	t.Log("Uninstalling removes the Secret for good, and leaves the source.")
	source = s.Get(source)
	s.helm("uninstall", "shop", namespace)
	s.settle()
	s.ExpectAbsent(target)
	s.ExpectUnchanged(source)
}

func TestHelmChartGetsATLSSecret(t *testing.T) {
	s := newEnv(t, cluster.Options{}).scene(t)
	// The chart's namespace may not push.
	args := "--source-namespaces=" + s.src
	s.start(args)
	certificate := func(path string) Object {
		return Secret(path, certtest.NewCA().TLSData(), allowPull, s.a+"/shop-tls-source").Typed(corev1.SecretTypeTLS)
	}
	wildcard, other := certificate(s.src+"/wildcard"), certificate(s.src+"/other")
	s.Create(wildcard, other)
	namespace := "--namespace=" + s.a

	s.helm("install", "shop", exampleChart, namespace, "--set=tlsSource="+wildcard.Path())
	secret := s.ExpectData(Named("Secret", s.a+"/shop-tls"), wildcard.Data)
	Equal(t, "type", secret.Type, corev1.SecretTypeTLS)

	t.Log("An upgrade, and a rollback after a renewal, leave the Secret alone.")
	s.helm("upgrade", "shop", exampleChart, namespace, "--reuse-values")
	s.settle()
	s.ExpectUnchanged(secret)
	renewed := certtest.NewCA().TLSData()
	s.SetData(wildcard, renewed)
	secret = s.ExpectData(secret, renewed)
	s.helm("rollback", "shop", "1", namespace)
	s.settle()
	s.ExpectUnchanged(secret)

	t.Log("An upgrade to another certificate, and its rollback, are followed in place.")
	s.helm("upgrade", "shop", exampleChart, namespace, "--set=tlsSource="+other.Path())
	s.ExpectData(secret, other.Data)
	s.helm("rollback", "shop", namespace)
	Equal(t, "UID", s.ExpectData(secret, renewed).UID, secret.UID)
	s.ExpectNoWarning(Named("Secret", s.a+"/shop-tls-source"))
	Equal(t, "status", s.status(s.Admin, 0, args), "Total: 2 in-sync\n")

	s.helm("uninstall", "shop", namespace)
	s.ExpectAbsent(secret, Named("Secret", s.a+"/shop-tls-source"))
}

func TestHelmUpgradeCausesOneRollout(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.start(restartArgs...)
	const app = "e2e/testdata/app-chart"
	values := func(image string, data Map) string { return fmt.Sprintf("--set=image=%s,value=%s", image, data["k"]) }
	upgrade := func(image string, data Map, history string) {
		t.Helper()
		e.helm("upgrade", "--install", "app", app, values(image, data))
		k.expectHistories(map[string]int{history: 1})
		e.expectRolledOut()
	}
	upgrade("v1", one, "one")

	t.Log("The ConfigMap and the pod template change together.")
	upgrade("v2", two, "one two")
	Equal(t, "keyferry's Events", slices.ContainsFunc(e.Events(Named("Deployment", "default/web")), func(line string) bool { return strings.Contains(line, "Restarted") }), false)

	t.Log("Only the ConfigMap changes, so keyferry restarts it.")
	upgrade("v2", three, "one two three")

	t.Log("Neither a later upgrade nor a server-side apply undoes that restart.")
	upgrade("v2", three, "one two three")
	e.pipe(e.helm("template", "app", app, values("v2", three)), "apply", "--server-side", "--field-manager=flux", "-f", "-")
	k.expectHistories(map[string]int{"one two three": 1})
}

func TestHelmThatReplacesAWorkloadLosesNoRestart(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.start(restartArgs...)
	e.Namespaces("helm3", "helm4")
	upgrade := func(data Map) {
		t.Helper()
		args := []string{"upgrade", "--install", "app", "e2e/testdata/app-chart", "--set=image=v1,value=" + data["k"]}
		_, err := e.Helm3(t.Context(), append(args, "--namespace=helm3", "--force")...)
		e.Must(err)
		e.helm(append(args, "--namespace=helm4", "--force-replace", "--server-side=false")...)
	}
	upgrade(one)
	k.expectHistories(map[string]int{"one": 2})
	upgrade(two)
	k.expectHistories(map[string]int{"one two": 2})
	e.expectRolledOut()

	t.Log("The next replacement takes keyferry's annotation off the pod template, which is the one rollout.")
	upgrade(three)
	k.expectHistories(map[string]int{"one two three": 2})
	e.expectRolledOut()
}

func TestHelmConflictIsForetoldAndHasAWayOut(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.installRoutes()
	e.kubectl("apply", "-f", "manifests/serviceaccount/", "-f", "manifests/cabundle/")
	pair := certtest.NewCA().TLSData()
	e.Create(RegistrySecret("default/registry"), Secret("default/tls", pair, allowPull, "default", allowInject, "/*"))
	e.start(withCABundle, "--attach-pull-secrets=default/registry", "--attach-to=app")
	objects := []Object{Named("ServiceAccount", "default/app"), Named(validating, "app"), Named("Secret", "default/app"), Named("Route", "default/app")}
	expectFilled := func() {
		t.Helper()
		e.settle()
		Contains(t, e.kubectl("get", "serviceaccount/app", "--output=yaml"), "name: registry")
		e.ExpectCABundles(objects[1], pair["ca.crt"])
		e.ExpectData(objects[2], pair)
		e.ExpectRoute(objects[3], routeFields(pair))
	}
	args := []string{"upgrade", "--install", "app", "e2e/testdata/placeholder-chart"}
	e.helm(args...)
	expectFilled()
	for _, o := range objects {
		e.ExpectEvent(o, "Warning FieldConflict", `"helm"`, "--force-conflicts")
	}
	_, err := e.Helm(t.Context(), args...)
	Contains(t, fmt.Sprint(err), `conflict with "keyferry"`)

	t.Log("Both ways out work.")
	e.helm(append(args, "--force-conflicts")...)
	expectFilled()
	for range 2 {
		e.helm(append(args, "--set=placeholders=false")...)
		expectFilled()
	}
}

func TestHelmRecipeForASessionKey(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.start()
	folder := t.TempDir()
	e.Must(os.CopyFS(folder, fstest.MapFS{
		"Chart.yaml":            {Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")},
		"templates/secret.yaml": {Data: []byte(e.exampleUnder("building.md", "A session key that survives helm upgrade"))},
	}))
	for name, program := range map[string]func(context.Context, ...string) (string, error){"helm3": e.Helm3, "helm4": e.Helm} {
		e.Namespaces(name)
		secret := Named("Secret", name+"/shop-session")
		values := e.watchValues(secret, "session-key")
		expectAfter := func(want int, args ...string) {
			t.Helper()
			_, err := program(t.Context(), append(args, "--namespace="+name)...)
			e.Must(err)
			e.settle()
			Equal(t, fmt.Sprint("number of values after ", name, args), len(values()), want)
		}
		expectAfter(1, "install", "shop", folder)
		expectAfter(1, "upgrade", "shop", folder)
		expectAfter(1, "rollback", "shop")
		expectAfter(2, "upgrade", "shop", folder, "--set=sessionGeneration=2")
		expectAfter(2, "upgrade", "shop", folder, "--set=sessionGeneration=2,other=value")
		expectAfter(2, "upgrade", "shop", folder, "--reset-values")
		Equal(t, "the value at the end", e.Get(secret).Data["session-key"], values()[1])
		e.ExpectNoWarning(secret)
	}

	t.Log("--force replaces the Secret, and the value comes back.")
	secret := e.Get(Named("Secret", "helm3/shop-session"))
	_, err := e.Helm3(t.Context(), "upgrade", "shop", folder, "--force", "--namespace=helm3")
	e.Must(err)
	e.ExpectEvent(secret, "GeneratedValueRestored")
	e.ExpectData(secret, secret.Data)
}

func TestHelmDoesWhatThePreviewSays(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	reader := e.reader("secrets,configmaps,namespaces")
	e.start()
	for name, program := range map[string]func(context.Context, ...string) (string, error){"helm3": e.Helm3, "helm4": e.Helm} {
		e.takeThroughEdits(name, func(namespace, text string) []string {
			folder := t.TempDir()
			e.Must(os.CopyFS(folder, fstest.MapFS{"Chart.yaml": {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")}, "templates/all.yaml": {Data: []byte(text)}}))
			rendered, err := program(t.Context(), "template", "app", folder, "--namespace="+namespace)
			e.Must(err)
			return e.deployAsPreviewed(reader, rendered, func(string) {
				_, err := program(t.Context(), "upgrade", "--install", "app", folder, "--namespace="+namespace)
				e.Must(err)
			}, "--namespace="+namespace)
		}, false)
	}
}
