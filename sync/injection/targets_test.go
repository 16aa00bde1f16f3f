package injection_test

import (
	"crypto/x509"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

const (
	allowInject = "keyferry.io/allow-inject"
	truststore  = "keyferry.io/inject-ca-pkcs12"
	overlap     = "keyferry.io/ca-overlap"
	certUtils   = "cert-utils-operator.redhat-cop.io/injectca-from-secret"
)

func TestSecretGetsABundleBesideItsOwnKeys(t *testing.T) {
	run(t, func(h *harness.Harness) {
		ca := certtest.NewCA().PEM
		target := Secret("team-a/t", Map{"tls.crt": "c", "tls.key": "k"}, inject, "true").Typed(corev1.SecretTypeTLS)
		registry := Secret("team-a/registry", Map{".dockerconfigjson": "{}"}, inject, "true", "keyferry.io/inject-ca-key", ".dockerconfigjson").Typed(corev1.SecretTypeDockerConfigJson)
		token := Secret("team-a/token", nil, inject, "true").Typed(corev1.SecretTypeServiceAccountToken)
		h.Create(serviceCA(ca), target, registry, token)
		Equal(t, "type", h.ExpectData(target, Map{"tls.crt": "c", "tls.key": "k", "ca.crt": ca}).Type, corev1.SecretTypeTLS)
		h.ExpectWarning(registry, "TypeMismatch")
		h.ExpectWarning(token, "UnsupportedTarget")
	})
}

func TestStarTakesEveryKeyThatHoldsOnlyCertificates(t *testing.T) {
	run(t, func(h *harness.Harness) {
		first, second, withKey := certtest.NewCA(), certtest.NewCA(), certtest.NewCA()
		source := Secret("src/roots", Map{
			"b.crt": second.PEM, "a.crt": "# comment\n" + first.PEM, "c.pem": withKey.PEM + withKey.KeyPEM, "password": "x", "held-back": certtest.NewCA().PEM,
		}, allowInject, "team-a", "keyferry.io/keys", "!held-back")
		target := ConfigMap("team-a/t", nil, from, "src/roots # *")
		h.Create(source, target)
		before := h.ExpectData(target, Map{"ca.crt": first.PEM + second.PEM})

		h.SetData(source, Map{"a.crt": first.PEM, "b.crt": second.PEM[:200]})
		h.ExpectWarning(target, "InvalidCertificate", `"b.crt"`, "cut short")
		h.SetData(source, Map{"password": "x"})
		h.ExpectWarning(target, "SourceUnusable", "none of its keys")
		h.ExpectUnchanged(before)
	})
}

func TestCyclesThroughAStarAndThroughTheServiceCA(t *testing.T) {
	run(t, func(h *harness.Harness) {
		root := certtest.NewCA().PEM
		own := ConfigMap("team-a/own", Map{"root.crt": root}, from, "configmap:team-a/own#*", allowInject, "team-a")
		h.Create(own)
		h.ExpectWarning(own, "DependencyCycle")
		h.Annotate(own, "keyferry.io/keys", "!ca.crt")
		h.ExpectData(own, Map{"root.crt": root, "ca.crt": root})

		ca, target := serviceCA(root), ConfigMap("team-a/t", nil, inject, "true", allowInject, "cert-manager")
		h.Create(ca, target)
		h.ExpectData(target, Map{"ca.crt": root})
		h.Annotate(ca, from, "configmap:team-a/t", "keyferry.io/inject-ca-key", "tls.crt")
		h.ExpectWarning(target, "DependencyCycle")
		h.ExpectWarning(ca, "DependencyCycle")
	})
}

func TestTruststore(t *testing.T) {
	run(t, func(h *harness.Harness) {
		first, second := certtest.SelfSigned(certtest.Spec{CA: true, Subject: "same"}), certtest.SelfSigned(certtest.Spec{CA: true, Subject: "same"})
		ca := serviceCA(first.PEM + second.PEM)
		configMap := ConfigMap("src/t", nil, inject, "true", truststore, " truststore.p12\n", "keyferry.io/replicate-to", "team-a")
		secret := Secret("src/t", nil, inject, "true", truststore, "truststore.p12")
		h.Create(ca, configMap, secret)
		store := h.ExpectData(configMap.In("team-a"), Map{"ca.crt": ca.Data["tls.crt"]}).Binary["truststore.p12"]
		h.ExpectData(secret, Map{"ca.crt": ca.Data["tls.crt"], "truststore.p12": store})
		certificates, err := pkcs12.DecodeTrustStore([]byte(store), "changeit")
		h.Must(err)
		Equal(t, "certificates", certificates, []*x509.Certificate{first.X509, second.X509})

		t.Log("A restart writes nothing, and an emptied source leaves its copies both keys.")
		h.Requests()
		h.Start()
		h.ExpectRequests("get secrets " + ca.Path())
		replica := h.Get(configMap.In("team-a"))
		h.Delete(ca)
		h.Edit(configMap, func(o *Object) { o.Data, o.Binary = nil, nil })
		h.ExpectUnchanged(replica)
	})
}

func TestMistakesAboutTruststores(t *testing.T) {
	for says, annotations := range map[string][]string{
		"note     ConfigMap team-a/t\n           TypeMismatch: the key \"cacerts.JKS\" gets PEM": {inject, "true", "keyferry.io/inject-ca-key", "cacerts.JKS"},
		"it takes a data key such as truststore.p12":                                             {inject, "true", truststore, "true"},
		"which gets the bundle as PEM":                                                           {inject, "true", truststore, "ca.crt"},
		"has no effect without keyferry.io/inject-ca":                                            {truststore, "truststore.p12"},
	} {
		run(t, func(h *harness.Harness) {
			h.Create(serviceCA(certtest.NewCA().PEM), ConfigMap("team-a/t", nil, annotations...))
			Contains(t, h.Status(), says)
		})
	}
}

func TestRootThatIsRejectedLeavesDespiteTheOverlap(t *testing.T) {
	run(t, func(h *harness.Harness) {
		odd := certtest.Odd("negative-serial")
		ca, target := serviceCA(odd+certtest.Odd("trusted")), ConfigMap("team-a/t", nil, inject, "true", overlap, "true")
		h.Create(ca, target)
		h.ExpectData(target, Map{"ca.crt": odd + certtest.Odd("issuer")})
		h.SetData(ca, serviceCA(odd+certtest.Odd("rejected")).Data)
		h.ExpectData(target, Map{"ca.crt": odd})
	})
}

func TestReplacedTargetGetsItsOldRootBack(t *testing.T) {
	target := ConfigMap("src/t", nil, inject, "true", overlap, "true", "keyferry.io/replicate-to", "team-a", "keyferry.io/missing-source-delay", "1h")
	recreateAfter := func(gap time.Duration) func(*harness.Harness, string) {
		return func(h *harness.Harness, _ string) {
			h.Delete(target)
			h.Pass(gap)
			h.Create(target)
		}
	}
	for name, test := range map[string]struct {
		replace  func(h *harness.Harness, newRoot string)
		keepsOld bool
	}{
		"emptied":                 {func(h *harness.Harness, _ string) { h.SetData(target, nil) }, true},
		"given a placeholder":     {func(h *harness.Harness, _ string) { h.SetData(target, Map{"ca.crt": "TODO"}) }, true},
		"deleted and created":     {recreateAfter(9 * time.Minute), true},
		"created much later":      {recreateAfter(11 * time.Minute), false},
		"edited to drop the root": {func(h *harness.Harness, newRoot string) { h.SetData(target, Map{"ca.crt": newRoot}) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				oldRoot, newRoot := certtest.NewCA().PEM, certtest.NewCA().PEM
				h.Create(serviceCA(oldRoot), target)
				h.Pass(time.Second)
				h.SetData(serviceCA(""), serviceCA(newRoot).Data)
				h.Start()
				replica := h.ExpectData(target.In("team-a"), Map{"ca.crt": newRoot + oldRoot})

				test.replace(h, newRoot)
				if test.keepsOld {
					h.ExpectData(target, replica.Data)
					h.ExpectUnchanged(replica)
				} else {
					h.ExpectData(replica, Map{"ca.crt": newRoot})
				}
			})
		})
	}
}

func TestCertUtilsInjectionWaitsForConsent(t *testing.T) {
	for name, consent := range map[string]func(*harness.Harness, Object){
		"allow-inject": func(h *harness.Harness, source Object) { h.Annotate(source, allowInject, "team-a") },
		"a grant": func(h *harness.Harness, _ Object) {
			h.EditNamespace("src", func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-inject": "ca=team-a"} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				source := Secret("src/ca", certtest.NewCA().TLSData(), allow, "*")
				targets := []Object{ConfigMap("team-a/t", nil, certUtils, "src/ca"), Secret("team-a/t", nil, certUtils, " src/ca ")}
				movedOn := ConfigMap("team-a/moved-on", nil, certUtils, "src/ca", "keyferry.io/pull-from", "src/other")
				h.Create(append(targets, source, movedOn)...)
				h.ExpectRequests()
				Contains(t, h.Status(), "until that source has keyferry.io/allow-inject=team-a/t", "has no effect beside another injection or a pull", "Total: 3 note")

				consent(h, source)
				for _, target := range targets {
					h.ExpectData(target, Map{"ca.crt": source.Data["ca.crt"]})
				}
				h.ExpectData(movedOn, nil)
			})
		})
	}
}
