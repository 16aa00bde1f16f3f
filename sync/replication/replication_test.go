package replication_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/replication"
)

const (
	to           = "keyferry.io/replicate-to"
	selector     = "keyferry.io/replicate-to-selector"
	as           = "keyferry.io/replicate-as"
	keys         = "keyferry.io/keys"
	policy       = "keyferry.io/deletion-policy"
	delay        = "keyferry.io/deletion-delay"
	accept       = "keyferry.io/accept-from"
	copyType     = "keyferry.io/replicate-type"
	missingDelay = "keyferry.io/missing-source-delay"
	pullFrom     = "keyferry.io/pull-from"
	allowPull    = "keyferry.io/allow-pull"

	pastDelay = 4 * time.Second
)

var one, two = Map{"k": "one"}, Map{"k": "two"}

type cluster struct {
	*harness.Harness
}

// run gives a test the namespaces src, other, team-a, team-b and kube-system. It starts keyferry itself.
func run(t *testing.T, test func(*cluster)) {
	t.Helper()
	harness.Run(t, "propagation,replication", func(h *harness.Harness) {
		c := &cluster{h}
		c.Config.ProtectedNamespaces, c.Config.DeletionDelay = c.Globs("kube-system,openshift-*"), 3*time.Second
		c.Namespaces("src", "other", "team-a", "team-b", "kube-system")
		test(c)
	})
}

// inspect returns a new controller of the queue replication, whose handlers do not run.
func inspect(w *kfsync.Wiring) replication.Inspected {
	i := slices.IndexFunc(w.Functions, func(f plan.Function) bool { return f.Queue == replication.Queue })
	return replication.Inspect(w.Functions[i].NewController())
}

// replicate starts keyferry with a source, and returns its copy in team-a.
func (c *cluster) replicate(source Object) Object {
	c.T.Helper()
	c.Create(source)
	c.Start()
	return c.Get(source.In("team-a"))
}

func (c *cluster) namespacesWith(source Object) []string {
	var namespaces []string
	for _, namespace := range []string{"kube-system", "other", "team-a", "team-b"} {
		if _, exists := c.Find(source.In(namespace)); exists {
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces
}

func (c *cluster) annotateNamespace(name string, annotations Map) {
	c.EditNamespace(name, func(n *corev1.Namespace) { n.Annotations = annotations })
}

func TestSelection(t *testing.T) {
	for name, test := range map[string]struct {
		annotations []string
		want        []string
	}{
		"a star is all but the protected":     {[]string{to, "*"}, []string{"other", "team-a", "team-b"}},
		"a glob matches the whole name":       {[]string{to, "team-?, am-a, oth"}, []string{"team-a", "team-b"}},
		"a folded list with empty items":      {[]string{to, " team-a,,\r\n\tother ,\n"}, []string{"other", "team-a"}},
		"an exclusion subtracts":              {[]string{to, "! team-b, *"}, []string{"other", "team-a"}},
		"a selector adds to the list":         {[]string{to, "other", selector, "tier in (web,\n db)\n"}, []string{"other", "team-b"}},
		"an exclusion subtracts from both":    {[]string{to, "!team-b", selector, "!absent"}, []string{"other", "team-a"}},
		"dialects add up":                     {[]string{to, "other", enabled, "true", replikatorTo, "team-a"}, []string{"other", "team-a"}},
		"an exclusion subtracts from another": {[]string{to, "!team-*", enabled, "true"}, []string{"other"}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.EditNamespace("team-b", func(n *corev1.Namespace) { n.Labels = Map{"tier": "web"} })
				source := Secret("src/s", one, test.annotations...)
				c.Create(source)
				c.Start()
				Equal(t, "namespaces with a copy", c.namespacesWith(source), test.want)
				c.ExpectNoWarning(source)
			})
		})
	}
}

