package replication_test

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/plan"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

const (
	replikator   = "v1alpha1.replikator.pecke.tt/"
	enabled      = replikator + "enabled"
	replikatorTo = replikator + "replicate-to"
	mittwald     = "replicator.v1.mittwald.de/"
	reflector    = "reflector.v1.k8s.emberstack.com/"
	kubed        = "kubed.appscode.com/"
	managedBy    = "app.kubernetes.io/managed-by"
)

func replikatorCopy(data Map) Object {
	return Secret("team-a/s", data, "gpu-ninja.com/template-hash", "0badcafe").Labelled(managedBy, "replikator")
}

func mittwaldCopy(path string, data Map, keys string) Object {
	return Secret(path, data, mittwald+"replicated-keys", keys, mittwald+"replicated-from-version", "7")
}

func reflectorSource(annotations ...string) []string {
	return append(annotations, reflector+"reflection-allowed", "true", reflector+"reflection-auto-enabled", " True ")
}

func TestEachDialectKeepsItsMeaning(t *testing.T) {
	teams, all := []string{"team-a", "team-b"}, []string{"other", "team-a", "team-b"}
	for name, test := range map[string]struct {
		annotations []string
		want        []string
		invalid     bool
	}{
		"replikator without a list":     {annotations: []string{enabled, " TRUE "}, want: all},
		"replikator with a padded list": {annotations: []string{enabled, "true", replikatorTo, "team-a, team-[b-z],"}, want: teams},
		"replikator turned off":         {annotations: []string{enabled, "false"}},
		"replikator with yes":           {annotations: []string{enabled, "yes"}, invalid: true},
		"replikator with an empty list": {annotations: []string{enabled, "true", replikatorTo, ""}, invalid: true},
		"replikator has no exclusions":  {annotations: []string{enabled, "true", replikator + "replicate-keys", "!other"}, invalid: true},

		"mittwald with a bare star":         {annotations: []string{mittwald + "replicate-to", "*"}, want: all},
		"mittwald with a leading star":      {annotations: []string{mittwald + "replicate-to", "*-a"}, want: []string{"team-a"}},
		"mittwald has no globs":             {annotations: []string{mittwald + "replicate-to", "team-*"}},
		"mittwald anchors alternations":     {annotations: []string{mittwald + "replicate-to", "team|her|other,\n"}, want: []string{"other"}},
		"mittwald with an empty selector":   {annotations: []string{mittwald + "replicate-to", "", mittwald + "replicate-to-matching", ""}, want: all},
		"mittwald with an empty list":       {annotations: []string{mittwald + "replicate-to", ""}, invalid: true},
		"mittwald with one bad expression":  {annotations: []string{mittwald + "replicate-to", "team-a,(?!x).*"}, invalid: true},
		"mittwald ignores a push by a pull": {annotations: []string{mittwald + "replicate-to", ".*", mittwald + "replicate-from", "a/b"}},

		"reflector with empty lists":   {annotations: reflectorSource(reflector+"reflection-allowed-namespaces", ""), want: all},
		"reflector needs both lists":   {annotations: reflectorSource(reflector+"reflection-allowed-namespaces", "team-.*", reflector+"reflection-auto-namespaces", ".*-a, other"), want: []string{"team-a"}},
		"reflector ors list, selector": {annotations: reflectorSource(reflector+"reflection-auto-namespaces", "other", reflector+"reflection-auto-namespaces-selector", "tier"), want: []string{"other", "team-b"}},
		"reflector with a lookahead":   {annotations: reflectorSource(reflector+"reflection-auto-namespaces", "^(?!oth).*"), want: teams},
		"reflector with a bare star":   {annotations: reflectorSource(reflector+"reflection-allowed-namespaces", "*"), invalid: true},
		"reflector with a lone comma":  {annotations: reflectorSource(reflector+"reflection-auto-namespaces", ","), invalid: true},
		"reflector without its switch": {annotations: []string{reflector + "reflection-auto-enabled", "true"}},

		"kubed with an empty value": {annotations: []string{kubed + "sync", ""}, want: all},
		"kubed with a selector":     {annotations: []string{kubed + "sync", " tier=web\n"}, want: []string{"team-b"}},
		"kubed with false":          {annotations: []string{kubed + "sync", "false"}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.EditNamespace("team-b", func(n *corev1.Namespace) { n.Labels = Map{"tier": "web"} })
				source := ConfigMap("src/s", one, test.annotations...)
				c.Create(source)
				c.Start()
				Equal(t, "namespaces with a copy", c.namespacesWith(source), test.want)
				if test.invalid {
					c.ExpectWarning(source, "InvalidAnnotation")
				} else {
					Lacks(t, c.Metrics(), `keyferry_blocked{name="s",namespace="src",object_namespace="src",queue="replication"`)
				}
			})
		})
	}
}

