package replication_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/sync/replication"
)

func TestWhatLooksLikeASlipAndIsNone(t *testing.T) {
	for name, pairs := range map[string][]string{
		"an optional key":                      {keys, "user, key1, ca.crt"},
		"a key that differs in a digit":        {keys, "user, key1, key2"},
		"a key that is near one that is named": {keys, "user, users, key1"},
		"a made-up key under a foreign prefix": {reflector + "reflection-comment", "x", mittwald + "owner", "y"},
		"a near miss in a disabled dialect":    {kubed + "snyc", ""},
		"a key for a Route, nearly":            {"cert-utils-operator.redhat-cop.io/inject-ca", "x"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Config.Dialects = annotations.Dialects{"reflector", "mittwald", "cert-utils"}
				source := Secret("src/s", Map{"user": "u", "key1": "k"}, to, "team-a, future").Annotated(pairs...)
				Equal(t, "data", c.replicate(source).Data, source.Data)
				c.ExpectNoWarning(source)
				if pairs[0] == keys {
					Contains(t, c.Status(), "KeyMissing: keyferry.io/keys names keys that the source lacks: ")
				}
			})
		})
	}
}

func TestInvalidRuleInAnyDialectCountsAsPresent(t *testing.T) {
	const old = "v1alpha1.replikator.gpuninja.com/"
	viaMittwald, viaReflector := []string{mittwald + "replicate-to", "team-a"}, reflectorSource(reflector+"reflection-auto-namespaces", "team-a")
	for name, test := range map[string]struct {
		valid, slip []string
		says        string
	}{
		"an old list beside a new switch": {[]string{to, "team-a"}, []string{enabled, "true", old + "replicate-to", "team-a", old + "replicate-keys", "k"},
			"change the prefix of " + old + "replicate-to and " + old + "replicate-keys to " + replikator},
		"a misspelt key in replikator's filter": {[]string{to, "team-a"}, []string{replikator + "replicate-keys", "K*, K"}, `did you mean "k"?`},
		"an empty set for reflector":            {viaReflector, []string{reflector + "reflection-auto-namespaces-selector", "env notin ( )"}, "empty set"},
		"a comparison for reflector":            {viaReflector, []string{reflector + "reflection-allowed-namespaces-selector", "tier>1"}, "comparison"},
		"a bad pull beside reflector's push":    {viaReflector, []string{reflector + "reflects", ""}, "is empty"},
		"a bad pull beside mittwald's push":     {viaMittwald, []string{mittwald + "replicate-from", "x"}, "write namespace/name"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, test.valid...)
				replica := c.replicate(source)
				c.Edit(source, func(o *Object) { *o = o.Annotated(test.slip...).Holding(two) })
				c.ExpectWarning(source, "InvalidAnnotation", test.says)
				c.expectAllUnchanged([]Object{replica})
				Equal(t, "namespaces with a copy", c.namespacesWith(source), []string{"team-a"})
			})
		})
	}
}

func TestWarningForAnOldReplikatorNamesEveryOldKey(t *testing.T) {
	const old = "v1alpha1.replikator.gpuninja.com/"
	run(t, func(c *cluster) {
		source := Secret("src/s", one, old+"enabled", "true", old+"replicate-to", "team-a")
		c.Create(source)
		c.Start()
		c.ExpectWarning(source, "UnsupportedAnnotation", "change the prefix of "+old+"enabled and "+old+"replicate-to to")
		c.Annotate(source, enabled, "true", replikatorTo, "team-a")
		c.ExpectData(source.In("team-a"), one)
	})
}

func TestUnwantedCopyWithAnInvalidRuleStays(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a", allowPull, "team-a")
		replica := c.replicate(source)
		c.Annotate(replica, "keyferry.io/pull-form", "src/s")
		c.Unannotate(source, to)
		c.ExpectWarning(replica, "InvalidAnnotation", "did you mean keyferry.io/pull-from?")
		c.expectAllUnchanged([]Object{c.Get(replica)})
		Equal(t, "list", c.prune(false), "Nothing to prune.")

		c.Edit(replica, func(o *Object) {
			delete(o.Annotations, "keyferry.io/pull-form")
			o.Annotations[pullFrom] = "src/s"
		})
		c.SetData(source, two)
		c.Pass(pastDelay)
		Equal(t, "UID", c.ExpectData(replica, two).UID, replica.UID)
	})
}