func TestCopyHasExactlyTheDataAndTheDocumentedMarks(t *testing.T) {
	run(t, func(c *cluster) {
		source := ConfigMap("src/s", Map{"text": "a", "empty": ""}, to, "team-a", policy, " keep ", delay, "1H",
			"keyferry.io/copy-labels", "*example*, !*secret", "keyferry.io/copy-annotations", "note").
			Annotated("note", "n", "unlisted", "u").Labelled("example.com/team", "x", "example.com/secret", "y", "plain", "z")
		source.Binary, source.Immutable = Map{"blob": "\x00\xff"}, true
		source.Finalizers, source.OwnerReferences = []string{"example.com/hold"}, []metav1.OwnerReference{{Name: "owner"}}

		got := c.replicate(source)
		got.UID, got.ResourceVersion, got.CreationTimestamp = "", "", metav1.Time{}
		want := ConfigMap("team-a/s", source.Data, "note", "n",
			"state.keyferry.io/source", "src/s",
			"state.keyferry.io/place", "team-a/s",
			"state.keyferry.io/dialect", "native",
			"state.keyferry.io/deletion-policy", "Keep",
			"state.keyferry.io/deletion-delay", "1h0m0s",
			"state.keyferry.io/labels", "example.com/team",
			"state.keyferry.io/annotations", "note",
		).Labelled("app.kubernetes.io/managed-by", "keyferry", "example.com/team", "x")
		want.Binary, want.ManagedFields = source.Binary, got.ManagedFields
		Equal(t, "copy", got, want)
		c.ExpectRequests("create configmaps team-a/s")
	})
}

func TestWhichLabelsAndAnnotationsAreCopied(t *testing.T) {
	ownership := []string{
		"app.kubernetes.io/instance", "helm.sh/chart", "meta.helm.sh/release-name", "argocd.argoproj.io/tracking-id",
		"kustomize.toolkit.fluxcd.io/name", "kapp.k14s.io/app", "reconcile.external-secrets.io/data-hash",
	}
	never := []string{
		"kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original", "service.syn.tools/inject-ca-bundle", "gpu-ninja.com/template-hash",
		"replicator.v1.mittwald.de/replicated-at", "reflector.v1.k8s.emberstack.com/reflected-at", "konghq.com/ca-cert",
	}
	harmless := []string{"argocd.argoproj.io/secret-type", "reconcile.fluxcd.io/watch", "external-secrets.io/type"}
	all := slices.Concat(ownership, never, harmless)
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a", "keyferry.io/copy-labels", "*", "keyferry.io/copy-annotations", strings.Join(all, ",")+","+to).
			Labelled(managedBy, "Helm")
		for _, key := range all {
			source = source.Labelled(key, "false").Annotated(key, "false")
		}
		got := c.replicate(source)
		sorted := func(keys ...[]string) string {
			return strings.Join(slices.Sorted(slices.Values(slices.Concat(keys...))), ",")
		}
		Equal(t, "labels that a glob copies", got.Annotations["state.keyferry.io/labels"], sorted(harmless))
		Equal(t, "annotations that are spelled out", got.Annotations["state.keyferry.io/annotations"], sorted(harmless, ownership))
		Equal(t, "number of labels", len(got.Labels), len(harmless)+1)
		Contains(t, c.Status(), "NoEffect: keyferry.io/copy-annotations names keys that are never copied: gpu-ninja.com/template-hash, kapp.k14s.io/original, keyferry.io/replicate-to")
	})
}

func TestCopyFollowsItsSourceAndKeepsWhatOthersAdded(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", Map{"a": "1", "b": "2"}, to, "team-a", "keyferry.io/copy-labels", "*").Labelled("old", "x")
		replica := c.replicate(source)
		c.Edit(replica, func(o *Object) {
			*o = o.Labelled("theirs", "l").Annotated("theirs", "a")
			o.Data["a"], o.Data["extra"], o.Finalizers = "edited", "x", []string{"example.com/hold"}
			delete(o.Labels, "app.kubernetes.io/managed-by")
		})
		c.ExpectData(replica, source.Data)

		c.Edit(source, func(o *Object) { o.Data, o.Labels = Map{"a": "3", "c": "4"}, Map{"new": "y"} })
		got := c.ExpectData(replica, Map{"a": "3", "c": "4"})
		Equal(t, "labels", got.Labels, Map{"app.kubernetes.io/managed-by": "keyferry", "new": "y", "theirs": "l"})
		Equal(t, "their annotation", got.Annotations["theirs"], "a")
		Equal(t, "their finalizer", got.Finalizers, []string{"example.com/hold"})

		c.Delete(replica)
		c.ExpectData(replica, Map{"a": "3", "c": "4"})
	})
}

