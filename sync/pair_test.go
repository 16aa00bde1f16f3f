package sync_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

// withPair starts keyferry with a source that has a copy and a pull target.
func withPair(h *harness.Harness, data Map) (source Object, targets []Object) {
	h.T.Helper()
	source = Secret("system/tls", data, "keyferry.io/replicate-to", "a", "keyferry.io/allow-pull", "a")
	pulling := Secret("a/pulling", nil, "keyferry.io/pull-from", source.Path())
	h.Create(source, pulling)
	h.Start()
	return source, []Object{source.In("a"), pulling}
}

func expectAll(h *harness.Harness, targets []Object, want Map) {
	h.T.Helper()
	for _, target := range targets {
		h.ExpectData(target, want)
	}
}

func pairOf(certificate *certtest.Certificate) Map {
	return Map{"tls.crt": certificate.PEM, "tls.key": certificate.KeyPEM}
}

func newPair(lifetime time.Duration) Map {
	return pairOf(certtest.SelfSigned(certtest.Spec{Lifetime: lifetime}))
}

func TestGoodCertificateIsNotReplacedByABadOne(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(Map)
		says  string
	}{
		"another key":                   {func(m Map) { m["tls.key"] = newPair(0)["tls.key"] }, "mismatched"},
		"a cut certificate":             {func(m Map) { m["tls.crt"] = m["tls.crt"][:200] }, "unreadable"},
		"a damaged key":                 {func(m Map) { m["tls.key"] = "changeme" }, "unreadable"},
		"no key":                        {func(m Map) { delete(m, "tls.key") }, "unreadable"},
		"a future pair":                 {func(m Map) { maps.Copy(m, pairOf(certtest.SelfSigned(certtest.Spec{Start: time.Hour}))) }, "not valid yet"},
		"no line break before the root": {func(m Map) { m["tls.crt"] = strings.TrimSpace(m["tls.crt"]) + certtest.NewCA().PEM }, "unreadable for servers (in tls.crt, begin each"},
		"an indented key":               {func(m Map) { m["tls.key"] = "  " + strings.ReplaceAll(m["tls.key"], "\n", "\n  ") }, "unreadable for servers"},
		"cert-manager's stand-in": {func(m Map) {
			maps.Copy(m, pairOf(certtest.SelfSigned(certtest.Spec{CA: true, Subject: "cert-manager.local"}).Issue(certtest.Spec{})))
		}, "the temporary one"},
		"an old pair": {func(m Map) { maps.Copy(m, newPair(-time.Hour)) }, "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, movingQueues, func(h *harness.Harness) {
				good, bad := newPair(0), newPair(0)
				test.spoil(bad)
				source, targets := withPair(h, good)
				h.SetData(source, bad)
				expectAll(h, targets, good)
				h.ExpectWarning(source, "InvalidCertificate", "the new pair is "+test.says, "keyferry.io/validate=false")

				t.Log("A target that has nothing better gets it.")
				h.Delete(targets[0])
				h.ExpectData(targets[0], bad)

				renewed := newPair(0)
				renewed["tls.crt"] = strings.ReplaceAll(renewed["tls.crt"], "\n", "\r\n")
				h.SetData(source, renewed)
				expectAll(h, targets, renewed)
				Lacks(t, h.Metrics(), "InvalidCertificate")

				h.Edit(source, func(o *Object) { *o = o.Annotated("keyferry.io/validate", " False ").Holding(bad) })
				expectAll(h, targets, bad)
			})
		})
	}
}

func TestRenewalThatServersLoadArrives(t *testing.T) {
	run(t, movingQueues, func(h *harness.Harness) {
		source, targets := withPair(h, newPair(0))
		for _, extra := range []string{"-----BEGIN DH PARAMETERS-----\nMAYCARcCAQI=\n-----END DH PARAMETERS-----\n", certtest.Odd("negative-serial"), "subject=CN = root\n"} {
			renewed := newPair(0)
			renewed["tls.crt"] += extra
			h.SetData(source, renewed)
			expectAll(h, targets, renewed)
		}
		h.ExpectNoWarning(source)

		t.Log("One that is not valid yet arrives when it is.")
		early := pairOf(certtest.SelfSigned(certtest.Spec{Start: time.Hour}))
		h.SetData(source, early)
		h.Pass(time.Hour + time.Second)
		expectAll(h, targets, early)
	})
}

// A Route that reads the copy gets it as clean PEM, so it is in use.
func TestPairThatNeedsRepairIsRenewedAndNotSpoilt(t *testing.T) {
	run(t, movingQueues, func(h *harness.Harness) {
		first, second := newPair(0), newPair(0)
		first["tls.crt"], second["tls.crt"] = " "+first["tls.crt"], " "+second["tls.crt"]
		source, targets := withPair(h, first)
		h.SetData(source, second)
		expectAll(h, targets, second)
		h.SetData(source, Map{"tls.crt": first["tls.crt"], "tls.key": second["tls.key"]})
		h.ExpectWarning(source, "InvalidCertificate", "mismatched")
		expectAll(h, targets, second)
	})
}

func TestKeptCertificateGoesWhenItExpires(t *testing.T) {
	run(t, movingQueues, func(h *harness.Harness) {
		good, placeholder := newPair(time.Hour), Map{"tls.crt": "soon", "tls.key": "soon"}
		source, targets := withPair(h, good)
		h.SetData(source, placeholder)
		h.Pass(time.Hour - time.Minute)
		expectAll(h, targets, good)
		h.Pass(2 * time.Minute)
		expectAll(h, targets, placeholder)
	})
}

func TestCheckOfPairsKeepsNoPrivateKeyShared(t *testing.T) {
	run(t, movingQueues, func(h *harness.Harness) {
		good := newPair(0)
		source, targets := withPair(h, good)
		h.Annotate(source, "keyferry.io/keys", "tls.crt")
		expectAll(h, targets, Map{"tls.crt": good["tls.crt"]})
		h.ExpectNoWarning(source)
	})
}

func TestBadCertificateReachesNoWave(t *testing.T) {
	run(t, movingQueues, func(h *harness.Harness) {
		h.Namespaces("b")
		good := newPair(0)
		source := Secret("system/tls", good, "keyferry.io/replicate-to", "a, b", "keyferry.io/rollout-order", "a")
		h.Create(source)
		h.Start()
		h.SetData(source, Map{"tls.crt": newPair(0)["tls.crt"], "tls.key": good["tls.key"]})
		h.Pass(time.Minute)
		expectAll(h, []Object{source.In("a"), source.In("b")}, good)
		h.ExpectWarning(source, "InvalidCertificate", "a/tls")
		h.ExpectWarning(source, "RolloutHeld", "the value does not suit Secret a/tls")
	})
}
