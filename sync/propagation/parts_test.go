package propagation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	"github.com/keyferry/keyferry/sync/propagation"
)

const (
	templateKey = "keyferry.io/template"
	to          = "keyferry.io/replicate-to"
)

// runWithCopies is run with the queue replication too, and the namespace team-b.
func runWithCopies(t *testing.T, test func(*harness.Harness)) {
	t.Helper()
	harness.Run(t, "propagation,injection,replication", func(h *harness.Harness) {
		h.Config.ServiceCA = object.Ref{Kind: object.Secret, Namespace: "src", Name: "ca"}
		h.Config.DeletionDelay = time.Hour
		h.Namespaces("src", "team-a", "team-b")
		h.Start()
		test(h)
	})
}

func TestSeveralSourcesAreMerged(t *testing.T) {
	runWithCopies(t, func(h *harness.Harness) {
		first, second := Secret("src/first", Map{"a": "1", "same": "x"}, allow, "team-a"), ConfigMap("src/second", Map{"b": "2", "same": "x"})
		second.Binary = Map{"raw": "\xff"}
		target := Secret("team-a/t", Map{"own": "mine"}, from, "src/first,\r\n ConfigMap: src/second,", to, "team-b")
		h.Create(first, second, target)
		h.ExpectWarning(target, "SourceUnavailable", "ConfigMap src/second")
		h.ExpectData(target, target.Data)
		h.ExpectAbsent(target.In("team-b"))
		h.Annotate(second, allow, "team-a")
		all := Map{"own": "mine", "a": "1", "b": "2", "same": "x", "raw": "\xff"}
		h.ExpectData(target.In("team-b"), all)
		h.ExpectSilence()

		h.SetData(first, Map{"a": "3", "same": "other"})
		h.ExpectWarning(target, "KeyConflict", `Secret src/first and ConfigMap src/second have different values for the key "same"`)
		h.ExpectData(target, all)
		h.Annotate(target, pullKeys, "a=c, b")
		h.ExpectData(target, Map{"own": "mine", "c": "3", "b": "2"})
	})
}

func TestRegistriesAreMerged(t *testing.T) {
	const key = corev1.DockerConfigJsonKey
	for second, want := range (Map{
		`{"auths": {"b": {"auth": "2"}}, "credHelpers": {"c": "x"}}`: `{"auths":{"a":{"auth":"1","email":""},"b":{"auth":"2"}},"credHelpers":{"c":"x"}}`,
		`{"auths": {"a": {"email": "", "auth": "1"}}}`:               `{"auths":{"a":{"email":"","auth":"1"}}}`,
		`{}`:                              `{"auths":{"a":{"auth":"1","email":""}}}`,
		`{"auths": {"a": {"auth": "2"}}}`: "different entries for one registry",
		`{"auths": []}`:                   "no JSON object",
		`{"x": "` + strings.Repeat("x", propagation.MaxDockerConfig) + `"}`: "the limit",
	}) {
		run(t, func(h *harness.Harness) {
			target := RegistrySecret("team-a/t", from, "src/a src/b")
			h.Create(Secret("src/a", Map{key: `{"auths":{"a":{"auth":"1","email":""}}}`}, allow, "*"), Secret("src/b", Map{key: second}, allow, "*"), target)
			if strings.HasPrefix(want, "{") {
				h.ExpectData(target, Map{key: want})
				return
			}
			h.ExpectWarning(target, "KeyConflict", want)
			h.ExpectData(target, target.Data)
		})
	}
}

func TestTemplateFollowsItsSourcesInOneWrite(t *testing.T) {
	runWithCopies(t, func(h *harness.Harness) {
		db := Secret("src/db", Map{"password": "p@ss", "admin": "root"}, allow, "team-a", "keyferry.io/keys", "password")
		pool := ConfigMap("src/pool", Map{"host": "pool"}, allow, "team-a")
		target := Secret("team-a/t", Map{"name": "shop"}, from, "src/db", to, "team-b")
		h.Create(db, pool, target)
		h.ExpectData(target, Map{"name": "shop", "password": "p@ss"})
		h.Requests()

		t.Log("A source with a name gives no keys by itself.")
		const url = "url: pg://app:$(db.password|url)@$(pool.host)/$(self.name)\n"
		h.Annotate(target, from, "db = src/db, pool=configmap:src/pool", templateKey, url+"host: $(pool.host)")
		h.ExpectData(target.In("team-b"), Map{"name": "shop", "url": "pg://app:p%40ss@pool/shop", "host": "pool"})
		Equal(t, "writes", slices.DeleteFunc(h.Requests(), func(r string) bool { return !strings.HasPrefix(r, "update") }), []string{"update secrets team-a/t", "update secrets team-b/t"})

		t.Log("A key that leaves the template leaves the target.")
		h.SetData(pool, Map{"host": "other"})
		h.Annotate(target, templateKey, url)
		built := Map{"name": "shop", "url": "pg://app:p%40ss@other/shop"}
		h.ExpectData(target, built)

		t.Log("A key that the source's filter holds back reads like one that it lacks.")
		for _, key := range []string{"admin", "absent"} {
			h.Annotate(target, templateKey, url+"more: $(db."+key+")")
			h.ExpectWarning(target, "TemplateFailed", "$(db."+key+`) under the key "more" (line 2) names a key that is not there`)
			h.ExpectData(target.In("team-b"), built)
		}

		t.Log("Without the annotations the data stays.")
		h.Edit(target, func(o *Object) {
			delete(o.Annotations, templateKey)
			delete(o.Annotations, from)
		})
		h.ExpectData(target, built)
	})
}

