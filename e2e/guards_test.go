//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const neverCalled = `"webhooks":[{"name":"a.example.com","clientConfig":{"url":"https://127.0.0.1:1"},"admissionReviewVersions":["v1"],"sideEffects":"None"}]`

// race has trigger cause a write, holds that write back while interfere runs, and lets it go on.
func (p *proxy) race(method, pathEnd string, trigger, interfere func()) {
	held, release, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	p.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == method && strings.HasSuffix(r.URL.Path, pathEnd) {
			p.meddle(nil)
			defer close(done)
			close(held)
			<-release
		}
		server.ServeHTTP(w, r)
	})
	trigger()
	<-held
	func() {
		defer close(release)
		interfere()
	}()
	<-done
}

// The fake clientset has no preconditions, so this is the proof that every write is guarded.
func TestWritesPlannedOnAnOlderVersionFail(t *testing.T) {
	s := newEnv(t, cluster.Options{}).scene(t)
	s.installRoutes()
	s.kubectl("apply", "-f", "manifests/cabundle/")
	proxy := s.newProxy()
	s.daemon = s.startAs(proxy.access, withCABundle)
	source := Secret(s.src+"/s", one, to, s.teams)
	s.Create(source)
	first, second := s.ExpectData(source.In(s.a), one), s.ExpectData(source.In(s.b), one)

	proxy.race(http.MethodPut, s.a+"/secrets/s", func() { s.SetData(source, two) }, func() {
		s.Delete(first)
		s.Create(source.In(s.a))
		first = s.Get(first)
	})
	s.ExpectData(second, two)
	proxy.race(http.MethodDelete, s.b+"/secrets/s", func() { s.Delete(source) }, func() {
		s.Edit(second, func(o *Object) { o.Annotations = nil })
		second = s.Get(second)
	})
	s.Create(Secret(s.a+"/tls", certtest.NewCA().TLSData()))
	var route Object
	proxy.race(http.MethodPatch, "/routes/web", func() { route = s.Route(s.a+"/web", Map{"termination": "edge"}, tlsFrom, "tls") }, func() {
		s.PatchRoute(route, `{"metadata":{"annotations":null}}`)
	})
	s.Annotate(Secret(s.a+"/tls", nil), allowInject, "/policy")
	webhooks := Named(validating, "policy").Annotated(injectFrom, s.a+"/tls")
	proxy.race(http.MethodPatch, "/validatingwebhookconfigurations/policy", func() { s.CreateWith(webhooks, neverCalled) }, func() {
		s.Patch(webhooks, `{"metadata":{"annotations":null}}`)
	})

	s.settle()
	s.ExpectCABundles(webhooks)
	s.ExpectNoWarning(webhooks)
	s.ExpectUnchanged(first)
	s.ExpectUnchanged(second)
	s.ExpectRoute(route, nil)
}

// Plans and previews must know beforehand what a type of Secret needs. This keeps that knowledge equal to the API server's.
func TestDataFitsATypeExactlyIfTheServerTakesIt(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	types := []corev1.SecretType{
		corev1.SecretTypeOpaque, corev1.SecretTypeTLS, corev1.SecretTypeDockerConfigJson, corev1.SecretTypeDockercfg,
		corev1.SecretTypeBasicAuth, corev1.SecretTypeSSHAuth, "example.com/custom",
	}
	keyLists := []string{"", "other", "tls.crt", "tls.key", "tls.crt tls.key", ".dockerconfigjson", ".dockercfg", "username", "password", "ssh-privatekey"}
	for _, keys := range keyLists {
		for _, value := range []string{"", "text", "{}", "[]", "null", `{"a":1} x`} {
			texts, data := Map{}, object.Data{}
			for key := range strings.FieldsSeq(keys) {
				texts[key], data[key] = value, object.NewValue(value)
			}
			for _, secretType := range types {
				secret := Secret("default/s", texts).Typed(secretType).AsSecret()
				_, err := e.Admin.Client.CoreV1().Secrets("default").Create(t.Context(), secret, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
				Equal(t, fmt.Sprintf("whether %v fits %s", texts, secretType), data.Fits(secretType) == nil, err == nil)
			}
		}
	}
}
