package cabundle_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

const (
	inject    = "keyferry.io/inject-ca"
	from      = "keyferry.io/inject-ca-from"
	allow     = "keyferry.io/allow-inject"
	overlap   = "keyferry.io/ca-overlap"
	certUtils = "cert-utils-operator.redhat-cop.io/injectca-from-secret"

	validating  = "ValidatingWebhookConfiguration"
	twoWebhooks = `"webhooks":[{"name":"a","clientConfig":{"url":"https://a"}},{"name":"b","clientConfig":{"service":{"name":"b"}},"sideEffects":"None"}]`
)

var kinds = map[string]struct {
	json   string
	fields int
}{
	validating:                     {twoWebhooks, 2},
	"MutatingWebhookConfiguration": {twoWebhooks, 2},
	"CustomResourceDefinition":     {`"spec":{"conversion":{"strategy":"Webhook","webhook":{"clientConfig":{"url":"https://a"}}},"versions":[{"name":"v1"}]}`, 1},
	"APIService":                   {`"spec":{"group":"g","service":{"name":"a"}}`, 1},
}

func run(t *testing.T, test func(*harness.Harness)) {
	t.Helper()
	harness.Run(t, "cabundle", func(h *harness.Harness) {
		h.Config.ServiceCA = object.Ref{Kind: object.Secret, Namespace: "src", Name: "service-ca"}
		h.Namespaces("src")
		h.Start()
		test(h)
	})
}

func TestEachKindFollowsARotationWithOverlap(t *testing.T) {
	for kind, shape := range kinds {
		for _, annotations := range [][]string{{from, "src/ca"}, {inject, "True"}, {certUtils, "src/ca"}} {
			t.Run(fmt.Sprint(kind, annotations), func(t *testing.T) {
				run(t, func(h *harness.Harness) {
					inEach := func(bundle string) []string { return slices.Repeat([]string{bundle}, shape.fields) }
					setRoot := func(root *certtest.Certificate) {
						h.Must(Secret("src/ca", Map{"ca.crt": root.PEM}, allow, "/web").Put(t.Context(), h.Client))
						h.Must(Secret("src/service-ca", Map{"tls.crt": root.PEM}).Put(t.Context(), h.Client))
					}
					target := h.CreateWith(Named(kind, "web").Annotated(annotations...), shape.json)
					unannotated := h.CreateWith(Named(kind, "other"), shape.json)
					_, before := h.CABundles(target)

					first, second := certtest.SelfSigned(certtest.Spec{CA: true, Lifetime: time.Hour}), certtest.NewCA()
					setRoot(first)
					h.ExpectCABundles(target, inEach(first.PEM)...)
					setRoot(second)
					h.ExpectCABundles(target, inEach(second.PEM+first.PEM)...)
					h.Start()
					h.ExpectSilence()
					h.Pass(time.Hour)
					h.ExpectCABundles(target, inEach(second.PEM)...)

					_, after := h.CABundles(target)
					Equal(t, "the other fields", after, before)
					h.ExpectCABundles(unannotated)
				})
			})
		}
	}
}