func TestMistakesFreezeATargetAndItsCopies(t *testing.T) {
	for says, annotations := range map[string][]string{
		"knows only the names self, db":          {templateKey, "k: $(dv.k)"},
		"unknown filter":                         {templateKey, "k: $(db.k|upper)"},
		"made from each other":                   {templateKey, "k: $(self.l)\nl: $(self.k)"},
		"the keystore is made after":             {templateKey, "k: $(self.store.p12)", keystoreKey, "store.p12"},
		"previous has only the keys of":          {templateKey, "k: $(previous.p)"},
		"a duration of at least 1m":              {generate, "p", rotateEvery, "59s"},
		"such as 720h for 30 days":               {generate, "p", rotateEvery, "30d"},
		`the name "db" twice`:                    {from, "db=src/s, db=src/t"},
		`the name "self"`:                        {from, "self=src/s"},
		`the generator and the template both`:    {generate, "k"},
		`the CA injection and the template both`: {"keyferry.io/inject-ca", "true", "keyferry.io/inject-ca-key", "k"},
		`the template and the keystore both`:     {keystoreKey, "k"},
		"N from 8 to 1024":                       {generate, "p=hex:7"},
		"takes the keys to fill":                 {generate, "true"},
		"a data key of its own":                  {keystoreKey, "tls.key"},
		"only for a truststore":                  {keystoreKey, "store.p12", profileKey, "passwordless"},
		"write legacy, modern or passwordless":   {profileKey, "jks"},
	} {
		t.Run(says, func(t *testing.T) {
			runWithCopies(t, func(h *harness.Harness) {
				source, target := Secret("src/s", one, allow, "*"), Secret("team-a/t", nil, from, "db=src/s", templateKey, "k: $(db.k)", to, "team-b")
				h.Create(source, target)
				replica := h.ExpectData(target.In("team-b"), one)
				h.Annotate(target, annotations...)
				h.SetData(source, two)
				h.ExpectWarning(target, "InvalidAnnotation", says)
				h.ExpectData(target, one)
				h.ExpectUnchanged(replica)
			})
		})
	}
}

func TestSecretsDataNeverReachesAConfigMap(t *testing.T) {
	run(t, func(h *harness.Harness) {
		h.Create(Secret("src/s", one, allow, "*"))
		for i, annotations := range [][]string{
			{from, "secret:src/s"}, {from, "s=Secret:src/s", templateKey, "k: $(s.k)"}, {from, "s=src/s", templateKey, "k: $(s.k)"}, {generate, "k"}, {keystoreKey, "k"},
		} {
			target := ConfigMap(fmt.Sprint("team-a/t", i), nil, annotations...)
			h.Create(target)
			h.ExpectEvent(target, "Warning")
			h.ExpectData(target, nil)
		}

		t.Log("Nor does a consent to inject feed a template.")
		target := Secret("team-a/t", nil, from, "s=src/certificates", templateKey, "k: $(s.k)")
		h.Create(Secret("src/certificates", one, "keyferry.io/allow-inject", "*"), target)
		h.ExpectWarning(target, "SourceUnavailable")
	})
}

func TestTemplateInAConfigMap(t *testing.T) {
	run(t, func(h *harness.Harness) {
		target := ConfigMap("team-a/t", Map{"encoded": "/w==", "user": "app"}, templateKey, "url: x://$(self.user)@host\nraw: $(self.encoded|base64-decode)")
		h.Create(target)
		Equal(t, "binaryData", h.ExpectData(target, Map{"encoded": "/w==", "user": "app", "url": "x://app@host"}).Binary, Map{"raw": "\xff"})
		Contains(t, h.Status(), `UnescapedValue: $(self.user) under the key "url" (line 1)`)
		h.ExpectSilence()
	})
}

// Such a value would grow with every turn.
func TestCycleThroughATemplateIsFound(t *testing.T) {
	for name, annotations := range map[string][]string{
		"by a name": {from, "b=src/b", templateKey, "out: x$(b.in)"},
		"by self":   {from, "src/b", pullKeys, "in", templateKey, "out: x$(self.in)"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				a, b := Secret("src/a", nil, allow, "*").Annotated(annotations...), Secret("src/b", Map{"in": "first"}, allow, "*")
				h.Create(a, b)
				filled := h.ExpectNew(a, "out")
				h.Annotate(b, from, "src/a", pullKeys, "out=in")
				h.ExpectWarning(b, "DependencyCycle")
				h.ExpectUnchanged(filled)
			})
		})
	}
}

func TestTemplateIsRefusedPastItsLimitOrWithABadPair(t *testing.T) {
	run(t, func(h *harness.Harness) {
		good := certtest.NewCA()
		source := Secret("src/s", Map{"certificate": good.PEM, "key": good.KeyPEM}, allow, "*")
		target := Secret("team-a/t", nil, from, "s=src/s", templateKey, "tls.crt: $(s.certificate)\ntls.key: $(s.key)")
		h.Create(source, target)
		filled := h.ExpectNew(target, "tls.key")
		h.SetData(source, Map{"certificate": good.PEM, "key": certtest.NewCA().KeyPEM})
		h.ExpectWarning(target, "InvalidCertificate", "mismatched")
		h.SetData(source, Map{"certificate": strings.Repeat("x", 600<<10), "key": ""})
		h.ExpectWarning(target, "LimitExceeded", "$(s.certificate)", "512 KiB")
		h.ExpectUnchanged(filled)
	})
}
