package injection_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

const (
	inject = "keyferry.io/inject-ca"
	from   = "keyferry.io/inject-ca-from"
	allow  = "keyferry.io/allow-pull"
)

func serviceCA(pem string) Object {
	return Secret("cert-manager/service-ca-root", Map{"tls.crt": pem, "tls.key": "private", "ca.crt": "not this one"})
}

func run(t *testing.T, test func(*harness.Harness)) {
	t.Helper()
	harness.Run(t, "injection,replication", func(h *harness.Harness) {
		h.Namespaces("cert-manager", "src", "team-a")
		h.Start()
		test(h)
	})
}

func TestServiceCAIsFollowedAtOneReadPerVersion(t *testing.T) {
	run(t, func(h *harness.Harness) {
		native := ConfigMap("team-a/native", Map{"own": "mine"}, inject, " True ")
		syn := ConfigMap("team-a/syn", nil, "keyferry.io/inject-ca-key", "root.pem").Labelled("service.syn.tools/inject-ca-bundle", "t")
		h.Create(native, syn, ConfigMap("team-a/off", nil, inject, "false").Labelled("service.syn.tools/inject-ca-bundle", "0"))
		h.ExpectWarning(native, "SourceUnavailable", "cert-manager/service-ca-root")
		h.Requests()

		h.Create(serviceCA(certtest.NewCA().PEM))
		all := []string{"get secrets cert-manager/service-ca-root", "update configmaps team-a/native", "update configmaps team-a/syn"}
		h.ExpectRequests(all...)
		// Byte for byte, even without the last line break.
		rotated := serviceCA(strings.TrimSpace(certtest.NewCA().PEM))
		h.SetData(rotated, rotated.Data)
		h.ExpectRequests(all...)
		h.ExpectData(native, Map{"own": "mine", "ca.crt": rotated.Data["tls.crt"]})
		h.ExpectData(syn, Map{"root.pem": rotated.Data["tls.crt"]})
		Contains(t, h.Metrics(), `expiry_timestamp_seconds{name="service-ca-root"`)

		h.Unannotate(native, inject)
		h.Delete(rotated)
		h.ExpectData(native, Map{"own": "mine", "ca.crt": rotated.Data["tls.crt"]})
		h.ExpectSilence()
	})
}

func TestBundleKeepsOrderWithoutDuplicates(t *testing.T) {
	run(t, func(h *harness.Harness) {
		a, b, c := certtest.NewCA().PEM, certtest.NewCA().PEM, certtest.NewCA().PEM
		target := ConfigMap("team-a/t", nil, inject, "true", from, "ConfigMap: src/roots #all.pem,\n src/s#renamed")
		h.Create(serviceCA(c), target,
			ConfigMap("src/roots", Map{"all.pem": "# roots\r\n" + strings.ReplaceAll(b+c, "\n", "\r\n")}, allow, "team-a/t"),
			Secret("src/s", Map{"ca.crt": a + b}, allow, "team-*", "keyferry.io/keys", "ca.crt=renamed"))
		h.ExpectData(target, Map{"ca.crt": c + b + a})
	})
}

func TestBundleStaysWhileAnySourceIsBad(t *testing.T) {
	for name, test := range map[string]struct {
		spoil        func(source *Object)
		reason, says string
	}{
		"no consent":    {func(o *Object) { o.Annotations = nil }, "SourceUnavailable", "does not exist or does not consent"},
		"no such key":   {func(o *Object) { o.Data = Map{"other": "x"} }, "SourceUnusable", `the key "ca.crt"`},
		"a key filter":  {func(o *Object) { o.Annotations["keyferry.io/keys"] = "other" }, "SourceUnusable", "key filter"},
		"a private key": {func(o *Object) { o.Data["ca.crt"] += certtest.NewCA().KeyPEM }, "InvalidCertificate", "block 2 is not a certificate"},
		"an empty key":  {func(o *Object) { o.Data["ca.crt"] = "" }, "InvalidCertificate", "no PEM block"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				old, renewed := certtest.NewCA().PEM, certtest.NewCA().PEM
				source, target := Secret("src/s", Map{"ca.crt": old, "other": "x"}, allow, "*"), ConfigMap("team-a/t", nil, inject, "true", from, "src/s")
				h.Create(serviceCA(old), source, target)
				before := h.ExpectData(target, Map{"ca.crt": old})

				h.Edit(source, test.spoil)
				h.SetData(serviceCA(""), serviceCA(renewed).Data)
				h.ExpectWarning(target, test.reason, test.says)
				h.ExpectUnchanged(before)

				h.Edit(source, func(o *Object) { o.Data, o.Annotations = source.Data, source.Annotations })
				h.ExpectData(target, Map{"ca.crt": renewed + old})
			})
		})
	}
}