func TestKeyFilterAndType(t *testing.T) {
	for name, test := range map[string]struct {
		from     corev1.SecretType
		data     Map
		filter   string
		wantType corev1.SecretType
		want     Map
	}{
		"globs and renames": {"custom", Map{"a1": "1", "a2": "2", "b": "3", "c": "4"}, "a*, !a2, b = B", "custom", Map{"a1": "1", "B": "3"}},
		"exclusions alone":  {corev1.SecretTypeOpaque, Map{"a": "1", "b": "2"}, "!a", corev1.SecretTypeOpaque, Map{"b": "2"}},
		"TLS keeps its keys, empty": {corev1.SecretTypeTLS, Map{"tls.crt": "c", "tls.key": "k", "ca.crt": "a"}, "ca.crt",
			corev1.SecretTypeTLS, Map{"tls.crt": "", "tls.key": "", "ca.crt": "a"}},
		"a TLS source with only a CA": {corev1.SecretTypeTLS, Map{"tls.crt": "", "tls.key": "", "ca.crt": "a"}, "ca.crt",
			corev1.SecretTypeTLS, Map{"tls.crt": "", "tls.key": "", "ca.crt": "a"}},
		"a pull secret becomes Opaque": {corev1.SecretTypeDockerConfigJson, Map{".dockerconfigjson": "{}"}, ".dockerconfigjson=config.json",
			corev1.SecretTypeOpaque, Map{"config.json": "{}"}},
		"basic auth needs one of two": {corev1.SecretTypeBasicAuth, Map{"username": "u", "password": "p"}, "username", corev1.SecretTypeBasicAuth, Map{"username": "u"}},
		"ssh becomes Opaque":          {corev1.SecretTypeSSHAuth, Map{"ssh-privatekey": "k", "pub": "p"}, "pub", corev1.SecretTypeOpaque, Map{"pub": "p"}},
		"a source without keys":       {corev1.SecretTypeOpaque, nil, "a", corev1.SecretTypeOpaque, nil},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				got := c.replicate(Secret("src/s", test.data, to, "team-a", keys, test.filter).Typed(test.from))
				Equal(t, "type", got.Type, test.wantType)
				Equal(t, "data", got.Data, test.want)
			})
		})
	}
}

