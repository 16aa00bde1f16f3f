package sync_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

// runWithTeams gives a test the namespaces team-sandbox and team-orders with env=prod, and team-a and team-b without.
func runWithTeams(t *testing.T, test func(*harness.Harness)) {
	t.Helper()
	run(t, movingQueues, func(h *harness.Harness) {
		h.Namespaces("platform", "team-a", "team-b")
		h.Create(Named("Namespace", "team-sandbox").Labelled("env", "prod"), Named("Namespace", "team-orders").Labelled("env", "prod"))
		h.Start()
		test(h)
	})
}

var first, second = Map{"k": "first"}, Map{"k": "second"}

func TestSlipInAnExclusionPublishesNothing(t *testing.T) {
	for _, list := range []string{"team-*, !team-sandbx", "team-*, !*-sandbx", "team-*, !teamsandbox", "team-*, !team-sandobx*"} {
		t.Run(list, func(t *testing.T) {
			runWithTeams(t, func(h *harness.Harness) {
				pushed, pulled := Secret("platform/pushed", first, "keyferry.io/replicate-to", list), Secret("platform/pulled", first, "keyferry.io/allow-pull", list)
				granted, home := Secret("platform/granted", first), Named("Namespace", "platform")
				h.EditNamespace("platform", func(n *corev1.Namespace) {
					n.Annotations = Map{"keyferry.io/grant-pull": "granted=" + strings.ReplaceAll(list, ", ", ", granted=")}
				})
				h.Create(pushed, pulled, granted)
				for _, source := range []Object{pulled, granted} {
					for _, team := range []string{"team-sandbox", "team-orders"} {
						h.Create(Secret(team+"/"+source.Name, nil, "keyferry.io/pull-from", source.Path()))
					}
					h.ExpectData(source.In("team-orders"), first)
					h.ExpectData(source.In("team-sandbox"), nil)
					Lacks(t, h.ExpectWarning(source.In("team-sandbox"), "SourceUnavailable"), "slip")
				}
				h.ExpectData(pushed.In("team-orders"), first)
				h.ExpectAbsent(pushed.In("team-sandbox"))
				for _, subject := range []Object{pushed, pulled, home} {
					h.ExpectWarning(subject, "NearMiss", `a slip for "team-sandbox"`)
				}
			})
		})
	}
}

func TestNearMissEndsWhenTheNamespaceExists(t *testing.T) {
	runWithTeams(t, func(h *harness.Harness) {
		source := Secret("platform/s", first, "keyferry.io/replicate-to", "team-*, !*-sandbx", "keyferry.io/allow-pull", "team-*, !team-sandbx/t")
		target := Secret("team-sandbox/t", nil, "keyferry.io/pull-from", source.Path())
		h.Create(source, target)
		h.ExpectWarning(source, "NearMiss")
		h.ExpectData(target, nil)
		h.Namespaces("team-sandbx")
		h.Pass(plan.NearMissPeriod)
		h.ExpectData(source.In("team-sandbox"), first)
		h.ExpectData(target, first)
	})
}

func TestSlipFreezesOneNamespaceAndDeletesNothing(t *testing.T) {
	const to, selector = "keyferry.io/replicate-to", "keyferry.io/replicate-to-selector"
	for _, test := range []struct{ key, meant, written string }{
		{to, "team-a, team-sandbox", "team-a, team-sandbx"},
		{to, "team-a, *-sandbox", "team-a, *-sandbx"},
		{to, "team-*", "team-*, !team-sandbx"},
		{selector, "env=prod", "env=Prod"},
		{selector, "env in (prod, dev)", "env in (prd, dev)"},
		{selector, "env", "env, env!=porod"},
	} {
		t.Run(test.written, func(t *testing.T) {
			runWithTeams(t, func(h *harness.Harness) {
				source := Secret("platform/s", first, to, "team-a").Annotated(test.key, test.meant)
				h.Create(source)
				replica := h.ExpectData(source.In("team-sandbox"), first)
				h.Annotate(source, test.key, test.written)
				h.SetData(source, second)
				h.Pass(time.Minute)
				h.ExpectWarning(source, "NearMiss", test.key, "team-sandbox/s")
				h.ExpectUnchanged(replica)
				h.ExpectData(source.In("team-a"), second)

				t.Log("A frozen copy that is deleted does not come back, and the Warning stays.")
				h.Delete(replica)
				h.Pass(plan.NearMissPeriod)
				h.ExpectAbsent(replica)
				h.ExpectWarning(source, "NearMiss", "team-sandbox/s")

				h.Annotate(source, test.key, test.meant)
				h.ExpectData(replica, second)
			})
		})
	}
}