func TestRefusals(t *testing.T) {
	immutable := ConfigMap("team-a/t", nil, inject, "true")
	immutable.Immutable = true
	for reason, targets := range map[string][]Object{
		"ImmutableTarget": {immutable},
		"DependencyCycle": {ConfigMap("team-a/t", nil, inject, "true", from, "configmap:team-a/t", allow, "*")},
		"RulesOnCopy":     {ConfigMap("team-a/t", nil, inject, "true", "state.keyferry.io/source", "src/t", "state.keyferry.io/place", "team-a/t", "state.keyferry.io/deletion-policy", "Keep")},
		"InvalidAnnotation": {
			ConfigMap("team-a/t", nil, inject, "yes"),
			ConfigMap("team-a/t", nil, from, "service:src/s"),
			ConfigMap("team-a/t", nil, from, "src/s#"),
			ConfigMap("team-a/t", nil, inject, "true", "keyferry.io/inject-ca-key", "../ca"),
			ConfigMap("team-a/t", nil).Labelled("service.syn.tools/inject-ca-bundle", "yes"),
			Secret("team-a/t", nil, inject, ""),
		},
	} {
		for _, target := range targets {
			run(t, func(h *harness.Harness) {
				h.Create(serviceCA(certtest.NewCA().PEM), target)
				h.ExpectWarning(target, reason)
				h.ExpectData(target, nil)
				h.ExpectSilence()
			})
		}
	}
}

func TestCopyIsNeverTheServiceCA(t *testing.T) {
	run(t, func(h *harness.Harness) {
		planted, target := serviceCA(certtest.NewCA().PEM), ConfigMap("team-a/t", nil, inject, "true")
		h.Create(planted.In("src").Holding(planted.Data).Annotated("keyferry.io/replicate-to", "cert-manager"), target)
		h.ExpectData(planted, planted.Data)
		h.ExpectWarning(target, "SourceUnavailable", "is a copy")
		h.ExpectData(target, nil)
	})
}

func TestOverlapEndsAtExpiryAcrossRestarts(t *testing.T) {
	run(t, func(h *harness.Harness) {
		old, renewed := certtest.SelfSigned(certtest.Spec{CA: true, Lifetime: time.Hour}).PEM, certtest.NewCA().PEM
		target := ConfigMap("team-a/t", nil, inject, "true", "keyferry.io/ca-overlap", "true")
		h.Create(serviceCA(old), target)
		h.ExpectData(target, Map{"ca.crt": old})
		h.SetData(serviceCA(""), serviceCA(renewed).Data)
		h.Pass(30 * time.Minute)
		h.Start()
		h.Pass(29 * time.Minute)
		h.ExpectData(target, Map{"ca.crt": renewed + old})
		h.Pass(time.Minute)
		h.ExpectData(target, Map{"ca.crt": renewed})
	})
}

func TestCopiesKeepTheirBundleWhileTheSourceIsBlank(t *testing.T) {
	run(t, func(h *harness.Harness) {
		ca := serviceCA(certtest.NewCA().PEM)
		source := ConfigMap("src/trust", nil, inject, "true", "keyferry.io/replicate-to", "team-a")
		h.Create(ca, source)
		filled := h.ExpectData(source.In("team-a"), Map{"ca.crt": ca.Data["tls.crt"]})
		h.Delete(ca)
		h.Pass(time.Second)
		h.SetData(source, nil)
		h.ExpectUnchanged(filled)
	})
}

func TestEveryMemberOfACycleIsWarnedAndResumes(t *testing.T) {
	run(t, func(h *harness.Harness) {
		root := Map{"ca.crt": certtest.NewCA().PEM}
		a, b, c := ConfigMap("src/a", root, allow, "*"), ConfigMap("src/b", root, allow, "*", from, "configmap:a"), ConfigMap("src/c", root, allow, "*", from, "configmap:b")
		h.Create(a, b, c)
		h.ExpectNoWarning(c)
		// c is two links from the change, and b is not written.
		h.Annotate(a, from, "configmap:c")
		h.ExpectWarning(c, "DependencyCycle")
		h.Unannotate(a, from)
		h.Pass(time.Second)
		Lacks(t, h.Metrics(), "keyferry_blocked")
	})
}

func TestRenamedBundleSurvivesABlankedSource(t *testing.T) {
	run(t, func(h *harness.Harness) {
		ca := serviceCA(certtest.NewCA().PEM)
		source := ConfigMap("src/trust", nil, inject, "true", "keyferry.io/replicate-to", "team-a", "keyferry.io/keys", "ca.crt=root.pem")
		h.Create(ca, source)
		before := h.ExpectData(source.In("team-a"), Map{"root.pem": ca.Data["tls.crt"]})
		h.Delete(ca)
		for _, blank := range []Map{nil, {"ca.crt": ""}} {
			h.SetData(source, blank)
			h.ExpectUnchanged(before)
		}
	})
}