func TestInvalidRuleFreezesItsTargetsAndNoOthers(t *testing.T) {
	for name, test := range map[string]struct{ key, value, says string }{
		"an empty list":                    {to, " , ", "is empty"},
		"an empty selector":                {selector, "", "is empty"},
		"an empty filter":                  {keys, "", "is empty"},
		"a regular expression":             {to, "team-.*", `did you mean "team-*"?`},
		"curly quotes":                     {to, "“team-a”", `did you mean "team-a"?`},
		"capitals":                         {to, "Team-A", `did you mean "team-a"?`},
		"exclusions alone":                 {to, "!prod", `start it with "*,"`},
		"a bad selector":                   {selector, "tier in web", "not a label selector"},
		"a misspelt key":                   {"keyferry.io/replicate-too", "*", "did you mean keyferry.io/replicate-to?"},
		"a key in capitals":                {"Keyferry.io/Keys", "k", "did you mean keyferry.io/keys?"},
		"a key for another kind":           {"keyferry.io/tls-from", "x", "belongs on a Route"},
		"a filter that selects none":       {keys, "absent", "selects none"},
		"two keys renamed to one":          {keys, "k=x, j=x", `both "k" and "j"`},
		"a rename onto a key":              {keys, "*, k=j", `both "j" and "k"`},
		"a bad name":                       {as, "My Secret", "not a legal object name"},
		"a bad policy":                     {policy, "retain", "write Delete or Keep"},
		"a bad delay":                      {delay, "1d", "write a duration"},
		"a glob of annotations":            {"keyferry.io/copy-annotations", "example.com/*", "no globs"},
		"a misspelt prefix":                {"keyfery.io/keys", "k", "did you mean keyferry.io/keys?"},
		"a misspelt key of replikator":     {replikator + "replicate-too", "other", "did you mean " + replikatorTo + "?"},
		"a key of kubed in capitals":       {kubed + "Sync", "", "did you mean " + kubed + "sync?"},
		"a misspelt data key":              {keys, "k, jj", `names "jj", which the source lacks; did you mean "j"?`},
		"a misspelt exclusion":             {keys, "!J", `did you mean "j"?`},
		"a dot without another name":       {to, "., team-*", "set one with keyferry.io/replicate-as"},
		"a misspelt type":                  {copyType, "kubernetes.io/tsl", "did you mean kubernetes.io/tls?"},
		"a type that is never made":        {copyType, "kubernetes.io/service-account-token", "never makes a Secret of that type"},
		"a bad delay for a missing source": {missingDelay, "an hour", "write a duration"},
		"too many patterns":                {to, strings.Repeat("a*,", 101), "the limit is 100"},
		"an escape sequence":               {to, "\x1b[2J", `"\x1b[2J"`},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, to, "team-*")
				before := c.replicate(source)
				c.Edit(source, func(o *Object) { *o = o.Annotated(test.key, test.value).Holding(Map{"k": "two", "j": "three"}) })
				c.Pass(time.Second)
				c.Delete(source.In("team-b"))
				c.Create(Secret("src/healthy", one, to, "team-a"))

				c.ExpectWarning(source, "InvalidAnnotation", test.says)
				c.Pass(time.Hour)
				c.ExpectUnchanged(before)
				c.ExpectAbsent(source.In("team-b"))
				c.ExpectData(Secret("team-a/healthy", nil), one)
				Equal(t, "number of Events", len(c.Events(source)), 1)
				Contains(t, c.Metrics(), `keyferry_blocked{name="s",namespace="src",object_namespace="src",queue="replication",reason="InvalidAnnotation"} 1`)

				c.Edit(source, func(o *Object) { o.Annotations, o.Data = Map{to: "team-*"}, two })
				c.ExpectData(source.In("team-b"), two)
				Lacks(t, c.Metrics(), "keyferry_blocked")
			})
		})
	}
}

func TestDeletingAnInvalidSourceThawsItsCopies(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		replica := c.replicate(source)
		c.Annotate(source, to, "")
		c.Pass(time.Minute)
		c.Delete(source)
		c.Pass(pastDelay)
		c.ExpectAbsent(replica)
	})
}

func TestBlankedTLSSourceDoesNotBlankItsCopies(t *testing.T) {
	for _, filter := range []string{"*", "tls.crt=cert, ca.crt"} {
		run(t, func(c *cluster) {
			source := Secret("src/s", Map{"tls.crt": "c", "tls.key": "k", "ca.crt": "a"}, to, "team-a", keys, filter).Typed(corev1.SecretTypeTLS)
			before := c.replicate(source)
			c.SetData(source, Map{"tls.crt": "", "tls.key": "next", "ca.crt": "a"})
			c.ExpectWarning(source, "SourceUnusable", "tls.crt is empty")
			c.Pass(time.Minute)
			c.ExpectUnchanged(before)
		})
	}
}

func TestSomeTypesAreNeverPushed(t *testing.T) {
	for _, secretType := range []corev1.SecretType{"kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token", "helm.sh/release.v1"} {
		run(t, func(c *cluster) {
			source := Secret("src/s", one, to, "*").Typed(secretType)
			c.Create(source)
			c.Start()
			c.ExpectWarning(source, "SourceUnusable", string(secretType))
			Equal(t, "namespaces with a copy", c.namespacesWith(source), nil)
		})
	}
}

func TestReplicateAsMakesTheOwnNamespaceATarget(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "src, team-a", as, "renamed", enabled, "true", replikatorTo, "other")
		c.Create(source)
		c.Start()
		c.ExpectRequests("create secrets other/s", "create secrets src/renamed", "create secrets team-a/renamed")

		c.Annotate(source, as, "again")
		c.Pass(pastDelay)
		c.ExpectRequests("create secrets src/again", "create secrets team-a/again", "delete secrets src/renamed", "delete secrets team-a/renamed", "event")
	})
}

