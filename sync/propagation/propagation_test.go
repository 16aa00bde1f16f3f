package propagation_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

const (
	from      = "keyferry.io/pull-from"
	allow     = "keyferry.io/allow-pull"
	mittwald  = "replicator.v1.mittwald.de/"
	reflector = "reflector.v1.k8s.emberstack.com/"
)

var (
	one, two       = Map{"k": "one"}, Map{"k": "two"}
	crossplaneFrom = []string{"from.propagate.crossplane.io/namespace", "src", "from.propagate.crossplane.io/name", " s "}
	crossplaneTo   = []string{"to.propagate.crossplane.io/9ba8aa57", "team-a/t"}
)

func run(t *testing.T, test func(*harness.Harness)) {
	t.Helper()
	harness.Run(t, "propagation,injection", func(h *harness.Harness) {
		h.Config.ServiceCA = object.Ref{Kind: object.Secret, Namespace: "src", Name: "ca"}
		h.Namespaces("src")
		h.Create(Named("Namespace", "team-a").Labelled("tier", "web"))
		h.Start()
		test(h)
	})
}

func TestAnyOrderOfTargetSourceAndConsent(t *testing.T) {
	source, target := Secret("src/s", one), Secret("team-a/t", nil, from, "src/s")
	for _, order := range []string{"sct", "stc", "tsc"} {
		run(t, func(h *harness.Harness) {
			for _, step := range order {
				h.Pass(time.Second)
				switch step {
				case 's':
					h.Create(source)
				case 't':
					h.Create(target)
				case 'c':
					h.Annotate(source, allow, "team-a")
				}
			}
			h.ExpectData(target, one)
			h.ExpectEvent(target, "Normal PropagatedDataFrom", "src/s")
			Equal(t, "the source's Events", h.Events(source), []string{"Normal PropagatedDataTo: Filled Secret team-a/t"})
			h.ExpectSilence()
			h.Start()
			h.ExpectRequests()
		})
	}
}

func TestConsentAndMergingByDialect(t *testing.T) {
	merged, replaced, denied := Map{"k": "one", "own": "mine"}, one, Map{"own": "mine"}
	mittwaldFrom, reflects := []string{mittwald + "replicate-from", "src/s"}, []string{reflector + "reflects", "src/s"}
	for name, test := range map[string]struct {
		target, source []string
		want           Map
	}{
		"native by namespace glob":    {[]string{from, " src / s\n"}, []string{allow, "other,\n team-*"}, merged},
		"native by name":              {[]string{from, "src/s"}, []string{allow, "team-a/t*"}, merged},
		"native for another name":     {[]string{from, "src/s"}, []string{allow, "team-a/other"}, denied},
		"native with an exclusion":    {[]string{from, "src/s"}, []string{allow, "*, !team-a/t"}, denied},
		"native with a bad consent":   {[]string{from, "src/s"}, []string{allow, "team-a, Team-B"}, denied},
		"consent in another dialect":  {[]string{from, "src/s"}, crossplaneTo, denied},
		"crossplane":                  {crossplaneFrom, crossplaneTo, replaced},
		"crossplane for another":      {crossplaneFrom, []string{"to.propagate.crossplane.io/x", "team-a/other", allow, "*"}, denied},
		"mittwald":                    {mittwaldFrom, []string{mittwald + "replication-allowed", "T", mittwald + "replication-allowed-namespaces", "x, team-.*,"}, merged},
		"mittwald with an empty list": {mittwaldFrom, []string{mittwald + "replication-allowed", "true", mittwald + "replication-allowed-namespaces", ""}, denied},
		"mittwald without consent":    {mittwaldFrom, nil, denied},
		"reflector with no list":      {reflects, []string{reflector + "reflection-allowed", "true"}, replaced},
		"reflector by selector":       {reflects, []string{reflector + "reflection-allowed", "true", reflector + "reflection-allowed-namespaces-selector", "tier=web"}, replaced},
		"reflector with a bad list":   {reflects, []string{reflector + "reflection-allowed", "true", reflector + "reflection-allowed-namespaces", "*"}, denied},
		"two dialects, one consents":  {append([]string{from, "src/s"}, reflects...), []string{reflector + "reflection-allowed", "true"}, replaced},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				target := ConfigMap("team-a/t", denied, test.target...)
				h.Create(ConfigMap("src/s", one, test.source...), target)
				h.ExpectData(target, test.want)
				if test.want["k"] == "" {
					h.ExpectWarning(target, "SourceUnavailable", "until that source has")
				}
			})
		})
	}
}

