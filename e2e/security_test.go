//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const acceptFrom = "keyferry.io/accept-from"

// person returns the kubectl of a user, whom the API server authorizes and admits as any other. It returns kubectl's error.
func (e *env) person(name string) func(args ...string) error {
	return func(args ...string) error {
		_, err := e.Kubectl(e.T.Context(), append(args, "--as="+name)...)
		return err
	}
}

// awaitRight waits until RBAC has caught up.
func (e *env) awaitRight(kubectl func(...string) error, args ...string) {
	e.T.Helper()
	e.Expect(func() error { return kubectl(append([]string{"auth", "can-i"}, args...)...) })
}

// startAsDeployed installs what make deploy does, and runs the daemon with that Deployment's arguments and account.
func (e *env) startAsDeployed(sources string) {
	e.T.Helper()
	manifest, err := exec.CommandContext(e.T.Context(), "make", "--silent", "manifest", "SOURCES="+sources).Output()
	e.Must(err)
	e.pipe(string(manifest), "apply", "-f", "-")
	deployment, err := e.Client.AppsV1().Deployments(cluster.Namespace).Get(e.T.Context(), "keyferry", metav1.GetOptions{})
	e.Must(err)
	e.daemon = e.startAs(e.Keyferry.WithFlags(), deployment.Spec.Template.Spec.Containers[0].Args...)
}

func TestDeployNeedsSources(t *testing.T) {
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), "make", "--dry-run", "deploy", "IMAGE=keyferry.invalid/keyferry").CombinedOutput()
	Contains(t, fmt.Sprint(err, string(output)), "exit status 2", "set SOURCES")
}

func TestTenantsPushOnlyByConsent(t *testing.T) {
	// The controller manager fills the ClusterRole edit.
	e := newEnv(t, cluster.Options{Controllers: true})
	e.Namespaces("platform", "blue-dev", "blue-prod", "green")
	e.startAsDeployed("platform")
	tenant, controller := e.person("tenant"), e.person("issuer")
	for _, namespace := range []string{"blue-dev", "blue-prod"} {
		e.kubectl("create", "rolebinding", "tenant", "--clusterrole=edit", "--user=tenant", "-n", namespace)
		e.awaitRight(tenant, "create", "secrets", "-n", namespace)
	}
	e.kubectl("create", "clusterrolebinding", "issuer", "--clusterrole=edit", "--user=issuer")
	e.awaitRight(controller, "create", "secrets", "-n", "green")

	t.Log("A tenant pushes everywhere, and has a controller do so for it, as with cert-manager's secretTemplate.")
	own, issued, shared := Secret("blue-dev/own", one), Secret("blue-dev/issued", one), Secret("platform/shared", two, to, "*")
	for name, kubectl := range map[string]func(...string) error{own.Name: tenant, issued.Name: controller} {
		e.Must(kubectl("create", "secret", "generic", name, "-n", "blue-dev", "--from-literal=k="+one["k"]))
		e.Must(kubectl("annotate", "secret", name, "-n", "blue-dev", to+"=*"))
	}
	e.Create(shared)
	e.ExpectData(shared.In("green"), two)
	e.ExpectEvent(own, "PushRefused", "--source-namespaces", acceptFrom+"=blue-dev")
	e.ExpectEvent(issued, "PushRefused")
	holders := func() []string {
		return strings.Fields(e.kubectl("get", "secrets", "-A", "--field-selector=metadata.name!=shared", `--output=jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name} {end}`))
	}
	Equal(t, "Secrets", holders(), []string{issued.Path(), own.Path()})
	Contains(t, e.status(e.Admin, 1), "--source-namespaces='platform,blue-dev'")
	Contains(t, fmt.Sprint(tenant("annotate", "namespace", "green", acceptFrom+"=blue-dev")), "Forbidden")

	t.Log("Its other namespace invites it. A star does not.")
	e.kubectl("annotate", "namespace", "green", acceptFrom+"=*")
	e.kubectl("annotate", "namespace", "blue-prod", acceptFrom+"=*,blue-*")
	e.ExpectData(own.In("blue-prod"), one)
	e.ExpectData(issued.In("blue-prod"), one)
	e.settle()
	Equal(t, "Secrets", holders(), []string{issued.Path(), own.Path(), "blue-prod/issued", "blue-prod/own"})
	e.status(e.Admin, 0, "--dialects=all")
	Lacks(t, e.scrape(), `name="own"`, `name="issued"`)

	t.Log("access and explain answer for the reviewer.")
	e.Create(Secret("platform/db", one, allowPull, "green"))
	Contains(t, strings.Join(strings.Fields(e.command(e.Admin, 0, "access", "--to", "green").Stdout), " "),
		"Secret platform/shared has Secret green/shared k", "Secret platform/db may green (1 namespace now) k keyferry.io/allow-pull", "any in * (1 namespace now) may push into green")
	var report struct {
		Items []struct{ Access, Pattern string }
	}
	e.Must(json.Unmarshal([]byte(e.command(e.Admin, 0, "access", "secret/db", "-n", "platform", "-o", "json").Stdout), &report))
	Equal(t, "items", fmt.Sprint(report.Items), "[{may green}]")
	Contains(t, e.command(e.Admin, 0, "explain", "secret/db", "-n", "platform", "--to", "green").Stdout, "does not get Secret platform/db now, but may pull it")
	Contains(t, e.command(e.Admin, 2, "access", "--to", "gren").Stderr, "namespace gren does not exist")
	Contains(t, e.command(e.Admin, 2, "access", "secret/bd", "-n", "platform").Stderr, "does not exist")
	Contains(t, e.command(e.Admin, 2, "access", "secret/shared", "-n", "green").Stderr, "access secret/shared -n platform")

	t.Log("A pull request that widens the consent fails the check, and one that narrows it does not.")
	for consent, code := range map[string]int{"green, blue-*": 1, "green/app": 0} {
		file := filepath.Join(t.TempDir(), "db.yaml")
		e.Must(os.WriteFile(file, fmt.Appendf(nil, "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\n  namespace: platform\n  annotations:\n    %s: %s\n", allowPull, consent), 0o600))
		e.status(e.Admin, 0, "-f", file)
		if output := e.status(e.Admin, code, "-f", file, "--fail-on=widen"); code == 1 {
			Contains(t, output, "widen    Secret platform/db", "db.yaml:7", "such as blue-dev")
		}
	}
}