func TestNamespaceEvents(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, selector, "tier=web")
		c.Create(source, Secret("src/elsewhere", one, to, "nowhere-*"))
		c.Start()
		c.Create(Named("Namespace", "new").Labelled("tier", "web"))
		c.ExpectRequests("create secrets new/s")

		c.EditNamespace("new", func(n *corev1.Namespace) { n.Labels = nil })
		c.Pass(pastDelay)
		c.ExpectRequests("delete secrets new/s", "event")

		c.EditNamespace("new", func(n *corev1.Namespace) { n.Labels, n.Status.Phase = Map{"tier": "web"}, corev1.NamespaceTerminating })
		c.ExpectRequests()
	})
}

func TestUnwantedCopyGoesAfterTheDelay(t *testing.T) {
	for name, unwant := range map[string]func(*cluster, Object){
		"the list is narrowed":  func(c *cluster, source Object) { c.Annotate(source, to, "other") },
		"the list is removed":   func(c *cluster, source Object) { c.Unannotate(source, to) },
		"the source is deleted": func(c *cluster, source Object) { c.Delete(source) },
		"the source is being deleted": func(c *cluster, source Object) {
			c.Edit(source, func(o *Object) { o.DeletionTimestamp = new(metav1.Now()) })
		},
		"the namespace refuses it": func(c *cluster, _ Object) { c.annotateNamespace("team-a", Map{accept: "other"}) },
		"the source went while keyferry was down": func(c *cluster, source Object) {
			c.Stop()
			c.Delete(source)
			c.Pass(24 * time.Hour)
			c.Start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, to, "team-a", delay, "1h")
				replica := c.replicate(source)
				unwant(c, source)
				c.Pass(59 * time.Minute)
				c.ExpectUnchanged(replica)
				c.Pass(time.Minute)
				c.ExpectAbsent(replica)
			})
		})
	}
}

func TestDelayRidesOutADeleteAndCreate(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		replica := c.replicate(source)
		for range 3 {
			c.Delete(source)
			c.Pass(2 * time.Second)
			c.Create(source)
			c.Pass(time.Second)
		}
		c.Pass(time.Minute)
		c.ExpectUnchanged(replica)
	})
}

func TestKeptCopyStaysAndIsFollowsAgainWhenWanted(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		replica := c.replicate(source)
		// Keep comes in the very edit that deselects, and must outlive the source.
		c.Annotate(source, to, "other", policy, "Keep")
		c.Pass(time.Hour)
		c.Delete(source)
		c.Start()
		c.ExpectSilence()
		Contains(t, c.Status(), "Kept")

		c.Create(source.Holding(two))
		Equal(t, "UID", c.ExpectData(replica, two).UID, replica.UID)
	})
}

func TestDeletesAreGuardedAndConfirmed(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		replica := c.replicate(source)
		var stillThere atomic.Bool
		stillThere.Store(true)
		c.Fake.PrependReactor("get", "secrets", func(clienttesting.Action) (bool, runtime.Object, error) {
			return stillThere.Load(), source.AsSecret(), nil
		})
		c.Refuse("delete", "secrets", func(action clienttesting.Action) error {
			want := &metav1.Preconditions{UID: &replica.UID, ResourceVersion: &replica.ResourceVersion}
			return Differ("preconditions", action.(clienttesting.DeleteAction).GetDeleteOptions().Preconditions, want)
		})
		c.Delete(source)
		c.Pass(time.Hour)
		c.ExpectUnchanged(replica)

		stillThere.Store(false)
		c.Pass(time.Minute)
		c.ExpectAbsent(replica)
	})
}