func TestEachDialectKeepsItsLabelCopying(t *testing.T) {
	for name, test := range map[string]struct {
		annotations       []string
		label, annotation string
	}{
		"replikator":                {[]string{enabled, "true"}, "l", ""},
		"mittwald":                  {[]string{mittwald + "replicate-to", ".*"}, "l", ""},
		"mittwald with strip":       {[]string{mittwald + "replicate-to", ".*", mittwald + "strip-labels", "false"}, "", ""},
		"reflector":                 {reflectorSource(), "", ""},
		"reflector and native keys": {reflectorSource("keyferry.io/copy-labels", "x", "keyferry.io/copy-annotations", "x"), "l", "a"},
		"kubed":                     {[]string{kubed + "sync", ""}, "l", "a"},
		"kubed with a key filter":   {[]string{kubed + "sync", "", keys, "k"}, "l", ""},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				got := c.replicate(Secret("src/s", one, test.annotations...).Labelled("x", "l").Annotated("x", "a"))
				Equal(t, "label and annotation", []string{got.Labels["x"], got.Annotations["x"]}, []string{test.label, test.annotation})
			})
		})
	}
}

func TestEveryKeyFilterHoldsWhateverTheDialect(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Dialects = nil
		source := Secret("src/s", Map{"a": "1", "b": "2", "c": "3", "d": "4"}, to, "team-a", keys, "a=A, b, c",
			replikator+"replicate-keys", "a, b, d", "v1alpha1.replikator.gpuninja.com/replicate-keys", "a, c, d")
		Equal(t, "data", c.replicate(source).Data, Map{"A": "1"})
	})
}

func TestPredecessorsCopyIsAdoptedInPlace(t *testing.T) {
	const instance = "app.kubernetes.io/instance"
	for name, test := range map[string]struct {
		source []string
		old    Object
		mark   string
	}{
		"replikator": {[]string{enabled, "true"}, replikatorCopy(two).Labelled(instance, "app"), "gpu-ninja.com/template-hash"},
		"mittwald":   {[]string{mittwald + "replicate-to", ".*"}, mittwaldCopy("team-a/s", Map{"gone": "x"}, "gone").Labelled(instance, "app"), mittwald + "replicated-keys"},
		"reflector":  {reflectorSource(), Secret("team-a/s", two, reflector+"reflects", " src / s ", reflector+"auto-reflects", "True"), reflector + "reflects"},
		"kubed": {[]string{kubed + "sync", ""}, Secret("team-a/s", two, kubed+"origin", "{}", corev1.LastAppliedConfigAnnotation, "values").
			Labelled(kubed+"origin.name", "s", kubed+"origin.namespace", "src", instance, "app"), kubed + "origin"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, test.source...).Labelled(instance, "app")
				c.Create(source, test.old)
				before := c.Get(test.old)
				Contains(t, c.Status(), "adopt    Secret src/s -> Secret team-a/s")
				c.Start()

				got := c.ExpectData(before, one)
				Equal(t, "UID", got.UID, before.UID)
				Equal(t, "the tool's mark", got.Annotations[test.mark], before.Annotations[test.mark])
				Equal(t, "dialect", got.Annotations["state.keyferry.io/dialect"], name)
				Equal(t, "inherited keys", got.Labels[instance]+got.Annotations[corev1.LastAppliedConfigAnnotation], "")
				c.ExpectSilence()

				c.Delete(source)
				c.Pass(pastDelay)
				c.ExpectAbsent(before)
			})
		})
	}
}

func TestAdoptionNeedsEvidence(t *testing.T) {
	source, rival := Secret("src/s", one, enabled, "true", replikatorTo, "team-a"), Secret("other/s", two, enabled, "true", replikatorTo, "team-a")
	stale := replikatorCopy(Map{"k": "stale"})
	for name, test := range map[string]struct {
		inOrder []Object
		from    string
	}{
		"a younger source with equal content": {[]Object{stale.Holding(one), source}, "src/s"},
		"a younger source with other content": {[]Object{stale, source}, ""},
		"two candidates, one equal":           {[]Object{source, rival, stale.Holding(two)}, "other/s"},
		"two candidates, none equal":          {[]Object{source, rival, stale}, ""},
		"a rival whose rule is invalid":       {[]Object{source, rival.Annotated(replikatorTo, "team-.*"), stale}, ""},
		"a source of another dialect":         {[]Object{Secret("src/s", one, to, "team-a"), stale.Holding(one)}, ""},
		"an empty source and a merged copy":   {[]Object{mittwaldCopy("team-a/s", one, "k"), Secret("src/s", nil, mittwald+"replicate-to", "team-a")}, ""},
		"marks that name another source": {[]Object{Secret("src/s", one, reflectorSource()...),
			Secret("team-a/s", one, reflector+"reflects", "other/s", reflector+"auto-reflects", "True")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				for _, o := range test.inOrder {
					c.Create(o)
					c.Pass(time.Second)
				}
				before := c.Get(stale)
				c.Start()
				Equal(t, "source mark", c.Get(stale).Annotations["state.keyferry.io/source"], test.from)
				if test.from == "" {
					c.ExpectWarning(source, "AdoptionBlocked", "delete it")
					c.ExpectUnchanged(before)
				}
			})
		})
	}
}

