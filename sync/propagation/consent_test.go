package propagation_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

const (
	injectFrom  = "keyferry.io/inject-ca-from"
	allowInject = "keyferry.io/allow-inject"
	grantPull   = "keyferry.io/grant-pull"
	grantInject = "keyferry.io/grant-inject"
	pullKeys    = "keyferry.io/pull-keys"
)

func grant(h *harness.Harness, annotations Map) {
	h.EditNamespace("src", func(n *corev1.Namespace) { n.Annotations = annotations })
}

func TestConsentToInjectLetsOnlyCertificatesLeave(t *testing.T) {
	for name, test := range map[string]struct {
		onSource, onNamespace Map
		allowsPull            bool
	}{
		"allow-inject": {onSource: Map{allowInject: "/webhook,\n team-a / trust\n/other"}},
		"grant-inject": {onNamespace: Map{grantInject: "ca=/webhook, ca = team-a/trust"}},
		"allow-pull":   {onSource: Map{allow: "team-a/trust"}, allowsPull: true},
		"grant-pull":   {onNamespace: Map{grantPull: "ca=team-a/trust"}, allowsPull: true},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				source := Secret("src/ca", certtest.NewCA().TLSData())
				bundle, thief := ConfigMap("team-a/trust", nil, injectFrom, "src/ca"), Secret("team-a/trust", nil, from, "src/ca")
				h.Create(source, bundle, thief)
				h.ExpectWarning(bundle, "SourceUnavailable", allowInject+"=team-a/trust", grantInject+"=ca=team-a/trust")

				h.Edit(source, func(o *Object) { o.Annotations = test.onSource })
				grant(h, test.onNamespace)
				h.ExpectData(bundle, Map{"ca.crt": source.Data["ca.crt"]})
				Equal(t, "whether the key was pulled", h.Get(thief).Data["tls.key"] != "", test.allowsPull)
				Equal(t, "whether status has a note", strings.Contains(h.Status(), "WideConsent"), test.allowsPull)

				h.Annotate(bundle, injectFrom, "src/ca#tls.key")
				h.ExpectWarning(bundle, "InvalidCertificate")
			})
		})
	}
}

func TestConsentToPullNothingButTheCAHasNoNote(t *testing.T) {
	run(t, func(h *harness.Harness) {
		h.Create(Secret("src/ca", certtest.NewCA().TLSData(), allow, "*", "keyferry.io/keys", "ca.crt"), ConfigMap("team-a/trust", nil, injectFrom, "src/ca"))
		h.Pass(time.Second)
		Equal(t, "status", h.Status(), "Total: 1 in-sync\n")
	})
}

func TestWhatAGrantCovers(t *testing.T) {
	for list, want := range map[string]string{
		"db=team-a":                         "Secret",
		"db = team-a / t":                   "Secret",
		"x=y,\r\n ConfigMap: db=team-*":     "ConfigMap",
		"secret:d?=*/t, configmap:*=*":      "Secret ConfigMap",
		"db=team-b, d=team-a, db=team-a/u":  "",
		"*=*, db=!team-a":                   "",
		"*=team-a, !d*=*/t, configmap:db=*": "ConfigMap",
	} {
		t.Run(list, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				targets := []Object{Secret("team-a/t", nil, from, "src/db"), ConfigMap("team-a/t", nil, from, "src/db")}
				h.Create(append(targets, Secret("src/db", one), ConfigMap("src/db", one))...)
				grant(h, Map{grantPull: list})
				h.Pass(time.Second)
				var filled []string
				for _, target := range targets {
					if len(h.Get(target).Data) > 0 {
						filled = append(filled, target.Kind)
					}
				}
				Equal(t, "kinds that were filled", strings.Join(filled, " "), want)
			})
		})
	}
}

func TestWhatAGrantNeverCovers(t *testing.T) {
	for name, source := range map[string]Object{
		"a copy":                        Secret("src/s", one, "state.keyferry.io/source", "x/s", "state.keyferry.io/place", "src/s"),
		"a predecessor's copy":          Secret("src/s", one, reflector+"reflects", "x/s", reflector+"auto-reflects", "True"),
		"a service account token":       Secret("src/s", one).Typed(corev1.SecretTypeServiceAccountToken),
		"a bootstrap token":             Secret("src/s", one).Typed(corev1.SecretTypeBootstrapToken),
		"a Helm release":                Secret("src/s", one).Typed("helm.sh/release.v1"),
		"a Helm release in a ConfigMap": ConfigMap("src/sh.helm.release.v1.shop.v1", one),
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				grant(h, Map{grantPull: "*=*, configmap:*=*"})
				target := Named(source.Kind, "team-a/t").Annotated(from, source.Path())
				h.Create(source, target)
				h.ExpectWarning(target, "SourceUnavailable")
				h.ExpectRequests("event")
			})
		})
	}
	t.Run("a pull in another dialect", func(t *testing.T) {
		run(t, func(h *harness.Harness) {
			grant(h, Map{grantPull: "*=*"})
			target := Secret("team-a/t", nil, reflector+"reflects", "src/s")
			h.Create(Secret("src/s", one), target)
			h.ExpectWarning(target, "SourceUnavailable")
		})
	})
}