func TestCopyThatCannotBeUpdatedIsReplaced(t *testing.T) {
	t.Run("another type", func(t *testing.T) {
		run(t, func(c *cluster) {
			source := Secret("src/s", one, to, "team-a")
			replica := c.replicate(source)
			c.Annotate(replica, "theirs", "stays")
			c.Requests()
			c.Edit(source, func(o *Object) { o.Type = "custom" })
			c.ExpectRequests("create secrets team-a/s", "create secrets team-a/s", "delete secrets team-a/s")
			Equal(t, "type", c.Get(replica).Type, "custom")
			Equal(t, "their annotation", c.Get(replica).Annotations["theirs"], "stays")
		})
	})
	t.Run("immutable, once its data differs and the dry run passes", func(t *testing.T) {
		run(t, func(c *cluster) {
			source := ConfigMap("src/s", one, to, "team-a")
			replica := c.replicate(source)
			c.Edit(replica, func(o *Object) { o.Immutable = true })
			var denied atomic.Bool
			denied.Store(true)
			c.Refuse("create", "configmaps", func(clienttesting.Action) error {
				if denied.Load() {
					return apierrors.NewForbidden(corev1.Resource("configmaps"), "s", errors.New(`admission webhook "policy.example.com" denied the request: k is two`))
				}
				return nil
			})
			frozen := c.ExpectData(replica, one)
			Equal(t, "UID", frozen.UID, replica.UID)

			c.SetData(source, two)
			Lacks(t, c.ExpectWarning(source, "WriteFailed", "team-a/s: cannot replace", `admission webhook "policy.example.com"`), "two")
			c.ExpectUnchanged(frozen)

			denied.Store(false)
			c.Pass(time.Minute)
			Equal(t, "immutable", c.ExpectData(replica, two).Immutable, true)
		})
	})
}

func TestObjectThatKeyferryDoesNotOwnIsLeftAlone(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-*")
		c.Create(source.In("team-a").Holding(one), source.In("team-b").Labelled("app.kubernetes.io/managed-by", "keyferry"), source.In("other"), source)
		c.Start()
		c.ExpectWarning(source, "TargetConflict", "team-a/s, team-b/s: an object that keyferry does not own")
		c.SetData(source, two)
		c.ExpectRequests("event")

		c.Delete(source.In("team-a"))
		c.ExpectData(source.In("team-a"), two)
		c.Delete(source)
		c.Pass(pastDelay)
		Equal(t, "namespaces with the name", c.namespacesWith(source), []string{"other", "team-b"})
	})
}

func TestTwoSourcesForOneTarget(t *testing.T) {
	run(t, func(c *cluster) {
		older, younger := Secret("src/s", one, to, "team-a"), Secret("other/s", two, to, "team-*")
		c.Create(older)
		c.Pass(time.Second)
		c.Create(younger)
		c.Start()
		c.ExpectData(older.In("team-a"), one)
		c.ExpectWarning(younger, "TargetConflict", "team-a/s", "Secret src/s")

		c.Annotate(older, to, "team-*")
		c.ExpectWarning(older, "TargetConflict", "team-b/s", "Secret other/s")
		held := c.ExpectData(older.In("team-b"), two)

		c.Delete(younger)
		c.Pass(pastDelay)
		Equal(t, "UID after the hand-over", c.ExpectData(held, one).UID, held.UID)
	})
}

func TestMarksAloneBringNoData(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		marks := c.replicate(source).Annotations
		clone := source.In("other").Holding(Map{"k": "cloned"})
		clone.Annotations = marks
		forged := clone.In("team-b").Annotated("state.keyferry.io/source", "src/s", "state.keyferry.io/place", "team-b/s", "state.keyferry.io/deletion-policy", "Keep")
		c.Create(clone, forged)
		c.SetData(source, two)
		c.Pass(time.Hour)
		c.ExpectData(forged, nil)
		before := c.ExpectData(clone, clone.Data)

		c.Annotate(source, to, "team-a, other")
		c.ExpectWarning(source, "TargetConflict", "other/s: the object of that name was made from a copy, but has other data")
		c.ExpectUnchanged(before)

		c.SetData(clone, two)
		got := c.ExpectData(clone, two)
		Equal(t, "UID", got.UID, before.UID)
		Equal(t, "place", got.Annotations["state.keyferry.io/place"], "other/s")
	})
}

func TestCopyIsNeverPushedOn(t *testing.T) {
	run(t, func(c *cluster) {
		replica := c.replicate(Secret("src/s", one, to, "team-a"))
		c.Annotate(replica, to, "other")
		c.ExpectWarning(replica, "RulesOnCopy")
		c.ExpectAbsent(replica.In("other"))
	})
}