func TestBundleFromTooMuchIsRefused(t *testing.T) {
	run(t, func(h *harness.Harness) {
		var sources []string
		for i := range 5 {
			source := ConfigMap(fmt.Sprint("src/ca-", i), Map{"ca.crt": certtest.NewCA().PEM, "other": strings.Repeat("v", 1000<<10)}, allow, "*")
			h.Create(source)
			sources = append(sources, "configmap:"+source.Path())
		}
		target := ConfigMap("team-a/t", nil, from, strings.Join(sources, ","))
		h.Create(target)
		h.ExpectWarning(target, "LimitExceeded", "more than 4 MiB")
		h.Annotate(target, from, strings.Join(sources[:4], ","))
		h.Pass(harness.Moment)
		Equal(t, "certificates", strings.Count(h.Get(target).Data["ca.crt"], "BEGIN"), 4)
	})
}

func TestServiceCAOutsideTheListSaysSo(t *testing.T) {
	run(t, func(h *harness.Harness) {
		h.Config.Namespaces = []string{"team-a"}
		h.Start()
		target := ConfigMap("team-a/trust", nil, inject, "true")
		h.Create(serviceCA(certtest.NewCA().PEM), target)
		h.ExpectWarning(target, "SourceUnavailable", "namespace cert-manager is not in --namespaces")
	})
}

func TestSourceWithOnlyAServingCertificateSuggestsItsKey(t *testing.T) {
	run(t, func(h *harness.Harness) {
		pair, target := certtest.NewCA(), ConfigMap("src/trust", nil, from, "tls")
		h.Create(Secret("src/tls", Map{"tls.crt": pair.PEM, "tls.key": pair.KeyPEM}, allow, "src"), target)
		h.ExpectWarning(target, "SourceUnusable", "ca.crt", "write #tls.crt")
		h.Annotate(target, from, "tls#tls.crt")
		h.ExpectData(target, Map{"ca.crt": pair.PEM})
	})
}

func TestExpiredRootsAreLeftOutAndNamed(t *testing.T) {
	run(t, func(h *harness.Harness) {
		expired := certtest.SelfSigned(certtest.Spec{CA: true, Subject: "Old Root", Lifetime: -time.Hour})
		next, last := certtest.SelfSigned(certtest.Spec{CA: true, Lifetime: time.Hour}), certtest.SelfSigned(certtest.Spec{CA: true, Lifetime: 2 * time.Hour})
		target := ConfigMap("team-a/trust", nil, from, "configmap:src/roots")
		h.Create(ConfigMap("src/roots", Map{"ca.crt": next.PEM + expired.PEM + last.PEM}, allow, "*"), target)
		expectExpiry := func(c *certtest.Certificate) {
			t.Helper()
			Contains(t, h.Metrics(), fmt.Sprintf(`keyferry_certificate_expiry_timestamp_seconds{name="roots",namespace="src",object_namespace="src"} %g`, float64(c.X509.NotAfter.Unix())))
		}
		h.ExpectData(target, Map{"ca.crt": next.PEM + last.PEM})
		Contains(t, h.Status(), "note     ConfigMap src/roots", `Expired: bundles leave out its expired certificates: "Old Root" (1999-12-31)`)
		expectExpiry(next)

		h.Pass(time.Hour)
		h.ExpectData(target, Map{"ca.crt": last.PEM})
		expectExpiry(last)

		t.Log("A bundle is never emptied, and the alert goes on.")
		h.Pass(time.Hour)
		h.ExpectData(target, Map{"ca.crt": next.PEM + expired.PEM + last.PEM})
		expectExpiry(expired)
	})
}

func TestRootThatJavaCannotReadIsLeftOutOfTheTruststore(t *testing.T) {
	run(t, func(h *harness.Harness) {
		good, odd := certtest.NewCA().PEM, certtest.Odd("explicit-curve")
		h.Create(ConfigMap("src/roots", Map{"good": good, "odd": odd}, allow, "*"))
		both := Secret("team-a/both", nil, from, "configmap:src/roots#*", "keyferry.io/inject-ca-pkcs12", "store")
		onlyGood := Secret("team-a/good", nil, from, "configmap:src/roots#good", "keyferry.io/inject-ca-pkcs12", "store")
		h.Create(both, onlyGood)
		h.ExpectWarning(both, "InvalidCertificate", "left out of the truststore", "explicit parameters")
		Contains(t, h.Get(both).Data["ca.crt"], good, odd)
		Equal(t, "store", h.Get(both).Data["store"], h.Get(onlyGood).Data["store"])
	})
}