func TestCloneWithAnInvalidRuleIsNotAdopted(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		clone := source.In("other").Holding(one)
		clone.Annotations = c.replicate(source).Annotated(to, "").Annotations
		c.Create(clone)
		clone = c.Get(clone)
		c.Annotate(source, to, "team-a, other")
		c.ExpectWarning(source, "TargetConflict", "other/s")
		c.expectAllUnchanged([]Object{clone})
	})
}

func TestPredecessorsCopyBecomesAPullTarget(t *testing.T) {
	for name, test := range map[string]struct {
		pushes []string
		old    Object
	}{
		"reflector": {reflectorSource(), Secret("team-a/s", one, reflector+"reflects", "src/s", reflector+"auto-reflects", "True")},
		"kubed":     {[]string{kubed + "sync", ""}, Secret("team-a/s", one, kubed+"origin", "{}").Labelled(kubed+"origin.name", "s", kubed+"origin.namespace", "src")},
	} {
		for _, adopted := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", adopted: ", adopted), func(t *testing.T) {
				run(t, func(c *cluster) {
					source := Secret("src/s", one)
					if adopted {
						source = source.Annotated(test.pushes...)
					}
					c.Create(source, test.old)
					c.Start()
					c.Annotate(test.old, pullFrom, "src/s")
					c.Edit(source, func(o *Object) { o.Annotations, o.Data = Map{allowPull: "team-a"}, two })
					c.Pass(pastDelay)
					Equal(t, "annotations", c.ExpectData(test.old, two).Annotations, Map{pullFrom: "src/s", "state.keyferry.io/pulled-keys": "k"})
				})
			})
		}
	}
}

func TestKubedsCopyThatInheritedAPullIsLeftAlone(t *testing.T) {
	run(t, func(c *cluster) {
		origin := Secret("src/s", one, pullFrom, "other/s")
		orphan := Secret("team-a/s", one, pullFrom, "other/s").Labelled(kubed+"origin.name", "s", kubed+"origin.namespace", "src")
		c.Create(origin, orphan)
		orphan = c.Get(orphan)
		c.Start()
		c.expectAllUnchanged([]Object{orphan})
		c.Unannotate(origin, pullFrom)
	})
}

func TestConsentOnAnObjectWithMarks(t *testing.T) {
	run(t, func(c *cluster) {
		stamped, replica := mittwaldCopy("src/stamped", one, "k").Annotated(allowPull, "team-b"), c.replicate(Secret("src/s", one, to, "team-a"))
		c.Annotate(replica, allowPull, "team-b")
		fromStamped, fromCopy, unnamed := Secret("team-b/a", nil, pullFrom, "src/stamped"), Secret("team-b/b", nil, pullFrom, "team-a/s"), Secret("other/c", nil, pullFrom, "team-a/s")
		c.Create(stamped, fromStamped, fromCopy, unnamed)
		c.ExpectData(fromStamped, one)
		c.ExpectWarning(fromCopy, "SourceUnavailable", "Secret team-a/s is a copy")
		c.ExpectWarning(unnamed, "SourceUnavailable", "does not exist or does not consent")
		c.ExpectData(fromCopy, nil)
	})
}

func TestAdoptionKeepsWhatDoesNotClaimOwnershipAndSaysWhatItRemoves(t *testing.T) {
	const secretType, instance = "argocd.argoproj.io/secret-type", "argocd.argoproj.io/instance"
	run(t, func(c *cluster) {
		source := Secret("src/s", one, mittwald+"replicate-to", "team-a").Labelled(secretType, "repository", instance, "app")
		old := mittwaldCopy("team-a/s", Map{"k": "one", "gone": "x"}, "k,gone").Labelled(secretType, "repository", instance, "app")
		c.Create(source, old)
		Contains(t, c.Status(), "adoption removes the labels "+instance+" and the keys gone")
		c.Start()
		Equal(t, "labels", c.Get(old).Labels, Map{secretType: "repository", managedBy: "keyferry"})
	})
}

func TestMergedCopyKeepsItsOwnKey(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, mittwald+"replicate-to", "team-a")
		replica := c.replicate(source)
		c.SetData(replica, Map{"k": "one", "token": "mine"})
		c.SetData(source, Map{"k": "one", "token": "theirs"})
		c.ExpectWarning(replica, "KeyConflict", "under these keys: token")
		c.SetData(source, two)
		c.ExpectData(replica, Map{"k": "two", "token": "mine"})
	})
}