func TestProtectedNamespace(t *testing.T) {
	run(t, func(c *cluster) {
		named, globbed := Secret("src/named", one, to, "kube-system"), Secret("src/globbed", one, to, "kube-*")
		c.Create(named, globbed)
		c.Start()
		c.ExpectWarning(named, "PushRefused", "kubectl annotate --overwrite namespace kube-system 'keyferry.io/accept-from=src'")
		c.ExpectNoWarning(globbed)
		Contains(t, c.Status(), "note     Secret src/globbed -> Secret kube-system/globbed")
		c.ExpectAbsent(named.In("kube-system"), globbed.In("kube-system"))

		c.annotateNamespace("kube-system", Map{accept: "src"})
		replica := c.ExpectData(globbed.In("kube-system"), one)

		// Now it is the flag that refuses, and flags never delete.
		c.annotateNamespace("kube-system", nil)
		c.ExpectWarning(globbed, "PushRefused", "protected")
		c.SetData(globbed, two)
		c.Delete(globbed)
		c.Pass(time.Hour)
		c.ExpectUnchanged(replica)
		c.ExpectWarning(replica, "PushRefused", "frozen")
	})
}

func TestAcceptFrom(t *testing.T) {
	run(t, func(c *cluster) {
		c.annotateNamespace("team-a", Map{accept: "platform-*,\n other"})
		c.annotateNamespace("team-b", Map{accept: "*, !src"})
		source := Secret("src/s", one, to, "team-a, team-b")
		c.Create(source, Secret("other/welcome", one, to, "team-*"))
		c.Start()
		c.ExpectWarning(source, "PushRefused", "'keyferry.io/accept-from=platform-*,other,src'", "remove the exclusion")
		c.ExpectRequests("create secrets team-a/welcome", "create secrets team-b/welcome", "event")
	})
}

func TestInvalidAcceptFromFreezesTheNamespace(t *testing.T) {
	for _, annotations := range []Map{{accept: ""}, {accept: "!src"}, {accept: "sr.*"}, {"keyferry.io/accept-form": "other"}} {
		run(t, func(c *cluster) {
			source := Secret("src/s", one, to, "team-*")
			replica := c.replicate(source)
			c.annotateNamespace("team-a", annotations)
			c.ExpectWarning(Named("Namespace", "team-a"), "InvalidAnnotation", "accept-from")
			c.SetData(source, two)
			c.Pass(time.Hour)
			c.ExpectUnchanged(replica)
			c.ExpectData(source.In("team-b"), two)
		})
	}
}

func TestSourceNamespacesFlagFreezes(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		replica := c.replicate(source)
		c.Config.SourceNamespaces = c.Globs("other")
		c.Start()
		c.Edit(source, func(o *Object) { o.Data, o.Annotations[to] = two, "team-b" })
		c.ExpectWarning(source, "PushRefused", "--source-namespaces")
		c.Pass(time.Hour)
		c.ExpectUnchanged(replica)
		c.ExpectAbsent(source.In("team-b"))
	})
}

func TestAtRestItIsSilent(t *testing.T) {
	run(t, func(c *cluster) {
		source, blocked := Secret("src/s", one, to, "team-*"), Secret("src/blocked", one, to, "team-*")
		c.Create(blocked.In("team-a"), blocked.In("team-b"), blocked)
		c.replicate(source)
		c.ExpectSilence()
		logged := len(c.Log())
		c.Annotate(source, "not-copied", "x")
		c.Annotate(blocked, "not-copied", "x")
		c.ExpectRequests()
		Equal(t, "log of syncs that change nothing", c.Log()[logged:], nil)

		c.Start()
		c.ExpectRequests("event") // The Warning is sent once per start.
	})
}

func TestRejectedWritesBackOffAlone(t *testing.T) {
	run(t, func(c *cluster) {
		var attempts atomic.Int32
		c.Refuse("create", "secrets", func(action clienttesting.Action) error {
			if action.GetNamespace() != "team-b" {
				return nil
			}
			attempts.Add(1)
			return apierrors.NewForbidden(corev1.Resource("secrets"), "s", errors.New("exceeded quota: tight, requested: secrets=1"))
		})
		source := Secret("src/s", one, to, "team-*")
		c.replicate(source)
		c.Pass(10 * time.Minute)
		before := attempts.Load()
		c.Pass(10 * time.Minute)
		Equal(t, "attempts in the second ten minutes", attempts.Load()-before, 10)
		Equal(t, "Events", c.Events(source), []string{"Warning WriteFailed: team-b/s: cannot create: refused by the API server with 403 Forbidden, exceeded quota: tight"})
	})
}

