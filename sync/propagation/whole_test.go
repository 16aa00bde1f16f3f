package propagation_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

func TestPullLeavesAKeyOfTheOwners(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source, target := Secret("src/s", one, allow, "*"), Secret("team-a/t", Map{"k": "placeholder", "token": "mine", "same": "x"}, from, "src/s")
		h.Create(source, target)
		h.ExpectEvent(target, "Warning KeyConflict", "were overwritten")
		h.SetData(source, Map{"k": "two", "token": "theirs", "same": "x"})
		h.ExpectWarning(target, "KeyConflict", "under these keys: token;")
		kept := Map{"k": "two", "token": "mine", "same": "x"}
		h.ExpectData(target, kept)
		h.SetData(source, two)
		h.ExpectData(target, kept)

		t.Log("The way out that the Warning names works.")
		h.SetData(source, Map{"k": "two", "token": "theirs"})
		h.SetData(target, two)
		h.ExpectData(target, Map{"k": "two", "token": "theirs"})
	})
}

func TestNoAnnotationTakesOverAKeyOfTheOwners(t *testing.T) {
	root := certtest.NewCA()
	for name, test := range map[string]struct{ first, then []string }{
		"template":     {[]string{templateKey, "a: x"}, []string{templateKey, "a: x\nown: y"}},
		"keystore":     {[]string{templateKey, "a: x"}, []string{keystoreKey, "own"}},
		"CA injection": {[]string{"keyferry.io/inject-ca", "true"}, []string{"keyferry.io/inject-ca-key", "own"}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				target := Secret("team-a/t", Map{"own": "mine", "tls.crt": root.PEM, "tls.key": root.KeyPEM}, test.first...)
				h.Create(Secret("src/ca", Map{"tls.crt": root.PEM}), target)
				h.Pass(time.Second)
				filled := h.Get(target)
				h.Annotate(target, test.then...)
				h.ExpectWarning(target, "KeyConflict", "the "+name+` would overwrite the object's own value under the key "own"`)
				h.ExpectData(target, filled.Data)
				h.Edit(target, func(o *Object) { delete(o.Data, "own") })
				h.ExpectNew(target, "own")
			})
		})
	}
}

func TestMarkGoesWithItsAnnotation(t *testing.T) {
	run(t, func(h *harness.Harness) {
		target := Secret("team-a/t", nil, from, "src/s", templateKey, "url: x")
		h.Create(Secret("src/s", one, allow, "*"), target)
		h.ExpectData(target, Map{"k": "one", "url": "x"})

		t.Log("A slip in the annotation's name is not its removal.")
		h.Edit(target, func(o *Object) { o.Annotations["keyferry.io/templat"] = "url: x"; delete(o.Annotations, templateKey) })
		h.ExpectUnchanged(h.Get(target))

		h.Delete(Named("Secret", "src/s"))
		h.Unannotate(target, "keyferry.io/templat")
		h.Pass(time.Second)
		h.Unannotate(target, from)
		Equal(t, "marks", h.ExpectData(target, Map{"k": "one", "url": "x"}).Annotations, nil)
		h.SetData(target, Map{"k": "mine", "url": "mine"})
		h.Annotate(target, templateKey, "other: y")
		h.ExpectData(target, Map{"k": "mine", "url": "mine", "other": "y"})
	})
}

func TestCopyGetsOnlyWholeVersionsOfItsSource(t *testing.T) {
	root := certtest.NewCA()
	for name, test := range map[string]struct {
		source Object
		edit   func(*Object)
	}{
		"a template":   {Secret("src/s", one, templateKey, "url: x://$(self.k)"), func(o *Object) { o.Data["k"] = "two" }},
		"a keystore":   {Secret("src/s", root.TLSData(), keystoreKey, "store.p12"), func(o *Object) { maps.Copy(o.Data, root.TLSData()) }},
		"a generation": {Secret("src/s", one, generate, "p"), func(o *Object) { o.Data["k"], o.Annotations[generation] = "two", "2" }},
		"a pull":       {Secret("src/s", Map{"own": "1"}, from, "src/upstream"), func(o *Object) { o.Data, o.Annotations = Map{"own": "2"}, Map{from: "src/upstream", to: "team-a"} }},
	} {
		t.Run(name, func(t *testing.T) {
			runWithCopies(t, func(h *harness.Harness) {
				source := test.source.Annotated(to, "team-a")
				h.Create(Secret("src/upstream", one, allow, "src"), source)
				h.Pass(time.Second)
				before := h.Get(source.In("team-a"))
				pause := h.PauseBeforeWrite("propagation", source)
				h.Edit(source, test.edit)
				pause.ExpectReached()
				h.ExpectUnchanged(before)
				pause.Resume()
				h.ExpectData(before, h.Get(source).Data)
			})
		})
	}
}