func TestForgedMarksDoNotShowWhetherASourceExists(t *testing.T) {
	for _, marks := range [][]string{{"state.keyferry.io/dialect", "made-up"}, {"state.keyferry.io/dialect", "kubed"}} {
		run(t, func(c *cluster) {
			c.Config.Dialects, c.Config.SourceNamespaces = annotations.DefaultDialects(), c.Globs("src")
			existing := Secret("kube-system/exists", one)
			c.Create(existing)
			c.Start()
			var lines []string
			for _, name := range []string{"exists", "absent"} {
				forged := copyAt("team-a", one).Annotated("state.keyferry.io/source", "kube-system/"+name).Annotated(marks...)
				c.Create(forged)
				lines = append(lines, c.ExpectWarning(forged, "DialectOff"))
				c.Delete(forged)
				c.Pass(time.Second)
			}
			Equal(t, "the Warning for a source that exists", lines[0], lines[1])
			c.ExpectNoWarning(existing)
		})
	}
}

func TestWarningEndsIfItsSourceAndNamespaceChangeTogether(t *testing.T) {
	for name, changeNamespace := range map[string]func(*cluster){
		"unlabelled": func(c *cluster) { c.unlabel("new") },
		"deleted":    func(c *cluster) { c.Delete(Named("Namespace", "new")) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, selector, "tier=web")
				c.Create(Named("Namespace", "new").Labelled("tier", "web"), source.In("new"), source)
				c.Start()
				c.ExpectWarning(source, "TargetConflict")

				// Both caches have changed before the source's handler looks.
				replication.Inspect(c.Controller(replication.Queue)).WhileHandlerWaits(func(objects informers.Objects, namespaces informers.Cache[*informers.Namespace]) {
					c.Delete(source)
					waitFor(func() bool { return objects.Get(object.Ref{Kind: object.Secret, Namespace: "src", Name: "s"}) == nil })
					changeNamespace(c)
					waitFor(func() bool {
						namespace := namespaces.Get(object.NamespaceRef("new"))
						return namespace == nil || len(namespace.Labels) == 0
					})
				})
				c.Pass(time.Second)
				Lacks(t, c.Metrics(), "keyferry_blocked")
			})
		})
	}
}

// waitFor spins, because the fake clock stands still while a goroutine waits for a lock.
func waitFor(condition func() bool) {
	for !condition() {
		runtime.Gosched()
	}
}

func TestAnnotationsThatCanHaveNoEffectGetANote(t *testing.T) {
	for says, annotations := range map[string][]string{
		"no namespace is both allowed and selected":                                         reflectorSource(reflector+"reflection-allowed-namespaces", "team-a", reflector+"reflection-auto-namespaces", "team-b"),
		`reflection-auto-enabled has no effect unless reflection-allowed is "true"`:         {reflector + "reflection-auto-enabled", "true"},
		`reflection-auto-namespaces has no effect unless reflection-auto-enabled is "true"`: {reflector + "reflection-allowed", "true", reflector + "reflection-auto-namespaces", "team-a"},
		`reflection-allowed-namespaces has no effect unless reflection-allowed is "true"`:   {reflector + "reflection-allowed-namespaces", "team-a"},
		"replication-allowed has no effect unless replication-allowed-namespaces lists":     {mittwald + "replication-allowed", "true"},
		`replication-allowed-namespaces has no effect unless replication-allowed is "true"`: {mittwald + "replication-allowed-namespaces", "team-a"},
		`replicate-to has no effect unless enabled is "true"`:                               {replikatorTo, "team-a"},
		"certs-from-secret has no effect except on a Route":                                 {"cert-utils-operator.redhat-cop.io/certs-from-secret", "x"},
	} {
		run(t, func(c *cluster) {
			c.Create(Secret("src/s", one, annotations...))
			Contains(t, c.Status(), "NoEffect: ", says, "Total: 1 note, 0 in-sync")
		})
	}
}

