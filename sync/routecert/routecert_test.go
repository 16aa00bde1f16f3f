package routecert_test

import (
	"crypto/x509"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

const (
	tlsFrom         = "keyferry.io/tls-from"
	destinationFrom = "keyferry.io/destination-ca-from"
	certUtils       = "cert-utils-operator.redhat-cop.io/"
)

var edge, reencrypt = Map{"termination": "edge"}, Map{"termination": "reencrypt"}

func run(t *testing.T, test func(*harness.Harness)) {
	t.Helper()
	harness.Run(t, "routecert", func(h *harness.Harness) {
		h.Start()
		test(h)
	})
}

func fieldsOf(data Map) Map {
	fields := Map{"certificate": data["tls.crt"], "key": data["tls.key"], "caCertificate": data["ca.crt"]}
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	return fields
}

func with(base Map, key, value string) Map {
	changed := maps.Clone(base)
	changed[key] = value
	return changed
}

func TestChainsPassTheRouterAndAHandshake(t *testing.T) {
	for _, key := range []certtest.KeyKind{certtest.RSAPKCS1, certtest.RSAPKCS8, certtest.ECDSASEC1, certtest.ECDSAPKCS8} {
		for variant := range 8 {
			intermediate, withCA, crlf := variant&1 != 0, variant&2 != 0, variant&4 != 0
			t.Run(fmt.Sprintf("%s intermediate=%t ca=%t crlf=%t", key, intermediate, withCA, crlf), func(t *testing.T) {
				run(t, func(h *harness.Harness) {
					root := certtest.NewCA()
					issuer, chain := root, ""
					if intermediate {
						issuer = root.Issue(certtest.Spec{CA: true})
						chain = issuer.PEM
					}
					leaf := issuer.Issue(certtest.Spec{Key: key})
					data := Map{"tls.crt": leaf.PEM + chain, "tls.key": leaf.KeyPEM}
					want := fieldsOf(data)
					if withCA {
						data["ca.crt"], want["certificate"], want["caCertificate"] = root.PEM, leaf.PEM, chain+root.PEM
					}
					for name, value := range data {
						if crlf {
							data[name] = strings.ReplaceAll(value, "\n", "\r\n")
						}
					}
					h.Create(Secret("a/tls", data))
					route := h.Route("a/web", edge, tlsFrom, " tls\n")
					h.ExpectRoute(route, want)
					h.Must(certtest.Handshake(h.T.Context(), h.RouteTLS(route), root))
					h.ExpectNoWarning(route)
				})
			})
		}
	}
}

func TestEveryRouteFollowsARenewalInOneWrite(t *testing.T) {
	run(t, func(h *harness.Harness) {
		secret := Secret("a/tls", certtest.NewCA().TLSData())
		h.Create(secret, Secret("a/unrelated", nil))
		native := h.Route("a/native", reencrypt, tlsFrom, "tls", destinationFrom, "tls")
		foreign := h.Route("a/foreign", edge, certUtils+"certs-from-secret", "tls", certUtils+"inject-CA", "False")
		h.Route("a/plain", edge)
		h.Requests()

		ca := certtest.NewCA()
		renewed := ca.TLSData()
		h.SetData(secret, renewed)
		h.ExpectRequests("get secrets a/tls", "patch routes a/foreign", "patch routes a/native")
		h.ExpectRoute(native, with(fieldsOf(renewed), "destinationCACertificate", ca.PEM))
		h.ExpectRoute(foreign, fieldsOf(with(renewed, "ca.crt", "")))

		h.PatchRoute(foreign, `{"spec":{"tls":{"key":"edited"}}}`)
		h.ExpectRequests("patch routes a/foreign")
		h.Start()
		h.ExpectRequests("get secrets a/tls")
	})
}

func TestWhatTheRouterWouldRejectIsNotWritten(t *testing.T) {
	pair := func(c *certtest.Certificate) Map { return Map{"tls.crt": c.PEM, "tls.key": c.KeyPEM} }
	for says, spoil := range map[string]func(good Map) Map{
		"not the key of": func(good Map) Map { return with(good, "tls.key", certtest.NewCA().KeyPEM) },
		"Ed25519":        func(Map) Map { return pair(certtest.SelfSigned(certtest.Spec{Key: certtest.Ed25519})) },
		"tls.crt: there": func(good Map) Map { return with(good, "tls.crt", "garbage") },
		"SHA-1":          func(Map) Map { return pair(certtest.NewCA().Issue(certtest.Spec{Signature: x509.ECDSAWithSHA1})) },
	} {
		t.Run(says, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				secret := Secret("a/tls", certtest.NewCA().TLSData())
				h.Create(secret)
				route := h.Route("a/web", edge, tlsFrom, "tls")
				h.ExpectRoute(route, fieldsOf(secret.Data))
				h.SetData(secret, spoil(certtest.NewCA().TLSData()))
				h.ExpectWarning(route, "InvalidCertificate", says)
				h.ExpectRoute(route, fieldsOf(secret.Data))
			})
		})
	}
}