func TestGrantedSourceIsReadOnDemandAndFollowed(t *testing.T) {
	run(t, func(h *harness.Harness) {
		grant(h, Map{grantPull: "*=team-a"})
		source, target := Secret("src/db", one), Secret("team-a/t", nil, from, "src/db")
		h.Create(source, Secret("src/unasked", one), target)
		h.ExpectRequests("event", "event", "get secrets src/db", "update secrets team-a/t")

		h.Delete(source)
		h.Create(source.Holding(Map{"k": "two", "admin": "x"}).Annotated("keyferry.io/keys", "!admin"))
		h.ExpectData(target, two)

		grant(h, nil)
		h.ExpectWarning(target, "SourceUnavailable")
		h.SetData(source, one)
		h.ExpectData(target, two)
	})
}

func TestInvalidGrantAllowsNothing(t *testing.T) {
	for says, annotations := range map[string]Map{
		"is empty":                    {grantPull: ""},
		"write each item as name=":    {grantPull: "db=team-a, team-b"},
		`did you mean "team-*"?`:      {grantPull: "db=team-a, db=team-.*"},
		"only excludes":               {grantPull: "db=!team-b"},
		`names the kind "route"`:      {grantPull: "db=team-a, route:x=y"},
		"can match no namespace":      {grantPull: "db=team-a, db=/webhook"},
		"the limit is 100":            {grantPull: "db=team-a," + strings.Repeat("a*=b,", 101)},
		"did you mean " + grantInject: {grantPull: "db=team-a", "keyferry.io/grant-injcet": "x=y"},
		"did you mean " + grantPull:   {"keyfery.io/grant-pull": "db=team-a"},
		"use " + grantPull:            {grantPull: "db=team-a", allow: "team-a"},
	} {
		t.Run(says, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				target := Secret("team-a/t", nil, from, "src/db")
				grant(h, annotations)
				h.Create(Secret("src/db", one), target)
				h.ExpectWarning(Named("Namespace", "src"), "InvalidAnnotation", says)
				h.ExpectData(target, nil)
			})
		})
	}
}

func TestInvalidConsentDoesNotFallBackToAnotherDialect(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", one, allow, "team-a", reflector+"reflection-allowed", "true")
		target := Secret("team-a/t", Map{"own": "mine"}, from, "src/s", reflector+"reflects", "src/s")
		h.Create(source, target)
		before := h.ExpectData(target, Map{"own": "mine", "k": "one"})
		h.Annotate(source, allow, "")
		h.ExpectWarning(source, "InvalidAnnotation")
		h.ExpectUnchanged(before)
	})
}

func TestSlipInPullKeys(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", Map{"username": "u", "password": "p", "admin": "a"}, allow, "team-a", "keyferry.io/keys", "!admin")
		target := Secret("team-a/t", nil, from, "src/s", pullKeys, "username, password, admn")
		h.Create(source, target)
		before := h.ExpectData(target, Map{"username": "u", "password": "p"})
		t.Log("A key that the source holds back is not given away by a suggestion.")
		Contains(t, h.Status(), "KeyMissing: keyferry.io/pull-keys names keys that the source lacks: admn")

		h.Annotate(target, pullKeys, "username, pasword=PASSWORD")
		h.ExpectWarning(target, "InvalidAnnotation", `did you mean "password"?`)
		h.ExpectData(target, before.Data)
	})
}

func TestPullWaitsForAnInvalidInjection(t *testing.T) {
	run(t, func(h *harness.Harness) {
		ca := certtest.NewCA().PEM
		target := ConfigMap("team-a/t", nil, "keyferry.io/inject-ca", "true", from, "src/s")
		h.Create(Secret("src/ca", Map{"tls.crt": ca}), ConfigMap("src/s", Map{"ca.crt": "theirs"}, allow, "team-a"), target)
		h.ExpectData(target, Map{"ca.crt": ca})
		h.Annotate(target, "keyferry.io/inject-ca", "")
		h.ExpectWarning(target, "InvalidAnnotation")
		h.ExpectData(target, Map{"ca.crt": ca})
	})
}

func TestOverwritingAnOwnKeyIsAWarningEvent(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", Map{"differs": "theirs", "placeholder": "x", "equal": "same"}, allow, "team-a")
		target := Secret("team-a/t", Map{"differs": "mine", "placeholder": "", "equal": "same"}, from, "src/s")
		h.Create(source, target)
		h.ExpectData(target, source.Data)
		line := h.ExpectEvent(target, "Warning KeyConflict", "exclude its key: differs")
		Lacks(t, line, "mine", "theirs", "placeholder", "equal")

		h.SetData(source, Map{"differs": "rotated"})
		h.ExpectData(target, Map{"differs": "rotated"})
		Equal(t, "number of Warnings", strings.Count(fmt.Sprint(h.Events(target)), "Warning"), 1)
	})
}

func TestOpaqueTargetOfATypedSourceGetsANote(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", Map{".dockerconfigjson": "{}"}, allow, "team-a").Typed(corev1.SecretTypeDockerConfigJson)
		h.Create(source, Secret("team-a/t", nil, from, "src/s"), Secret("team-a/file", nil, from, "src/s", pullKeys, ".dockerconfigjson=config.json"))
		h.Pass(time.Second)
		Contains(t, h.Status(), "note     Secret team-a/t\n", "a Secret of type kubernetes.io/dockerconfigjson cannot use it", "1 note, 2 in-sync")
	})
}