func TestPredecessorsCopyThatNobodyWantsIsLeftAndNeverPushedOn(t *testing.T) {
	run(t, func(c *cluster) {
		c.Create(replikatorCopy(one).Annotated(to, "other"), Secret("src/s", one, enabled, "true", replikatorTo, "nowhere"))
		c.Start()
		c.Pass(time.Hour)
		c.ExpectRequests()
		Contains(t, c.Status(), "Orphaned: replikator made this copy", "3 note")
	})
}

func TestPredecessorsCopyGoingStaleInAProtectedNamespaceIsAWarning(t *testing.T) {
	run(t, func(c *cluster) {
		source, old := Secret("src/s", one, mittwald+"replicate-to", "*"), mittwaldCopy("kube-system/s", two, "k")
		c.Create(source, old)
		c.Start()
		c.ExpectWarning(source, "PushRefused", "kubectl annotate --overwrite namespace kube-system")
		c.ExpectData(old, two)
		Lacks(t, c.Status(), "Orphaned")
	})
}

func TestStampedSourceIsNoCopy(t *testing.T) {
	for _, source := range []Object{
		mittwaldCopy("src/s", one, "k").Annotated(mittwald+"replicate-to", "team-a"),
		mittwaldCopy("src/s", one, "k").Annotated(to, "team-a"),
		mittwaldCopy("src/s", one, "k").Annotated(reflectorSource()...),
		Secret("src/s", one, kubed+"sync", "").Labelled(kubed+"origin.name", "s", kubed+"origin.namespace", "src"),
	} {
		run(t, func(c *cluster) { Equal(t, "data", c.replicate(source).Data, one) })
	}
}

func TestMittwaldCopyIsMerged(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", Map{"a": "1", "b": "2"}, mittwald+"replicate-to", "team-.*")
		old := mittwaldCopy("team-a/s", Map{"a": "0", "left": "x", "own": "mine"}, "a,left").Typed("custom")
		c.Create(source, old)
		c.Start()
		Equal(t, "type", c.ExpectData(old, Map{"a": "1", "b": "2", "own": "mine"}).Type, "custom")
		c.SetData(source, Map{"b": "3"})
		c.ExpectData(old, Map{"b": "3", "own": "mine"})
		c.Edit(source, func(o *Object) { o.Annotations, o.Data = Map{to: "team-*"}, Map{"c": "4"} })
		c.ExpectData(old, Map{"c": "4", "own": "mine"})
		Equal(t, "whether a copy without own keys is still merged", c.Get(source.In("team-b")).Annotations["state.keyferry.io/merged-keys"], "")

		c.Delete(source)
		c.Pass(pastDelay)
		Equal(t, "annotations", c.ExpectData(old, Map{"own": "mine"}).Annotations, old.Annotations)
		c.ExpectAbsent(source.In("team-b"))
		c.ExpectSilence()
	})
}

func TestMergedCopyNeverLosesItsOwnKeys(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", Map{".dockerconfigjson": "{}"}, mittwald+"replicate-to", "team-.*").Typed(corev1.SecretTypeDockerConfigJson)
		typed, frozen := c.replicate(source), source.In("team-b")
		c.Edit(typed, func(o *Object) { o.Data["own"] = "mine" })
		c.Edit(frozen, func(o *Object) { o.Data["own"], o.Immutable = "mine", true })
		c.SetData(source, Map{".dockerconfigjson": `{"auths":{}}`})
		c.ExpectWarning(source, "ImmutableTarget", "team-b/s")

		c.Delete(source)
		c.Pass(time.Hour)
		c.ExpectWarning(typed, "TypeMismatch", "save its keys")
		c.ExpectData(typed, Map{".dockerconfigjson": `{"auths":{}}`, "own": "mine"})
		c.ExpectData(frozen, Map{".dockerconfigjson": "{}", "own": "mine"})
	})
}

func TestMirrorMadeByHandIsNeverDeleted(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, reflectorSource()...)
		mirror := Secret("team-b/s", two, reflector+"reflects", "src/s", reflector+"auto-reflects", "False")
		c.Create(mirror)
		// This one was applied over keyferry's copy.
		claimed := c.replicate(source)
		c.ExpectNoWarning(source)
		c.Annotate(claimed, reflector+"reflects", "src/s")

		c.Delete(source)
		c.Pass(time.Hour)
		c.ExpectData(mirror, one)
		Equal(t, "annotations", c.ExpectData(claimed, one).Annotations, Map{reflector + "reflects": "src/s"})
	})
}