func TestNamespaceThatComesOrGoesMakesANearMiss(t *testing.T) {
	runWithTeams(t, func(h *harness.Harness) {
		source := Secret("platform/s", first, "keyferry.io/replicate-to", "team-a, team-biling")
		inRegexp := Secret("platform/r", first, "replicator.v1.mittwald.de/replicate-to", "team-a, (eu|team)-biling.*")
		h.Create(source, inRegexp)
		h.ExpectNoWarning(source)
		h.Namespaces("team-billing")
		h.Pass(plan.NearMissPeriod)
		h.ExpectWarning(source, "NearMiss", "team-billing/s")
		h.ExpectWarning(inRegexp, "NearMiss", "team-billing/r")

		h.Namespaces("team-biling")
		h.Pass(plan.NearMissPeriod)
		Lacks(t, h.Metrics(), "NearMiss")
		h.Delete(source.In("team-biling"))
		h.Delete(Named("Namespace", "team-biling"))
		h.Pass(plan.NearMissPeriod)
		h.ExpectWarning(source, "NearMiss", "team-billing/s")
	})
}

func TestShortPartsAndDigitsAreNoSlip(t *testing.T) {
	runWithTeams(t, func(h *harness.Harness) {
		h.Namespaces("shard1")
		source := Secret("platform/s", first, "keyferry.io/replicate-to", "team-*, shard*, team-sandbox, !team-c, !shard2, !team-sandbx")
		h.Create(source)
		for _, namespace := range []string{"team-a", "shard1", "team-sandbox"} {
			h.ExpectData(source.In(namespace), first)
		}
		h.ExpectNoWarning(source)
	})
}

func TestSlipInAcceptFromLetsNothingInAndDeletesNothing(t *testing.T) {
	for _, list := range []string{"platfor", "*, !platfor"} {
		runWithTeams(t, func(h *harness.Harness) {
			source := Secret("platform/s", first, "keyferry.io/replicate-to", "team-a")
			h.Create(source)
			replica := h.ExpectData(source.In("team-a"), first)
			h.EditNamespace("team-a", func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/accept-from": list} })
			h.SetData(source, second)
			h.Pass(time.Minute)
			h.ExpectWarning(Named("Namespace", "team-a"), "NearMiss", `a slip for "platform"`)
			h.ExpectUnchanged(replica)
		})
	}
}

func TestRestrictionInTheWrongSpellingIsInvalid(t *testing.T) {
	source := Secret("platform/s", Map{"public": "1", "private": "2"}, "keyferry.io/replicate-to", "team-a")
	for says, mistaken := range map[string]Object{
		"did you mean keyferry.io/keys":                  source.Annotated("keyferry/keys", "public"),
		"keyferry.io/keys is written as a label":         source.Labelled("keyferry.io/keys", "public"),
		"label; make it the annotation keyferry.io/keys": source.Labelled("keyferry/keys", "public"),
	} {
		runWithTeams(t, func(h *harness.Harness) {
			h.Create(mistaken)
			h.ExpectWarning(source, "InvalidAnnotation", says)
			h.ExpectAbsent(source.In("team-a"))
		})
	}
	runWithTeams(t, func(h *harness.Harness) {
		h.Create(source.Annotated("keyferry.io/keys", "public").Labelled("keyferry.io/keys", "public"))
		h.ExpectData(source.In("team-a"), Map{"public": "1"})
	})
}

func TestKeystorePassesAFilterOnlyWithThePrivateKeyOrByName(t *testing.T) {
	for filter, want := range map[string][]string{
		"!tls.key":             {"tls.crt"},
		"tls.crt, *.p12":       {"tls.crt"},
		"tls.crt, server.p12":  {"server.p12", "tls.crt"},
		"tls.*, *.p12, !other": {"server.p12", "tls.crt", "tls.key"},
	} {
		t.Run(filter, func(t *testing.T) {
			runWithTeams(t, func(h *harness.Harness) {
				data := pairOf(certtest.NewCA())
				data["keystore.jks"] = "as cert-manager writes it"
				built := Secret("platform/whole", data, "keyferry.io/keystore-pkcs12", "server.p12", "keyferry.io/allow-pull", "team-a")
				filtered := Secret("platform/filtered", data, "keyferry.io/keystore-pkcs12", "server.p12", "keyferry.io/replicate-to", "team-a", "keyferry.io/keys", filter)
				h.Create(built, filtered, Secret("team-a/whole", nil, "keyferry.io/pull-from", built.Path(), "keyferry.io/pull-keys", filter))
				h.Pass(time.Second)
				for _, source := range []Object{built, filtered} {
					Equal(t, "keys from "+source.Name, slices.Sorted(maps.Keys(h.Get(source.In("team-a")).Data)), want)
				}
				Equal(t, "notes", strings.Count(h.Status(), "KeystoreWithheld") > 0, !slices.Contains(want, "server.p12"))
			})
		})
	}
}