func TestContestedCopyIsWrittenSlowly(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		replica := c.replicate(source)
		for i := range 10 {
			c.SetData(source, Map{"k": fmt.Sprint(i)})
			c.ExpectData(replica, Map{"k": fmt.Sprint(i)})
		}
		c.SetData(source, one)
		for range 5 {
			c.ExpectNoWarning(source)
			c.SetData(replica, two)
			c.ExpectData(replica, one)
		}
		c.ExpectWarning(source, "Contested", "team-a/s")

		c.Requests()
		for range 60 {
			c.SetData(replica, two)
			c.Pass(time.Second)
		}
		Equal(t, "writes in a minute", len(c.Requests()), 6)
		c.Pass(2 * time.Minute)
		c.ExpectData(replica, one)
		Lacks(t, c.Metrics(), "keyferry_blocked")
	})
}

func TestMetricsFollowTheSourceAndNotItsCopies(t *testing.T) {
	run(t, func(c *cluster) {
		ca := certtest.NewCA()
		source := Secret("src/s", Map{"ca.crt": ca.PEM}, to, "team-*")
		c.replicate(source)
		Contains(t, c.Metrics(), `keyferry_writes_total{queue="replication",verb="create"} 2`, `workqueue_depth{name="replication"} 0`, "keyferry_leader 1",
			fmt.Sprintf(`keyferry_certificate_expiry_timestamp_seconds{name="s",namespace="src",object_namespace="src"} %g`, float64(ca.X509.NotAfter.Unix())))
		Lacks(t, c.Metrics(), "team-a")
		c.Delete(source)
		c.Pass(time.Second)
		Lacks(t, c.Metrics(), "expiry")
	})
}

func TestSourcesTakeTurns(t *testing.T) {
	run(t, func(c *cluster) {
		for i := range 60 {
			c.Namespaces(fmt.Sprint("wide-", i))
		}
		c.Create(Secret("src/wide", one, to, "wide-*"))
		// Their names sort on both sides of the wide one's, so that without lanes some would wait behind it.
		const narrow = 20
		for i := range narrow {
			c.Create(Secret(fmt.Sprintf("src/%c-narrow-%d", "az"[i%2], i), one, to, fmt.Sprint("wide-", 3*i)))
		}
		c.Workers = 1
		c.Start()
		// Each lane has a key for its source's own rules too, so two rounds serve every narrow source.
		writes := c.Logged("Wrote")
		Equal(t, "writes", len(writes), 60+narrow)
		Lacks(t, fmt.Sprint(writes[narrow+2:]), "narrow")
	})
}

func TestLogAndStatusSayWhyACopyIsDeleted(t *testing.T) {
	for why, unwant := range map[string]func(*cluster, Object){
		"NotSelected: the source no longer selects the namespace":      func(c *cluster, source Object) { c.Annotate(source, to, "team-b") },
		"NotSelected: the source no longer asks for copies":            func(c *cluster, source Object) { c.Unannotate(source, to) },
		"SourceDeleted: the source was deleted":                        func(c *cluster, source Object) { c.Delete(source) },
		"NotAccepted: the namespace no longer accepts copies from src": func(c *cluster, _ Object) { c.annotateNamespace("team-a", Map{accept: "other"}) },
	} {
		run(t, func(c *cluster) {
			source := Secret("src/s", one, to, "team-a")
			c.replicate(source)
			unwant(c, source)
			Contains(t, c.Status(), "delete   Secret src/s -> Secret team-a/s (after 3s)\n           "+why)
			c.Pass(pastDelay)
			writes := c.Logged("Wrote")
			last := writes[len(writes)-1]
			Contains(t, last["action"]+" "+last["reason"]+": "+last["message"], "delete "+why)
		})
	}
}
