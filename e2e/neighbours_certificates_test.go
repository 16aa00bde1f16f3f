//go:build e2e && neighbours

package e2e

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func init() {
	watchRoutes = (*env).validateEveryRoute
}

// validateEveryRoute fails the test if OpenShift would refuse a version of a Route that keyferry has written to, or if keyferry writes to none.
func (e *env) validateEveryRoute() {
	ctx, stop := context.WithCancel(context.Background())
	routes, err := e.Dynamic.Resource(Routes).Watch(ctx, metav1.ListOptions{})
	e.Must(err)
	written := make(chan [][]byte)
	go func() {
		var versions [][]byte
		for event := range routes.ResultChan() {
			route, isRoute := event.Object.(*unstructured.Unstructured)
			isKeyferrys := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "keyferry" }
			if isRoute && event.Type == watch.Modified && slices.ContainsFunc(route.GetManagedFields(), isKeyferrys) {
				text, _ := route.MarshalJSON() // It came from JSON.
				versions = append(versions, text)
			}
		}
		written <- versions
	}()
	program := e.neighbour("openshift")
	e.T.Cleanup(func() {
		stop()
		versions := <-written
		e.T.Log("Versions of Routes that OpenShift's validation saw:", len(versions))
		AtMost(e.T, "versions of Routes that keyferry wrote", 1, len(versions))
		for _, version := range versions {
			Equal(e.T, "what OpenShift refuses", e.refusalsOf(program, string(version)), "")
		}
	})
}

func (e *env) refusalsOf(program, route string) string {
	e.T.Helper()
	cmd := exec.CommandContext(context.Background(), program)
	cmd.Stdin = strings.NewReader(route)
	output, err := cmd.CombinedOutput()
	e.Must(err)
	return string(output)
}

func TestNeighboursOpenShiftRefusesWhatKeyferryMustNotWrite(t *testing.T) {
	e := &env{User: &User{T: t}}
	for _, tls := range []Map{{"termination": "passthrough", "certificate": "a"}, {"termination": "edge", "destinationCACertificate": "a"}} {
		route, err := NewRoute(Named("Route", "a/web"), tls).MarshalJSON()
		e.Must(err)
		Contains(t, e.refusalsOf(e.neighbour("openshift"), string(route)), "spec.tls.")
	}
}

func (e *env) startCertManager() {
	e.T.Helper()
	e.kubectl("apply", "--server-side", "-f", e.neighbour("crds"))
	e.kubectl("wait", "--for=condition=Established", "crd", "--all")
	controller, err := cluster.Spawn(e.neighbour("cert-manager"), e.Admin.Kubeconfig)
	e.Must(err)
	e.T.Cleanup(func() {
		controller.Kill()
		if e.T.Failed() {
			e.T.Log(controller.Output(0))
		}
	})
}

func TestNeighboursCertManagerIssuesRenewsAndReissues(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.startCertManager()
	teams := []string{"team-canary", "team-a"}
	e.Namespaces(append(teams, "platform", "cert-manager")...)
	flags := slices.Concat(restartFlags, []string{platformPushes})
	e.start(flags...)
	e.kubectl("apply", "-f", "manifests/examples/cert-manager/service-ca.yaml")
	trust := ConfigMap("team-a/trust", nil, "keyferry.io/inject-ca", "true")
	e.Create(trust)
	root := e.ExpectNew(Named("Secret", "cert-manager/service-ca-root"), "tls.crt")
	e.ExpectData(trust, Map{"ca.crt": root.Data["tls.crt"]})
	e.settle()

	t.Log("secretTemplate makes the Secret a source, as the preview says.")
	certificate := string(e.read("manifests/examples/cert-manager/wildcard.yaml")) + "      keyferry.io/rollout-order: team-canary\n      keyferry.io/rollout-soak: 2s\n"
	Contains(t, e.status(e.Admin, 0, append(flags, "-f", e.manifestFile(certificate))...), "-> Secret team-a/wildcard, team-canary/wildcard")
	e.pipe(certificate, "apply", "-f", "-")
	source := e.ExpectNew(Named("Secret", "platform/wildcard"), "tls.crt")
	for _, team := range teams {
		e.ExpectData(source.In(team), source.Data)
		e.deploy(Named("Deployment", team+"/web").Annotated(restartOnChange, "true"), source)
	}
	k.expectHistories(map[string]int{"": 2})
	e.expectRolledOut()

	t.Log("A renewal, as cmctl asks for it, goes through the waves.")
	writes := len(e.writes())
	e.kubectl("patch", "certificate/wildcard", "--namespace=platform", "--subresource=status", "--type=json", "--patch",
		`[{"op":"add","path":"/status/conditions/-","value":{"type":"Issuing","status":"True","reason":"ManuallyTriggered","message":"","lastTransitionTime":"`+time.Now().UTC().Format(time.RFC3339)+`"}}]`)
	source = e.ExpectNew(source, "tls.crt")
	copied := e.ExpectData(source.In("team-a"), source.Data)
	e.command(e.Admin, 0, "verify", append(flags, "secret/wildcard", "-n", "platform", "--wait=2m")...)
	Equal(t, "order of the writes", e.namespacesWritten(writes), teams)
	k.expectHistories(map[string]int{" ": 2})

	t.Log("A reissue that is forced by deleting the Secret loses no copy, and goes through the waves too.")
	writes = len(e.writes())
	e.Delete(source)
	source = e.ExpectNew(source, "tls.crt")
	Equal(t, "UID of the copy", e.ExpectData(source.In("team-a"), source.Data).UID, copied.UID)
	k.expectHistories(map[string]int{"  ": 2})
	Equal(t, "order of the writes", e.namespacesWritten(writes), teams)

	t.Log("An annotation that leaves secretTemplate leaves the Secret, as the preview says.")
	narrowed := strings.Replace(certificate, "      keyferry.io/replicate-to: \"team-*\"\n", "", 1)
	Contains(t, e.status(e.Admin, 0, append(flags, "-f", e.manifestFile(narrowed))...), "delete   Secret platform/wildcard -> Secret team-a/wildcard, team-canary/wildcard")
	e.pipe(narrowed, "apply", "-f", "-")
	e.ExpectAbsent(source.In("team-a"), source.In("team-canary"))
}

func TestNeighboursCertManagerKeepsAKeystoreOnItsSecret(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.startCertManager()
	e.start()
	certificate := func(name string) string {
		return `{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: self}, spec: {selfSigned: {}}}
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: java}, spec: {secretName: java, commonName: java, dnsNames: [` + name + `], issuerRef: {name: self},
  secretTemplate: {annotations: {keyferry.io/generate: password, keyferry.io/keystore-pkcs12: store.p12, keyferry.io/keystore-password-key: password}}}}`
	}
	e.pipe("---\n"+certificate("a.example.com"), "apply", "-f", "-")
	first := e.ExpectNew(Named("Secret", "default/java"), "store.p12")
	e.pipe("---\n"+certificate("b.example.com"), "apply", "-f", "-")
	Equal(t, "password after a reissue", e.ExpectNew(first, "store.p12").Data["password"], first.Data["password"])
	e.settle()
	e.ExpectNoWarning(first)
}