func TestNobodyBorrowsKeyferrysRights(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.installRoutes()
	e.Namespaces("victim")
	e.Route("victim/web", edge)
	e.Service("victim/web")
	e.pipe(`{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole","metadata":{"name":"annotator"},"rules":[{"apiGroups":["","route.openshift.io"],
		"resources":["namespaces","namespaces/status","namespaces/finalize","services","services/status","routes","routes/status"],"verbs":["get","create","patch","update"]}]}`, "apply", "-f", "-")
	e.kubectl("create", "clusterrolebinding", "annotators", "--clusterrole=annotator", "--user=annotator", "--user=get", "--user=create")
	for _, verb := range []string{"get", "create"} {
		e.kubectl("create", "role", verb, "--verb="+verb, "--resource=secrets", "-n", "victim")
		e.kubectl("create", "rolebinding", verb, "--role="+verb, "--user="+verb, "-n", "victim")
		e.awaitRight(e.person(verb), verb, "secrets", "-n", "victim")
	}
	annotator := e.person("annotator")
	set := func(kubectl func(...string) error, object, field, key, value string, more ...string) error {
		patch := fmt.Sprintf(`{"metadata":{%q:{%q:%s}}}`, field, key, value)
		return kubectl(append([]string{"patch", object, "-n", "victim", "--type=merge", "--patch", patch}, more...)...)
	}
	expectDenial := func(attempt func() error, verb string) {
		t.Helper()
		e.Expect(func() error {
			if err := attempt(); !strings.Contains(fmt.Sprint(err), "takes the right to "+verb+" Secrets there") {
				return fmt.Errorf("the policy has not denied it: %w", err)
			}
			return nil
		})
	}
	const certUtils, dryRun = "cert-utils-operator.redhat-cop.io/", "--dry-run=server"
	for _, test := range []struct{ object, field, key, needs string }{
		{"namespace/victim", "annotations", "keyferry.io/grant-pull", "get"},
		{"namespace/victim", "annotations", "keyferry.io/grant-inject", "get"},
		{"namespace/victim", "annotations", acceptFrom, "create"},
		{"route/web", "annotations", tlsFrom, "get"},
		{"route/web", "annotations", "keyferry.io/destination-ca-from", "get"},
		{"route/web", "annotations", certUtils + "certs-from-secret", "get"},
		{"route/web", "annotations", certUtils + "destinationCA-from-secret", "get"},
		{"service/web", "annotations", servingCert, "create"},
		{"service/web", "labels", "service.syn.tools/serving-cert-secret-name", "create"},
	} {
		t.Log(test.key)
		other := map[string]string{"get": "create", "create": "get"}[test.needs]
		expectDenial(func() error { return set(e.person(other), test.object, test.field, test.key, `"a"`, dryRun) }, test.needs)
		e.Must(set(e.person(test.needs), test.object, test.field, test.key, `"a"`))
		expectDenial(func() error { return set(annotator, test.object, test.field, test.key, `"b"`, dryRun) }, test.needs)
		// A custom resource ignores the metadata in a write to its status.
		if test.object != "route/web" {
			expectDenial(func() error {
				return set(annotator, test.object, test.field, test.key, `"b"`, dryRun, "--subresource=status")
			}, test.needs)
		}
	}

	t.Log("The subresource finalize and a new Namespace are covered too.")
	config := rest.CopyConfig(e.Admin.Config)
	config.Impersonate.UserName = "annotator"
	namespaces := kubernetes.NewForConfigOrDie(config).CoreV1().Namespaces()
	victim, err := namespaces.Get(t.Context(), "victim", metav1.GetOptions{})
	e.Must(err)
	victim.Annotations["keyferry.io/grant-pull"] = "*=mine"
	expectDenial(func() error {
		_, err := namespaces.Finalize(t.Context(), victim, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}, "get")
	expectDenial(func() error {
		fresh := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "fresh", Annotations: Map{"keyferry.io/grant-pull": "*=mine"}}}
		_, err := namespaces.Create(t.Context(), fresh, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}, "get")

	t.Log("Other edits, and taking an annotation away, need no such right.")
	e.Must(set(annotator, "namespace/victim", "annotations", "owner", `"a"`))
	e.Must(set(annotator, "route/web", "annotations", tlsFrom, "null"))

	t.Log("The dialect openshift is covered once the policy lists it.")
	const openShift = "service.beta.openshift.io/serving-cert-secret-name"
	e.Must(set(annotator, "service/web", "annotations", openShift, `"a"`, dryRun))
	e.shell(0, e.blocksUnder("migrating.md", "OpenShift's service CA", "sh")[0], nil)
	expectDenial(func() error { return set(annotator, "service/web", "annotations", openShift, `"a"`, dryRun) }, "create")
}