func TestTemplatesMayReadEachOthersPlainKeys(t *testing.T) {
	run(t, func(h *harness.Harness) {
		a := Secret("src/a", Map{"plain": "a"}, allow, "*", from, "b=b", templateKey, "out: $(b.plain)")
		b := Secret("src/b", Map{"plain": "b"}, allow, "*", from, "a=a", templateKey, "out: $(a.plain)")
		h.Create(a, b)
		h.ExpectData(a, Map{"plain": "a", "out": "b"})
		h.ExpectData(b, Map{"plain": "b", "out": "a"})
		h.ExpectNoWarning(a)

		t.Log("Each is written whole, so they cannot both wait for a key that is written with the template.")
		c := Secret("src/c", nil, allow, "*", generate, "p", from, "d=d", templateKey, "out: $(d.p)")
		h.Create(c, Secret("src/d", nil, allow, "*", generate, "p", from, "c=c", templateKey, "out: $(c.p)"))
		h.ExpectWarning(c, "DependencyCycle", "each wait for a key")
	})
}

func TestPairIsJudgedInTheFinishedTarget(t *testing.T) {
	run(t, func(h *harness.Harness) {
		root := certtest.NewCA()
		source := Secret("src/s", root.TLSData(), allow, "*")
		target := Secret("team-a/t", nil, from, "src/s, s=src/s", pullKeys, "tls.key", templateKey, "tls.crt: $(s.tls.crt)$(s.ca.crt)")
		h.Create(source, target)
		first := h.ExpectNew(target, "tls.crt")
		h.SetData(source, root.TLSData())
		renewed := h.ExpectNew(first, "tls.key")
		h.ExpectNoWarning(source)

		h.Edit(source, func(o *Object) { o.Data["tls.crt"] = strings.TrimSpace(o.Data["tls.crt"]) })
		h.ExpectWarning(target, "InvalidCertificate", "a line of its own")
		h.ExpectUnchanged(renewed)
	})
}

func TestAdviceForATemplatesResult(t *testing.T) {
	run(t, func(h *harness.Harness) {
		registry := RegistrySecret("team-a/registry", templateKey, `.dockerconfigjson: '{"auths": {"r": {"password": "$(self.p)"}}}'`)
		registry.Data["p"] = `a"b`
		h.Create(registry, Secret("team-a/config", Map{"ca": "a\nb\n"}, templateKey, "config.yaml: |\n  ca: |\n    $(self.ca)"))
		h.ExpectWarning(registry, "TypeMismatch", "the filter json")
		Contains(t, h.Status(), `$(self.ca) under the key "config.yaml" (line 1) has several lines`, "|indent:N")
	})
}

func TestOverlapReachesANewTargetThroughTheHistory(t *testing.T) {
	run(t, func(h *harness.Harness) {
		old, present, planted := certtest.NewCA().PEM, certtest.NewCA().PEM, certtest.NewCA().PEM
		source := Secret("src/s", Map{"ca.crt": old, "tls.key": "private"}, "keyferry.io/allow-inject", "*")
		target := func(name string) Object {
			o := ConfigMap("team-a/"+name, nil, "keyferry.io/inject-ca-from", "src/s", "keyferry.io/ca-overlap", "true")
			h.Create(o)
			return o
		}
		first := target("first")
		h.Create(source)
		h.ExpectData(first, Map{"ca.crt": old})
		Lacks(t, fmt.Sprint(h.Get(history).Data), "private")
		h.Stop()
		h.SetData(source, Map{"ca.crt": present})
		h.SetData(first, Map{"ca.crt": old + planted})
		h.Start()
		h.Start()
		h.ExpectData(target("second"), Map{"ca.crt": present + old})

		t.Log("A root that someone takes out of a target does not come back in a new one.")
		h.SetData(first, Map{"ca.crt": present})
		h.Pass(time.Second)
		h.ExpectData(target("third"), Map{"ca.crt": present})

		for _, name := range []string{"first", "second", "third"} {
			h.Delete(Named("ConfigMap", "team-a/"+name))
		}
		h.ExpectAbsent(history)
	})
}