func TestDialectThatIsOffFreezesItsCopies(t *testing.T) {
	run(t, func(c *cluster) {
		source, both := Secret("src/s", one, kubed+"sync", ""), Secret("src/both", one, kubed+"sync", "", to, "*")
		c.Create(both)
		replica, nativeReplica := c.replicate(source), c.Get(both.In("team-a"))
		c.Config.Dialects = annotations.DefaultDialects()
		c.Start()
		c.SetData(source, two)
		c.Unannotate(both, to)
		c.ExpectWarning(source, "DialectOff", `"kubed"`, "other/s, team-a/s, team-b/s")
		c.Delete(source)
		c.Pass(time.Hour)
		c.ExpectUnchanged(replica)
		c.ExpectUnchanged(nativeReplica)
	})
}

func TestWhatIsNotHonouredIsReported(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Dialects = annotations.DefaultDialects()
		old := Secret("src/old", one, "v1alpha1.replikator.gpuninja.com/enabled", "true")
		c.Create(old, Secret("src/off", one, mittwald+"replicate-to", "("), Secret("src/far", one, kubed+"sync-contexts", "eu"),
			Secret("src/jks", one, "cert-utils-operator.redhat-cop.io/generate-java-keystores", "true"),
			ConfigMap("src/kong-ca", one).Labelled("konghq.com/ca-cert", "true"))
		c.Start()
		c.ExpectWarning(old, "UnsupportedAnnotation", "enabled to "+replikator)
		c.ExpectRequests("event")
		Contains(t, c.Status(), "the mittwald dialect is off", "sync-contexts is not implemented", "generate-java-keystores", "a CA from a ConfigMap", "1 blocked, 4 note")
	})
}

func TestReplikatorsFinalizersGoOnceTheCopiesHave(t *testing.T) {
	run(t, func(c *cluster) {
		source, bystander := Secret("src/s", one, enabled, "true", replikatorTo, "team-a"), ConfigMap("src/bystander", one, "theirs", "stays")
		source.Finalizers = []string{"replikator.pecke.tt/finalizer", "example.com/hold", "replikator.gpu-ninja.com/finalizer"}
		bystander.Finalizers = []string{"finalizer.replikator.gpu-ninja.com/secret", "finalizer.tls-replicator.gpu-ninja.com/secret"}
		c.Create(bystander)
		replica := c.replicate(source)
		c.ExpectRequests("create secrets team-a/s")

		for _, o := range []Object{source, bystander} {
			c.Edit(o, func(o *Object) { o.DeletionTimestamp = new(metav1.Now()) })
		}
		freed := c.ExpectData(bystander, one)
		Equal(t, "the bystander's finalizers", freed.Finalizers, nil)
		Equal(t, "the bystander's annotations", freed.Annotations, bystander.Annotations)
		Equal(t, "finalizers while a copy is left", c.Get(source).Finalizers, source.Finalizers)

		c.Pass(pastDelay)
		c.ExpectAbsent(replica)
		Equal(t, "finalizers", c.Get(source).Finalizers, []string{"example.com/hold"})
	})
}

func TestCopyIsAdoptedOnceTheOtherCandidateGoes(t *testing.T) {
	run(t, func(c *cluster) {
		// The invalid source selects nothing, so only its name ties it to the copy.
		source, invalid := Secret("src/s", one, enabled, "true", replikatorTo, "team-a"), Secret("other/s", one, enabled, "true", replikatorTo, "team-.*")
		stale := replikatorCopy(two)
		c.Create(source, invalid, stale)
		c.Start()
		c.ExpectWarning(source, "AdoptionBlocked")
		c.Delete(invalid)
		c.ExpectData(stale, one)
	})
}

func TestFinalizerStaysWhileTheEventForItsSourceIsOnItsWay(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, enabled, "true", replikatorTo, "team-a")
		source.Finalizers = []string{"replikator.pecke.tt/finalizer"}
		c.replicate(source)
		c.Stop()
		c.Edit(source, func(o *Object) { o.DeletionTimestamp = new(metav1.Now()) })
		c.Command(func(ctx context.Context, w *kfsync.Wiring) {
			r := inspect(w)
			r.SeeAlive(harness.RefOf(source))
			p, err := r.Plan(ctx, plan.Key{Ref: harness.RefOf(source), Job: "check source"})
			c.Must(err)
			Equal(t, "steps", len(p.Steps), 0)
			Contains(t, p.Findings[0].Message, "once its copies are gone")
		})
	})
}