func TestConsentForATargetInNoNamespace(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/ca", certtest.NewCA().TLSData(), allow, "web, web/web, /other")
		native, foreign := Named(validating, "web").Annotated(from, "src/ca"), Named(validating, "foreign").Annotated(certUtils, "src/ca")
		h.Create(source)
		h.CreateWith(native, twoWebhooks)
		h.CreateWith(foreign, twoWebhooks)
		h.ExpectWarning(native, "SourceUnavailable", allow+"=/web", "grant-inject=ca=/web")
		h.ExpectNoWarning(foreign)
		Contains(t, h.Status(), "note     "+foreign.String(), allow+"=/foreign")

		h.EditNamespace("src", func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-inject": "ca=/*"} })
		for _, target := range []Object{native, foreign} {
			h.ExpectCABundles(target, source.Data["ca.crt"], source.Data["ca.crt"])
		}
	})
}

func TestWhatIsLeftAlone(t *testing.T) {
	for says, test := range map[string]struct {
		kind, json  string
		annotations []string
	}{
		"InjectorConflict: the object is left alone, since cert-manager.io/inject-ca-from":  {validating, twoWebhooks, []string{"cert-manager.io/inject-ca-from", "a/b"}},
		"InjectorConflict: the object is left alone, since service.beta.openshift.io":       {validating, twoWebhooks, []string{"service.beta.openshift.io/inject-cabundle", "True"}},
		"UnsupportedTarget: the API server refuses a caBundle beside insecureSkipTLSVerify": {"APIService", `"spec":{"insecureSkipTLSVerify":true,"service":{"name":"a"}}`, nil},
		"UnsupportedTarget: the API server refuses a caBundle on an APIService without":     {"APIService", `"spec":{"group":"g"}`, nil},
		"UnsupportedTarget: the CRD has no conversion webhook":                              {"CustomResourceDefinition", `"spec":{"conversion":{"strategy":"None"}}`, nil},
		`keyferry.io/inject-ca-from is "ca"; write namespace/name`:                          {validating, twoWebhooks, []string{from, "ca"}},
		"did you mean keyferry.io/ca-overlap?":                                              {validating, twoWebhooks, []string{"keyfery.io/ca-overlap", "false"}},
		"keyferry.io/inject-ca-pkcs12 belongs on a Secret":                                  {validating, twoWebhooks, []string{"keyferry.io/inject-ca-pkcs12", "x.p12"}},
	} {
		run(t, func(h *harness.Harness) {
			h.Create(Secret("src/service-ca", Map{"tls.crt": certtest.NewCA().PEM}))
			target := h.CreateWith(Named(test.kind, "web").Annotated(inject, "true").Annotated(test.annotations...), test.json)
			h.ExpectEvent(target, "Warning", says)
			h.ExpectCABundles(target)
		})
	}
}

func TestEditsDuringARotation(t *testing.T) {
	run(t, func(h *harness.Harness) {
		oldRoot, newRoot := certtest.NewCA().PEM, certtest.NewCA().PEM
		ca, both := Secret("src/service-ca", Map{"tls.crt": oldRoot}), newRoot+oldRoot
		h.Create(ca)
		target := h.CreateWith(Named(validating, "web").Annotated(inject, "true"), twoWebhooks)
		h.Pass(time.Second)
		h.SetData(ca, Map{"tls.crt": newRoot})
		h.ExpectCABundles(target, both, both)

		t.Log("An apply that resets the list, with a placeholder and a new webhook, loses no root.")
		h.Patch(target, fmt.Sprintf(`{"webhooks":[{"name":"new","clientConfig":{}},{"name":"a","clientConfig":{"caBundle":%q}}]}`, base64.StdEncoding.EncodeToString([]byte("\n"))))
		h.ExpectCABundles(target, both, both)

		t.Log("A missing source and a removed annotation leave the bundle.")
		h.Delete(ca)
		h.ExpectWarning(target, "SourceUnavailable")
		h.Patch(target, `{"metadata":{"annotations":null}}`)
		h.ExpectCABundles(target, both, both)

		t.Log("Turning the overlap off drops the old root at once.")
		h.Create(ca.Holding(Map{"tls.crt": newRoot}))
		h.Patch(target, fmt.Sprintf(`{"metadata":{"annotations":{%q:"true",%q:"false"}}}`, inject, overlap))
		h.ExpectCABundles(target, newRoot, newRoot)
	})
}

func TestTargetThatIsCreatedDuringARotationGetsBothRoots(t *testing.T) {
	harness.Run(t, "cabundle,replication", func(h *harness.Harness) {
		h.Namespaces("src")
		old, present := certtest.NewCA().PEM, certtest.NewCA().PEM
		source := Secret("src/ca", Map{"ca.crt": old}, "keyferry.io/allow-inject", "/*")
		h.Create(source)
		h.Start()
		create := func(name string) Object {
			return h.CreateWith(Named("ValidatingWebhookConfiguration", name).Annotated("keyferry.io/inject-ca-from", source.Path()),
				`"webhooks":[{"name":"a.example.com","clientConfig":{"url":"https://a.example.com"}}]`)
		}
		h.ExpectCABundles(create("first"), old)
		h.SetData(source, Map{"ca.crt": present})
		h.Start()
		h.ExpectCABundles(create("second"), present+old)
	})
}
