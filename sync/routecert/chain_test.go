package routecert_test

import (
	"testing"
	"time"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

func TestEachCertificateOfThePathIsServedOnce(t *testing.T) {
	root, oldRoot := certtest.NewCA(), certtest.NewCA()
	upper := root.Issue(certtest.Spec{CA: true})
	issuer := upper.Issue(certtest.Spec{CA: true})
	leaf, cross := issuer.Issue(certtest.Spec{}), oldRoot.CrossSign(root)
	others := certtest.Odd("negative-serial") + certtest.Odd("rsa768") + certtest.Odd("sha1-named-as-issuer")
	for range 12 {
		others += certtest.NewCA().PEM
	}
	intermediates := issuer.PEM + upper.PEM
	for name, test := range map[string]struct{ chain, ca, want string }{
		"many other roots":           {intermediates, others + root.PEM + oldRoot.PEM, intermediates + root.PEM},
		"the root in both":           {intermediates + root.PEM, root.PEM, intermediates + root.PEM},
		"all issuers in ca.crt":      {"", root.PEM + upper.PEM + issuer.PEM, intermediates + root.PEM},
		"the whole chain in both":    {intermediates, leaf.PEM + intermediates + root.PEM, intermediates + root.PEM},
		"intermediates out of order": {upper.PEM + issuer.PEM, root.PEM, intermediates + root.PEM},
		"only the issuer in ca.crt":  {intermediates, issuer.PEM, intermediates},
		"a cross-signed root":        {intermediates + cross.PEM, root.PEM, intermediates + cross.PEM + root.PEM},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				h.Create(Secret("a/tls", Map{"tls.crt": leaf.PEM + test.chain, "tls.key": leaf.KeyPEM, "ca.crt": test.ca}))
				route := h.Route("a/web", edge, tlsFrom, "tls")
				h.ExpectRoute(route, Map{"certificate": leaf.PEM, "key": leaf.KeyPEM, "caCertificate": test.want})
				h.ExpectNoWarning(route)
			})
		})
	}
}

func TestCertificateThatIsItsOwnCAIsServedOnce(t *testing.T) {
	run(t, func(h *harness.Harness) {
		own := certtest.SelfSigned(certtest.Spec{})
		h.Create(Secret("a/tls", Map{"tls.crt": own.PEM + own.KeyPEM, "ca.crt": own.PEM}))
		route := h.Route("a/web", edge, tlsFrom, "tls")
		h.ExpectRoute(route, Map{"certificate": own.PEM, "key": own.KeyPEM})
		h.ExpectNoWarning(route)
	})
}

func TestWeakCertificateAnywhereInTheChainIsRefused(t *testing.T) {
	for name, says := range map[string]string{
		"rsa768": "768 bits", "rsa-pss768": "768 bits", "p224": "curve P-224",
		"pss-sha1": "SHA-1", "sha1-named-as-issuer": "SHA-1",
		"sha1-root": "", "pss-long-salt": "",
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				leaf := certtest.NewCA().Issue(certtest.Spec{})
				data := Map{"tls.crt": leaf.PEM + certtest.Odd(name), "tls.key": leaf.KeyPEM}
				h.Create(Secret("a/tls", data))
				route := h.Route("a/web", edge, tlsFrom, "tls")
				if says == "" {
					h.ExpectRoute(route, fieldsOf(data))
					return
				}
				h.ExpectWarning(route, "InvalidCertificate", says)
				h.ExpectRoute(route, nil)
			})
		})
	}
}

func TestWhatTheRouterNeedsNotAndCannotReadIsLeftOut(t *testing.T) {
	for _, extra := range []string{certtest.Odd("brainpool"), certtest.Odd("negative-serial"), "-----BEGIN DH PARAMETERS-----\nMAYCARcCAQI=\n-----END DH PARAMETERS-----\n"} {
		run(t, func(h *harness.Harness) {
			leaf := certtest.NewCA().Issue(certtest.Spec{})
			h.Create(Secret("a/tls", Map{"tls.crt": leaf.PEM + extra, "tls.key": leaf.KeyPEM}))
			h.ExpectRoute(h.Route("a/web", edge, tlsFrom, "tls"), Map{"certificate": leaf.PEM, "key": leaf.KeyPEM})
		})
	}
}

