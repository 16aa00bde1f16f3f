//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const injectFrom = "keyferry.io/inject-ca-from"

var edge = Map{"termination": "edge"}

func routeFields(data Map) Map {
	return Map{"certificate": data["tls.crt"], "key": data["tls.key"], "caCertificate": data["ca.crt"]}
}

func TestInjection(t *testing.T) {
	withAndWithoutAClusterRole(t, testInjection)
}

func testInjection(e *env) {
	t := e.T
	e.ensureNamespaces("cert-manager")
	e.start()
	s := e.scene(t)
	first, second := certtest.SelfSigned(certtest.Spec{CA: true, Lifetime: 20 * time.Second}), certtest.NewCA()
	plain := ConfigMap(s.a+"/plain", nil).Labelled("service.syn.tools/inject-ca-bundle", "true")
	overlapping := ConfigMap(s.b+"/overlapping", nil, "keyferry.io/inject-ca", "true", "keyferry.io/ca-overlap", "true")
	s.Create(plain, overlapping)
	s.ExpectWarning(plain, "SourceUnavailable")

	ca := Secret("cert-manager/service-ca-root", Map{"tls.crt": first.PEM, "tls.key": first.KeyPEM})
	s.Create(ca)
	s.ExpectData(overlapping, Map{"ca.crt": first.PEM})
	versions, err := s.Client.CoreV1().ConfigMaps(s.a).Watch(t.Context(), metav1.ListOptions{
		ResourceVersion: s.ExpectData(plain, Map{"ca.crt": first.PEM}).ResourceVersion,
	})
	s.Must(err)
	defer versions.Stop()

	s.SetData(ca, Map{"tls.crt": second.PEM + second.KeyPEM})
	s.ExpectWarning(plain, "InvalidCertificate")
	s.SetData(ca, Map{"tls.crt": second.PEM})
	s.ExpectData(overlapping, Map{"ca.crt": second.PEM + first.PEM})
	Equal(t, "the very next version", (<-versions.ResultChan()).Object.(*corev1.ConfigMap).Data, Map{"ca.crt": second.PEM})
	Equal(t, "reads", s.readsOfData(), slices.Repeat([]string{"get secrets " + ca.Path()}, 3))

	s.stop()
	s.start()
	s.ExpectData(overlapping, Map{"ca.crt": second.PEM})
	Equal(t, "whether the old root had expired", time.Now().After(first.X509.NotAfter), true)
}