func TestKeysThatLeftTheSourceGoAndOwnKeysStay(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", Map{"a": "1", "b": "2", "private": "p"}, allow, "*", "keyferry.io/keys", "!private")
		target := Secret("team-a/t", Map{"own": "mine"}, from, "src/s", "keyferry.io/pull-keys", "*, a=A", corev1.LastAppliedConfigAnnotation, "{}")
		h.Create(source, target)
		h.ExpectData(target, Map{"A": "1", "b": "2", "own": "mine"})
		h.SetData(source, Map{"a": "3"})
		Equal(t, "last-applied", h.ExpectData(target, Map{"A": "3", "own": "mine"}).Annotations[corev1.LastAppliedConfigAnnotation], "{}")
		h.SetData(target, Map{"A": "", "own": "mine"})
		h.ExpectData(target, Map{"A": "3", "own": "mine"})
	})
}

func TestMittwaldsBookkeepingSaysWhichKeysWerePulled(t *testing.T) {
	for _, pull := range []string{mittwald + "replicate-from", from} {
		run(t, func(h *harness.Harness) {
			target := Secret("team-a/t", Map{"left": "x", "own": "mine"}, pull, "src/s", mittwald+"replicated-keys", "left")
			h.Create(target, Secret("src/s", one, allow, "*", mittwald+"replication-allowed", "true", mittwald+"replication-allowed-namespaces", "*"))
			h.ExpectData(target, Map{"k": "one", "own": "mine"})
		})
	}
}

func TestMarksAloneCauseNoEvent(t *testing.T) {
	run(t, func(h *harness.Harness) {
		h.Create(Secret("src/s", one, allow, "*"), Secret("team-a/t", one, from, "src/s"))
		h.ExpectRequests("update secrets team-a/t")
	})
}

func TestMissingSourceAndMissingConsentReadTheSame(t *testing.T) {
	var warnings []string
	for _, withdraw := range []func(*harness.Harness, Object){
		func(h *harness.Harness, source Object) { h.Delete(source) },
		func(h *harness.Harness, source Object) {
			h.Edit(source, func(o *Object) { o.Data, o.Annotations = two, nil })
		},
		func(h *harness.Harness, source Object) {
			h.Annotate(source, allow, "team-b", "state.keyferry.io/source", "x/s", "state.keyferry.io/place", "team-a/s")
		},
	} {
		run(t, func(h *harness.Harness) {
			// Consent is needed within one namespace too.
			source, target := Secret("team-a/s", one, allow, "team-a"), Secret("team-a/t", nil, from, "s")
			h.Create(source, target)
			filled := h.ExpectData(target, one)
			withdraw(h, source)
			warnings = append(warnings, h.ExpectWarning(target, "SourceUnavailable", allow+"=team-a/t"))
			h.Pass(time.Hour)
			h.ExpectUnchanged(filled)
		})
	}
	Equal(t, "Warnings", warnings[1:], warnings[:2])
}

func TestRefusalsWarnAndDoNotRetry(t *testing.T) {
	source, target := Secret("src/s", one, allow, "*"), Secret("team-a/t", nil, from, "src/s")
	immutable := target
	immutable.Immutable = true
	blank := Map{"tls.crt": "", "tls.key": ""}
	for name, test := range map[string]struct {
		source, target Object
		reason, says   string
	}{
		"a type mismatch":     {Secret("src/s", one, crossplaneTo...), Secret("team-a/t", blank, crossplaneFrom...).Typed(corev1.SecretTypeTLS), "TypeMismatch", "tls.crt and tls.key"},
		"no JSON for docker":  {source.Holding(Map{".dockerconfigjson": "x"}), target.Holding(Map{".dockerconfigjson": "{}"}).Typed(corev1.SecretTypeDockerConfigJson), "TypeMismatch", "JSON"},
		"an immutable target": {source, immutable, "ImmutableTarget", "create it again"},
		"a cycle":             {source.Annotated(from, "team-a/t"), target.Annotated(allow, "*"), "DependencyCycle", "Secret src/s"},
		"itself":              {source, target.Annotated(from, "t", allow, "*"), "DependencyCycle", "Secret team-a/t"},
		"a blank TLS source":  {source.Holding(blank).Typed(corev1.SecretTypeTLS), target, "SourceUnusable", "tls.crt is empty"},
		"a bad source filter": {source.Annotated("keyferry.io/key", "other"), target, "SourceUnusable", "did you mean keyferry.io/keys?"},
		"a bad reference":     {source, target.Annotated(from, "a/b/c"), "InvalidAnnotation", "namespace/name"},
		"a misspelt key":      {source, Secret("team-a/t", nil, "keyferry.io/pull-form", "src/s"), "InvalidAnnotation", "did you mean " + from},
		"no key selected":     {source, target.Annotated("keyferry.io/pull-keys", "absent"), "InvalidAnnotation", "pull-keys selects none"},
		"two sources":         {source, target.Annotated(mittwald+"replicate-from", "src/other"), "InvalidAnnotation", "two sources"},
		"half of crossplane":  {source, Secret("team-a/t", nil, crossplaneFrom[:2]...), "InvalidAnnotation", "go together"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				h.Stop()
				h.Create(test.source, test.target)
				before := h.Get(test.target)
				h.Start()
				h.ExpectWarning(test.target, test.reason, test.says)
				h.ExpectSilence()
				h.ExpectUnchanged(before)
			})
		})
	}
}