func TestWhoeverIsCutOffGetsNoLaterValue(t *testing.T) {
	withAndWithoutAClusterRole(t, func(e *env) {
		e.start()
		s := e.scene(e.T)
		granted, pushed := Secret(s.src+"/granted", one), Secret(s.src+"/pushed", one, to, s.teams, "keyferry.io/deletion-policy", "Keep")
		targets := []Object{Secret(s.a+"/granted", nil, pullFrom, granted.Path()), pushed.In(s.a)}
		s.Create(granted, pushed, targets[0])
		for round := range 2 {
			before, after := Map{"k": fmt.Sprint(canary, "-before-", round)}, Map{"k": fmt.Sprint(canary, "-after-", round)}
			s.kubectl("annotate", "--overwrite", "namespace", s.src, "keyferry.io/grant-pull=granted="+s.a)
			s.kubectl("annotate", "--overwrite", "namespace", s.a, acceptFrom+"="+s.src)
			s.SetData(granted, before)
			s.SetData(pushed, before)
			for _, target := range targets {
				s.ExpectData(target, before)
			}

			// Both watches have their events waiting when the daemon goes on.
			s.Must(e.daemon.Pause())
			s.kubectl("annotate", "namespace", s.src, "keyferry.io/grant-pull-")
			s.kubectl("annotate", "--overwrite", "namespace", s.a, acceptFrom+"=*,!*")
			s.SetData(granted, after)
			s.SetData(pushed, after)
			s.Must(e.daemon.Resume())
			s.ExpectData(pushed.In(s.b), after)
			s.ExpectWarning(targets[0], "SourceUnavailable")
			s.ExpectWarning(pushed, "PushRefused")
			for _, target := range targets {
				Equal(s.T, "data of "+target.String(), s.Get(target).Data, before)
			}
		}
	})
}