func TestCACertificate(t *testing.T) {
	t.Run("one that does not verify is left out", func(t *testing.T) {
		run(t, func(h *harness.Harness) {
			data := certtest.NewCA().TLSData()
			h.Create(Secret("a/tls", with(data, "ca.crt", certtest.NewCA().PEM)))
			route := h.Route("a/web", edge, tlsFrom, "tls")
			h.ExpectWarning(route, "CAMismatch", "left out")
			h.ExpectRoute(route, fieldsOf(with(data, "ca.crt", "")))
		})
	})
	t.Run("without ca.crt a filled one is cleared", func(t *testing.T) {
		run(t, func(h *harness.Harness) {
			secret, acme := Secret("a/tls", certtest.NewCA().TLSData()), with(certtest.NewCA().TLSData(), "ca.crt", "")
			h.Create(secret)
			route := h.Route("a/web", edge, tlsFrom, "tls")
			h.ExpectRoute(route, fieldsOf(secret.Data))
			h.SetData(secret, acme)
			h.ExpectRoute(route, fieldsOf(acme))
			h.ExpectNoWarning(route)
		})
	})
	t.Run("one set by hand stays, and holds a leaf that it would not verify", func(t *testing.T) {
		run(t, func(h *harness.Harness) {
			data := certtest.NewCA().TLSData()
			secret := Secret("a/tls", with(data, "ca.crt", ""))
			h.Create(secret)
			route := h.Route("a/web", with(edge, "caCertificate", data["ca.crt"]), tlsFrom, "tls")
			h.ExpectRoute(route, fieldsOf(data))
			h.ExpectNoWarning(route)
			h.SetData(secret, with(certtest.NewCA().TLSData(), "ca.crt", ""))
			h.ExpectWarning(route, "CAMismatch", "set by hand")
			h.ExpectRoute(route, fieldsOf(data))
		})
	})
}

func TestOnlyWhatKeyferryFilledIsCleared(t *testing.T) {
	run(t, func(h *harness.Harness) {
		secret, byHand := Secret("a/tls", certtest.NewCA().TLSData()), certtest.NewCA()
		h.Create(secret)
		// This one is as cert-utils left it, so only the mark is new.
		adopted := fieldsOf(secret.Data)
		adopted["termination"], adopted["destinationCACertificate"] = "reencrypt", byHand.PEM
		route, retyped := h.Route("a/web", adopted, tlsFrom, "tls"), h.Route("a/retyped", edge, tlsFrom, "tls")
		h.Pass(time.Second)
		h.Delete(secret)
		h.ExpectWarning(route, "SourceUnavailable", "Secret a/tls")
		h.ExpectRoute(retyped, fieldsOf(secret.Data))

		h.Stop()
		h.PatchRoute(route, `{"metadata":{"annotations":{"keyferry.io/tls-from":null}}}`)
		h.PatchRoute(retyped, fmt.Sprintf(`{"metadata":{"annotations":{"keyferry.io/tls-from":null}},"spec":{"tls":{"certificate":%q,"key":%q}}}`, byHand.PEM, byHand.KeyPEM))
		h.Start()
		h.ExpectRoute(route, Map{"destinationCACertificate": byHand.PEM})
		h.ExpectRoute(retyped, Map{"certificate": byHand.PEM, "key": byHand.KeyPEM})
		h.ExpectSilence()
	})
}