func TestChainFillsOnceItsCycleIsBroken(t *testing.T) {
	run(t, func(h *harness.Harness) {
		a, b, c := Secret("src/a", one, allow, "*", from, "c"), Secret("src/b", one, allow, "*", from, "a"), Secret("src/c", two, allow, "*", from, "b")
		h.Stop()
		h.Create(a, b, c)
		h.Start()
		h.ExpectWarning(c, "DependencyCycle")
		h.Unannotate(a, from)
		h.ExpectData(c, one)
		Lacks(t, h.Metrics(), "keyferry_blocked")
	})
}

func TestNarrowedTLSSourceTakesItsKeyBack(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", Map{"tls.crt": "c", "tls.key": "k"}, allow, "*").Typed(corev1.SecretTypeTLS)
		target := Secret("team-a/t", Map{"tls.crt": "", "tls.key": ""}, from, "src/s").Typed(corev1.SecretTypeTLS)
		h.Create(source, target)
		h.ExpectData(target, source.Data)
		h.Annotate(source, "keyferry.io/keys", "tls.crt")
		h.ExpectData(target, Map{"tls.crt": "c", "tls.key": ""})
	})
}

func TestOneKeyHasOneWriter(t *testing.T) {
	for _, pull := range [][]string{{from, "src/s"}, crossplaneFrom} {
		run(t, func(h *harness.Harness) {
			ca := certtest.NewCA()
			target := ConfigMap("team-a/t", nil, pull...).Annotated("keyferry.io/inject-ca", "true")
			h.Create(Secret("src/ca", Map{"tls.crt": ca.PEM}), ConfigMap("src/s", Map{"k": "one", "ca.crt": "other"}, crossplaneTo...).Annotated(allow, "*"), target)
			h.ExpectWarning(target, "KeyConflict", `"ca.crt"`)
			h.ExpectData(target, Map{"k": "one", "ca.crt": ca.PEM})
			h.ExpectSilence()
		})
	}
}

func TestRelabellingTheNamespaceChangesConsent(t *testing.T) {
	run(t, func(h *harness.Harness) {
		target := Secret("team-a/t", nil, reflector+"reflects", "src/s")
		h.Create(target, Secret("src/s", one, reflector+"reflection-allowed", "true", reflector+"reflection-allowed-namespaces-selector", "tier=db"))
		h.ExpectWarning(target, "SourceUnavailable")
		h.EditNamespace("team-a", func(n *corev1.Namespace) { n.Labels = Map{"tier": "db"} })
		h.ExpectData(target, one)
		h.EditNamespace("team-a", func(n *corev1.Namespace) { n.Labels = nil })
		h.ExpectWarning(target, "SourceUnavailable")
	})
}

func TestNothingIsTakenFromASourceThatWaitsForItsBundle(t *testing.T) {
	run(t, func(h *harness.Harness) {
		ca := Secret("src/ca", Map{"tls.crt": certtest.NewCA().PEM})
		source, target := ConfigMap("src/s", one, "keyferry.io/inject-ca", "true", allow, "*"), ConfigMap("team-a/t", nil, from, "src/s")
		h.Create(ca, source, target)
		h.ExpectData(target, Map{"k": "one", "ca.crt": ca.Data["tls.crt"]})
		h.Delete(ca)
		h.Pass(time.Second)
		h.SetData(source, two)
		h.ExpectData(target, Map{"k": "one", "ca.crt": ca.Data["tls.crt"]})
		h.Create(ca)
		h.ExpectData(target, Map{"k": "two", "ca.crt": ca.Data["tls.crt"]})
	})
}