func TestCopyBesideItsSourceWithAnotherType(t *testing.T) {
	pair := Map{"tls.crt": "c", "tls.key": "k"}
	run(t, func(c *cluster) {
		c.Config.SourceNamespaces = c.Globs("src")
		c.annotateNamespace("team-a", Map{accept: "src"})
		wildcard := Secret("src/wildcard", pair).Typed(corev1.SecretTypeTLS)
		target := Secret("team-a/pulled", nil, pullFrom, "src/wildcard", to, " . ", as, "tls", copyType, " Kubernetes.io/TLS ")
		replica := Named("Secret", "team-a/tls")
		c.Create(wildcard, target)
		c.Start()
		c.ExpectAbsent(replica)

		c.Annotate(wildcard, allowPull, "team-a")
		replica = c.ExpectData(replica, pair)
		Equal(t, "type", replica.Type, corev1.SecretTypeTLS)
		Equal(t, "status", c.Status(), "Total: 2 in-sync\n")

		t.Log("Data that does not fit the type freezes the copy.")
		c.Annotate(target, keys, "tls.crt")
		c.ExpectWarning(target, "TypeMismatch", "needs the keys tls.crt and tls.key")
		c.Edit(target, func(o *Object) { o.Annotations = target.Annotations })
		c.Edit(wildcard, func(o *Object) { o.Type, o.Data = corev1.SecretTypeOpaque, Map{"tls.crt": "", "tls.key": "next"} })
		c.ExpectWarning(target, "SourceUnusable", "tls.crt is empty")
		c.expectAllUnchanged([]Object{replica})

		t.Log("The dot lets nothing cross a boundary, and its copy goes with its source.")
		c.SetData(wildcard, pair)
		c.Annotate(target, to, "., team-b")
		c.ExpectWarning(target, "PushRefused", "--source-namespaces")
		c.ExpectAbsent(replica.In("team-b"))
		c.Delete(target)
		c.Pass(pastDelay)
		c.ExpectAbsent(replica)
	})
}

func TestEmptiedPullTargetDoesNotEmptyItsCopies(t *testing.T) {
	run(t, func(c *cluster) {
		upstream, target := Secret("other/up", one, allowPull, "src"), Secret("src/s", nil, pullFrom, "other/up", to, "team-a")
		c.Create(upstream)
		replica := c.replicate(target)
		Equal(t, "requests", c.Requests(), []string{"create secrets team-a/s", "event", "event", "update secrets src/s"})
		c.Unannotate(upstream, allowPull)
		c.Edit(target, func(o *Object) { o.Annotations, o.Data = target.Annotations, nil })
		c.expectAllUnchanged([]Object{replica})

		t.Log("A source that really has no values is passed on.")
		c.Edit(upstream, func(o *Object) { *o = o.Annotated(allowPull, "src").Holding(Map{"k": ""}) })
		c.ExpectData(replica, Map{"k": ""})
	})
}

func TestReflectorsListsWithNothingInCommonHaveANote(t *testing.T) {
	for auto, allowed := range (Map{"team-a": "team-b", "team-.*": "oth.*", "src,team-a": "src,team-b"}) {
		run(t, func(c *cluster) {
			c.Create(Secret("src/s", one, reflectorSource(reflector+"reflection-auto-namespaces", auto, reflector+"reflection-allowed-namespaces", allowed)...))
			c.Start()
			Contains(t, c.Status(), "no namespace is both allowed and selected")
		})
	}
}

func TestKeyThatItsDialectDoesNotHaveGetsANote(t *testing.T) {
	run(t, func(c *cluster) {
		const dropped = reflector + "secret-reflection-enabled"
		c.Create(Secret("src/old", one, dropped, "true"), ConfigMap("src/old", one, "kubed.appscode.com/watch", "true"))
		c.Create(Secret("src/marked", one, "updater.gpu-ninja.com/template-hash", "1", "cert-utils-operator.redhat-cop.io/java-keystores-creation-timestamp", "1"))
		c.Start()
		Contains(t, c.Status(), dropped, "kubed.appscode.com/watch")
		Lacks(t, c.Status(), "src/marked")
	})
}

func TestUnknownKeyIsOneLineWithASuggestionOnlyIfItIsClose(t *testing.T) {
	for key, suggests := range map[string]bool{"owner": false, "zzz": false, "replicate": true, "pull-form": true, "key": true} {
		run(t, func(c *cluster) {
			source := Secret("src/s", one, "keyferry.io/"+key, "x", pullFrom, "other/s")
			c.Create(source)
			c.Start()
			line := c.ExpectWarning(source, "InvalidAnnotation", key)
			Equal(t, "whether there is a suggestion in "+line, strings.Contains(line, "did you mean"), suggests)
			Equal(t, "lines in "+c.Status(), strings.Count(c.Status(), "is not a known annotation"), 1)
			Equal(t, "series", strings.Count(c.Metrics(), `reason="InvalidAnnotation"} 1`), 1)
		})
	}
}