func TestMistakeOrFlagClearsNothing(t *testing.T) {
	run(t, func(h *harness.Harness) {
		secret := Secret("a/tls", certtest.NewCA().TLSData())
		h.Create(secret)
		misspelt, foreign := h.Route("a/misspelt", edge, tlsFrom, "tls"), h.Route("a/foreign", edge, certUtils+"certs-from-secret", "tls")
		h.Pass(time.Second)
		h.PatchRoute(misspelt, `{"metadata":{"annotations":{"keyferry.io/tls-from":null,"keyferry.io/tls-form":"tls"}}}`)
		h.Config.Dialects = nil
		h.Start()
		h.ExpectWarning(misspelt, "InvalidAnnotation", "did you mean "+tlsFrom)
		h.ExpectWarning(foreign, "DialectOff", "cert-utils")
		h.ExpectRoute(misspelt, fieldsOf(secret.Data))
		h.ExpectRoute(foreign, fieldsOf(secret.Data))
	})
}

func TestRefusals(t *testing.T) {
	run(t, func(h *harness.Harness) {
		h.Stop()
		h.Create(Secret("a/tls", certtest.NewCA().TLSData()), Secret("a/no-ca", nil))
		external := h.Route("a/external", edge, tlsFrom, "tls")
		h.PatchRoute(external, `{"spec":{"tls":{"externalCertificate":{"name":"other"}}}}`)
		routes := map[string]Object{
			"UnsupportedRoute: the Route has both externalCertificate": external,
			"UnsupportedRoute: a passthrough":                          h.Route("a/passthrough", Map{"termination": "passthrough"}, tlsFrom, "tls"),
			"UnsupportedRoute: the Route has no spec.tls":              h.Route("a/plain", nil, tlsFrom, "tls"),
			"UnsupportedRoute: only a reencrypt":                       h.Route("a/edge", edge, destinationFrom, "tls"),
			"InvalidCertificate":                                       h.Route("a/no-ca", reencrypt, certUtils+"destinationCA-from-secret", "no-ca"),
			"InvalidAnnotation":                                        h.Route("a/far", edge, tlsFrom, "b/tls"),
		}
		h.Start()
		for says, route := range routes {
			h.ExpectEvent(route, "Warning "+says)
			h.ExpectRoute(route, nil)
		}
		h.ExpectSilence()
	})
}

func TestRefusalThatQuotesTheKeyIsNotRepeated(t *testing.T) {
	run(t, func(h *harness.Harness) {
		h.Stop()
		secret := Secret("a/tls", certtest.NewCA().TLSData())
		h.Refuse("patch", "routes", func(clienttesting.Action) error {
			return apierrors.NewInvalid(schema.GroupKind{Kind: "Route"}, "web", field.ErrorList{
				field.Invalid(field.NewPath("spec", "tls", "key"), secret.Data["tls.key"], "you do not have permission to set certificate fields on the route"),
			})
		})
		h.Create(secret)
		route := h.Route("a/web", edge, tlsFrom, "tls")
		h.Start()
		Lacks(t, h.ExpectWarning(route, "WriteFailed", "422", "spec.tls.key", "routes/custom-host"), "PRIVATE KEY", secret.Data["tls.key"][40:60])
	})
}

func TestRouteAPIAppearsLater(t *testing.T) {
	run(t, func(h *harness.Harness) {
		h.Stop()
		var served atomic.Bool
		h.Refuse("get", "resource", func(clienttesting.Action) error { // which is how the fake records discovery
			if served.Load() {
				return nil
			}
			return apierrors.NewNotFound(Routes.GroupResource(), "")
		})
		h.Start()
		secret := Secret("a/tls", certtest.NewCA().TLSData())
		h.Create(secret)
		route := h.Route("a/web", edge, tlsFrom, "tls")
		h.ExpectSilence()
		h.ExpectRoute(route, nil)

		served.Store(true)
		h.Pass(10 * time.Second)
		h.ExpectRoute(route, fieldsOf(secret.Data))
	})
}

func TestLongFieldIsComparedWholeAndWrittenOnce(t *testing.T) {
	run(t, func(h *harness.Harness) {
		var bundle strings.Builder
		for bundle.Len() < 32<<10 {
			bundle.WriteString(certtest.NewCA().PEM)
		}
		secret := Secret("a/backend", Map{"ca.crt": bundle.String()})
		h.Create(secret)
		route := h.Route("a/web", reencrypt, destinationFrom, "backend")
		h.ExpectRoute(route, Map{"destinationCACertificate": bundle.String()})
		h.ExpectSilence()

		bundle.WriteString(certtest.NewCA().PEM)
		h.SetData(secret, Map{"ca.crt": bundle.String()})
		h.ExpectRoute(route, Map{"destinationCACertificate": bundle.String()})
	})
}