func TestRouteKeepsItsGoodCertificateUntilTheNextIsValid(t *testing.T) {
	run(t, func(h *harness.Harness) {
		root := certtest.NewCA()
		secret := Secret("a/tls", root.TLSData())
		h.Create(secret)
		route := h.Route("a/web", edge, tlsFrom, "tls")
		var last Map
		for _, test := range []struct {
			spec certtest.Spec
			says string
		}{{certtest.Spec{Lifetime: -time.Hour}, "expired"}, {certtest.Spec{Start: time.Hour}, "not valid yet"}} {
			leaf := root.Issue(test.spec)
			last = Map{"tls.crt": leaf.PEM, "tls.key": leaf.KeyPEM, "ca.crt": root.PEM}
			h.Pass(time.Second)
			h.SetData(secret, last)
			h.ExpectWarning(route, "InvalidCertificate", test.says)
			h.ExpectRoute(route, fieldsOf(secret.Data))
		}
		h.Pass(time.Hour)
		h.ExpectRoute(route, fieldsOf(last))
	})
}

func TestRenewalIsWrittenBesideAnUnusableCA(t *testing.T) {
	run(t, func(h *harness.Harness) {
		ca := certtest.NewCA()
		secret := Secret("a/tls", ca.TLSData())
		h.Create(secret)
		route := h.Route("a/web", edge, tlsFrom, "tls")
		h.ExpectRoute(route, fieldsOf(secret.Data))

		renewed := ca.TLSData()
		h.SetData(secret, with(renewed, "ca.crt", ca.PEM[:100]))
		h.ExpectWarning(route, "InvalidCertificate", "caCertificate stays as it is", "damaged")
		h.ExpectRoute(route, fieldsOf(renewed))

		fromAnother := certtest.NewCA().TLSData()
		h.SetData(secret, with(fromAnother, "ca.crt", ca.KeyPEM))
		h.ExpectWarning(route, "InvalidCertificate", "caCertificate is left out")
		h.ExpectRoute(route, fieldsOf(with(fromAnother, "ca.crt", "")))
	})
}

func TestCACertificateThatKeyferryDidNotFill(t *testing.T) {
	root := certtest.NewCA()
	issuer := root.Issue(certtest.Spec{CA: true})
	leaf, unrelated := issuer.Issue(certtest.Spec{}), certtest.NewCA().PEM
	for name, test := range map[string]struct{ chain, ca, present, want string }{
		"an intermediate that the Secret lacks stays": {"", root.PEM, issuer.PEM, issuer.PEM},
		"one that tls.crt has too is served once":     {issuer.PEM, "", issuer.PEM, issuer.PEM},
		"a verbatim ca.crt is cut to the path":        {"", unrelated + issuer.PEM, unrelated + issuer.PEM, issuer.PEM},
		"one that does not verify is replaced":        {issuer.PEM, root.PEM, unrelated, issuer.PEM + root.PEM},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				h.Create(Secret("a/tls", Map{"tls.crt": leaf.PEM + test.chain, "tls.key": leaf.KeyPEM, "ca.crt": test.ca}))
				route := h.Route("a/web", with(edge, "caCertificate", test.present), tlsFrom, "tls")
				h.ExpectRoute(route, Map{"certificate": leaf.PEM, "key": leaf.KeyPEM, "caCertificate": test.want})
				h.ExpectNoWarning(route)
				h.ExpectSilence()
			})
		})
	}
}

func TestRouteFromAnIngressIsNotFoughtOver(t *testing.T) {
	run(t, func(h *harness.Harness) {
		root := certtest.NewCA()
		issuer := root.Issue(certtest.Spec{CA: true})
		leaf := issuer.Issue(certtest.Spec{})
		data := Map{"tls.crt": leaf.PEM + issuer.PEM, "tls.key": leaf.KeyPEM, "ca.crt": root.PEM}
		fromIngress := Map{"certificate": data["tls.crt"], "key": leaf.KeyPEM}
		h.Stop()
		h.Create(Secret("a/tls", data))
		route := h.Route("a/web", with(fromIngress, "termination", "reencrypt"), tlsFrom, "tls", destinationFrom, "tls")
		h.PatchRoute(route, `{"metadata":{"ownerReferences":[{"apiVersion":"networking.k8s.io/v1","kind":"Ingress","name":"web","uid":"1","controller":true}]}}`)
		h.Start()
		h.ExpectRoute(route, with(fromIngress, "destinationCACertificate", root.PEM))
		h.ExpectRequests("get secrets a/tls", "patch routes a/web")

		t.Log("This is what OpenShift would do to a mark.")
		h.PatchRoute(route, `{"metadata":{"annotations":{"state.keyferry.io/filled":null}}}`)
		h.Pass(time.Minute)
		h.ExpectRequests()
		Equal(t, "status", h.Status(), "Total: 1 in-sync\n")
	})
}