func TestRoutes(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.start()
	e.installRoutes() // after the start
	e.play(map[string]func(*scene){
		"renewals through every kind of key": func(s *scene) {
			secret := Secret(s.a+"/tls", certtest.NewCA().TLSData()).Typed(corev1.SecretTypeTLS)
			s.Create(secret)
			routes := []Object{s.Route(s.a+"/native", edge, tlsFrom, "tls"), s.Route(s.a+"/foreign", edge, "cert-utils-operator.redhat-cop.io/certs-from-secret", "tls")}
			s.ExpectRoute(routes[0], routeFields(secret.Data))
			kinds := []certtest.KeyKind{certtest.RSAPKCS1, certtest.RSAPKCS8, certtest.ECDSASEC1, certtest.ECDSAPKCS8}
			for _, kind := range kinds {
				root := certtest.NewCA()
				issuer := root.Issue(certtest.Spec{CA: true})
				leaf := issuer.Issue(certtest.Spec{Key: kind})
				s.SetData(secret, Map{"tls.crt": strings.ReplaceAll(leaf.PEM+issuer.PEM, "\n", "\r\n"), "tls.key": leaf.KeyPEM, "ca.crt": root.PEM})
				for _, route := range routes {
					s.ExpectRoute(route, Map{"certificate": leaf.PEM, "key": leaf.KeyPEM, "caCertificate": issuer.PEM + root.PEM})
					s.Must(certtest.Handshake(s.T.Context(), s.RouteTLS(route), root))
				}
			}
			good, ed25519 := s.RouteTLS(routes[0]), certtest.SelfSigned(certtest.Spec{Key: certtest.Ed25519})
			s.SetData(secret, Map{"tls.crt": ed25519.PEM, "tls.key": ed25519.KeyPEM})
			s.ExpectWarning(routes[0], "InvalidCertificate", "Ed25519")
			s.ExpectRoute(routes[0], good)
			Equal(s.T, "writes", strings.Count(strings.Join(s.writes(), "\n"), routes[0].Path()), 1+len(kinds))
		},
		"annotations removed one by one": func(s *scene) {
			data := certtest.NewCA().TLSData()
			s.Create(Secret(s.a+"/tls", data))
			route := s.Route(s.a+"/web", Map{"termination": "reencrypt"}, tlsFrom, "tls", "keyferry.io/destination-ca-from", "tls", "keyferry.io/inject-ca", "false")
			s.ExpectRoute(route, Map{"certificate": data["tls.crt"], "key": data["tls.key"], "destinationCACertificate": data["ca.crt"]})
			s.PatchRoute(route, `{"metadata":{"annotations":{"keyferry.io/tls-from":null}}}`)
			s.ExpectRoute(route, Map{"destinationCACertificate": data["ca.crt"]})
			s.PatchRoute(route, `{"metadata":{"annotations":{"keyferry.io/destination-ca-from":null}}}`)
			s.ExpectRoute(route, nil)
			Lacks(s.T, s.kubectl("get", "route", "web", "--namespace="+s.a, "--output=jsonpath={.metadata.annotations}"), "state.keyferry.io")
		},
		"a 422 whose text holds the key": func(s *scene) {
			route := s.Route(s.a+"/web", edge, tlsFrom, "tls")
			s.deny(s.a, "route.openshift.io", "routes", `"not " + object.spec.tls.key.replace("\n", " ")`, func() error {
				_, err := s.Kubectl(s.T.Context(), "patch", "route", "web", "--namespace="+s.a, "--dry-run=server", "--type=merge", `--patch={"spec":{"tls":{"key":"quoted"}}}`)
				if err != nil {
					Contains(s.T, err.Error(), "not quoted")
				}
				return err
			})
			s.Create(Secret(s.a+"/tls", certtest.NewCA().TLSData()))
			s.ExpectWarning(route, "WriteFailed", "422", "routes/custom-host")
			s.Delete(Secret(s.a+"/tls", nil))
		},
		"a wildcard through replication, Routes and injection": func(s *scene) {
			root := certtest.NewCA()
			wildcard := Secret(s.src+"/wildcard", root.TLSData(), to, s.teams, allowPull, s.src+"/trust").Typed(corev1.SecretTypeTLS)
			trust := ConfigMap(s.src+"/trust", nil, injectFrom, wildcard.Path(), to, s.teams)
			routes := []Object{s.Route(s.a+"/web", edge, tlsFrom, "wildcard"), s.Route(s.b+"/web", edge, tlsFrom, "wildcard")}
			s.Create(trust, wildcard)
			for range 2 {
				for _, route := range routes {
					s.ExpectRoute(route, routeFields(wildcard.Data))
					s.ExpectData(trust.In(route.Namespace), Map{"ca.crt": root.PEM})
					s.Must(certtest.Handshake(s.T.Context(), s.RouteTLS(route), root))
				}
				root = certtest.NewCA()
				wildcard.Data = root.TLSData()
				s.SetData(wildcard, wildcard.Data)
			}
		},
	})

	e.settle()
	activity := func() string {
		return fmt.Sprint(e.requests("get", "create", "update", "patch", "delete"), significant(e.daemon.Output(0)))
	}
	before := activity()
	time.Sleep(3 * time.Second)
	Equal(t, "activity at rest", activity(), before)
	e.expectSilentRestart()
}
