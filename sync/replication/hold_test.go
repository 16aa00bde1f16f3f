package replication_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/prune"
	"github.com/keyferry/keyferry/internal/object"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

const pendingSeries = `keyferry_pending_deletions{name="s",namespace="src",object_namespace="src"} `

// fanOut starts keyferry with a brake at 3, and a source that has a copy in each of count namespaces app-N.
func (c *cluster) fanOut(count int, source Object) []Object {
	c.T.Helper()
	c.Config.MaxDeletes = 3
	for i := range count {
		c.Create(Named("Namespace", fmt.Sprint("app-", i)).Labelled("env", "prod"))
	}
	c.Create(source)
	c.Start()
	copies := make([]Object, count)
	for i := range copies {
		copies[i] = c.Get(source.In(fmt.Sprint("app-", i)))
	}
	return copies
}

func (c *cluster) expectAllUnchanged(copies []Object) {
	c.T.Helper()
	c.Pass(time.Hour)
	for _, replica := range copies {
		Equal(c.T, replica.String(), c.Get(replica), replica)
	}
}

func (c *cluster) unlabel(namespace string) {
	c.EditNamespace(namespace, func(n *corev1.Namespace) { n.Labels = nil })
}

// prune does what keyferry prune does, and returns what it lists.
func (c *cluster) prune(yes bool) string {
	c.T.Helper()
	var text strings.Builder
	c.Command(func(ctx context.Context, w *kfsync.Wiring) {
		list, err := prune.Plan(ctx, w.Functions)
		c.Must(err)
		c.Must(list.WriteText(&text))
		if yes {
			Equal(c.T, "failures", list.Apply(ctx, c.Client, &text), 0)
		}
	})
	return strings.Join(strings.Fields(text.String()), " ")
}

func TestListThatMatchesNoNamespaceDeletesNothing(t *testing.T) {
	const asGlob = `it would match as a glob, but it takes regular expressions`
	for name, test := range map[string]struct {
		others                 []string
		key, right, slip, says string
	}{
		"native":                     {key: to, right: "app-*", slip: "pap-*, !app-0"},
		"replikator":                 {others: []string{enabled, "true"}, key: replikatorTo, right: "app-*", slip: "ap"},
		"mittwald":                   {key: mittwald + "replicate-to", right: "app-.*", slip: "app-*", says: asGlob},
		"reflector's automatic list": {others: reflectorSource(), key: reflector + "reflection-auto-namespaces", right: "app-.*", slip: "app-*", says: asGlob},
		"reflector's allowed list":   {others: reflectorSource(), key: reflector + "reflection-allowed-namespaces", right: "app-.*", slip: "apps"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, test.others...).Annotated(test.key, test.right)
				copies := c.fanOut(2, source)
				c.Edit(source, func(o *Object) { *o = o.Annotated(test.key, test.slip).Holding(two) })
				line := c.ExpectWarning(source, "NothingSelected", test.key+" matches no namespace", test.says, "holds 2 copies",
					"correct the list", "deletion-policy=Delete", "keyferry prune secret/s -n src")
				Equal(t, "whether it speaks of globs", strings.Contains(line, "glob"), test.says != "")
				c.expectAllUnchanged(copies)
				Equal(t, "number of Events", len(c.Events(source)), 1)
				Contains(t, c.Metrics(), pendingSeries+"2")
				Contains(t, c.Status(), "held     Secret src/s -> Secret app-0/s, app-1/s", "2 held, 1 blocked")

				c.Annotate(source, test.key, test.right)
				Equal(t, "UID", c.ExpectData(copies[0], two).UID, copies[0].UID)
				Lacks(t, c.Metrics(), "keyferry_blocked", "keyferry_pending_deletions")
			})
		})
	}
}

func TestNamespaceThatDoesNotExistYetIsANote(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "future")
		c.Create(source)
		c.Start()
		Contains(t, c.Status(), "note     Secret src/s\n           NothingSelected: keyferry.io/replicate-to matches no namespace")
		c.Namespaces("future")
		c.ExpectData(source.In("future"), one)
		c.ExpectNoWarning(source)
	})
}

func TestNothingSelectedFollowsTheNamespaces(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a", delay, "1m")
		replica := c.replicate(source)
		c.Annotate(source, to, "new-*")
		c.ExpectWarning(source, "NothingSelected")

		t.Log("The hold ends when the list matches, and begins again if that namespace goes during the delay.")
		c.Namespaces("new-1")
		c.Pass(30 * time.Second)
		Lacks(t, c.Metrics(), "keyferry_blocked")
		c.Delete(source.In("new-1"))
		c.Delete(Named("Namespace", "new-1"))
		c.expectAllUnchanged([]Object{replica})

		c.Namespaces("new-2")
		c.Pass(59 * time.Second)
		c.Get(replica)
		c.Pass(time.Second)
		c.ExpectAbsent(replica)
	})
}

func TestBrakeHoldsMoreThanItsLimit(t *testing.T) {
	for name, unwant := range map[string]func(*cluster, Object){
		"a mistyped selector":         func(c *cluster, source Object) { c.Annotate(source, selector, "env=production") },
		"a removed annotation":        func(c *cluster, source Object) { c.Unannotate(source, selector) },
		"another name for the copies": func(c *cluster, source Object) { c.Annotate(source, as, "renamed") },
		"a deleted source":            func(c *cluster, source Object) { c.Delete(source) },
		"namespaces relabelled within the delay": func(c *cluster, _ Object) {
			for i := range 4 {
				c.unlabel(fmt.Sprint("app-", i))
				c.Pass(600 * time.Millisecond)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, selector, "env=prod")
				copies := c.fanOut(4, source)
				unwant(c, source)
				c.ExpectWarning(source, "DeletionHeld", "4 copies are no longer wanted", "--max-deletes=3", "deletion-policy=Delete", "keyferry prune secret/s -n src")
				c.expectAllUnchanged(copies)
				Equal(t, "number of Events", len(c.Events(source)), 1)
				Contains(t, c.Metrics(), pendingSeries+"4")

				c.StandBy()
				c.Lead()
				c.expectAllUnchanged(copies)
				c.Config.DeletionDelay = 0
				c.Start()
				c.expectAllUnchanged(copies)
				c.ExpectWarning(source, "DeletionHeld")
				Contains(t, c.Status(), "held     Secret src/s -> Secret app-0/s, app-1/s, app-2/s and 1 more", "4 held, 1 blocked")
				c.ExpectSilence()
			})
		})
	}
}

func TestBrakeLetsItsLimitGoWithOneEvent(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "app-*")
		copies := c.fanOut(4, source)
		c.Annotate(source, to, "app-3")
		c.Pass(time.Second)
		Contains(t, c.Metrics(), pendingSeries+"3")
		c.Pass(pastDelay)
		c.ExpectAbsent(copies[:3]...)
		Equal(t, "Events", c.Events(source), []string{
			"Normal CopiesDeleted: Deleted 3 copies. app-0/s, app-1/s, app-2/s: the source no longer selects the namespace, or gives its copies another name"})
		Lacks(t, c.Metrics(), "keyferry_pending_deletions")
	})
}

func TestBrakeHoldsEvenWithoutADelay(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.DeletionDelay = 0
		source := Secret("src/s", one, selector, "env=prod")
		copies := c.fanOut(40, source)
		c.Annotate(source, selector, "env=production")
		c.expectAllUnchanged(copies)
	})
}

func TestHeldCopiesAreNotUpdatedReleasedOrHandedOver(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "app-*")
		copies := c.fanOut(4, source)
		c.Annotate(copies[0], pullFrom, "other/s")
		copies[0] = c.Get(copies[0])
		rival := Secret("other/s", two, to, "app-1", allowPull, "*")
		c.Create(rival)
		c.Edit(source, func(o *Object) { *o = o.Annotated(to, "team-a").Holding(Map{"k": "three"}) })
		c.expectAllUnchanged(copies)

		Equal(t, "list", c.prune(false), "COPY SOURCE STAYS BECAUSE ACTION "+
			"Secret app-0/s src/s DeletionHeld release Secret app-1/s src/s DeletionHeld hand over to other/s "+
			"Secret app-2/s src/s DeletionHeld delete Secret app-3/s src/s DeletionHeld delete")
		c.expectAllUnchanged(copies)

		c.prune(true)
		c.ExpectAbsent(copies[2:]...)
		for _, replica := range copies[:2] {
			Equal(t, "UID", c.ExpectData(replica, two).UID, replica.UID)
		}
		c.ExpectEvent(source, "CopiesDeleted: Deleted 2 copies", "keyferry prune")
	})
}

func TestWaysToEndAHold(t *testing.T) {
	slips := map[string][]string{"DeletionHeld": {to, "team-a"}, "NothingSelected": {to, "nowhere"}}
	for name, end := range map[string]func(*cluster, Object){
		"the source states Delete": func(c *cluster, source Object) { c.Annotate(source, policy, "delete") },
		"the source states Delete and is deleted at once": func(c *cluster, source Object) {
			c.Annotate(source, policy, "Delete")
			c.Delete(source)
		},
		"prune": func(c *cluster, _ Object) { c.prune(true) },
	} {
		for reason, slip := range slips {
			t.Run(reason+", "+name, func(t *testing.T) {
				run(t, func(c *cluster) {
					source := Secret("src/s", one, to, "app-*")
					copies := c.fanOut(5, source)
					c.Annotate(source, slip...)
					c.ExpectWarning(source, reason)
					end(c, source)
					c.Pass(pastDelay)
					c.ExpectAbsent(copies...)
					Lacks(t, c.Metrics(), "keyferry_blocked", "keyferry_pending_deletions")
				})
			})
		}
	}
}

func TestHoldEndsWhenFewEnoughAreUnwanted(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, selector, "env=prod")
		copies := c.fanOut(5, source)
		for _, replica := range copies {
			c.unlabel(replica.Namespace)
		}
		c.Pass(time.Hour)
		c.EditNamespace("app-0", func(n *corev1.Namespace) { n.Labels = Map{"env": "prod"} })
		c.ExpectWarning(source, "DeletionHeld", "4 copies")

		t.Log("The delay starts again, which leaves time to correct the others.")
		c.Delete(copies[1])
		c.Pass(2 * time.Second)
		c.Get(copies[2])
		c.Pass(2 * time.Second)
		c.ExpectAbsent(copies[1:]...)
		c.ExpectUnchanged(copies[0])
	})
}

func TestBrakeCountsEachSourceAndOnlyWhatWouldGo(t *testing.T) {
	run(t, func(c *cluster) {
		source, other := Secret("src/s", one, to, "app-*"), ConfigMap("src/s", one, to, "app-0, app-1")
		c.Create(other)
		copies := c.fanOut(5, source)
		c.EditNamespace("app-3", func(n *corev1.Namespace) { n.Status.Phase = corev1.NamespaceTerminating })
		c.Annotate(copies[4], "state.keyferry.io/deletion-policy", "Keep", "keyferry.io/pull-form", "x")
		c.Delete(source)
		c.Delete(other)
		c.Pass(time.Second)
		Contains(t, c.Metrics(), pendingSeries+"5")
		c.Pass(pastDelay)
		c.ExpectAbsent(copies[0], copies[1], copies[2], other.In("app-0"), other.In("app-1"))
	})
}

func TestCounterLooksOnlyAtTheCopiesThatChanged(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, selector, "env=prod")
		c.fanOut(6, source)
		c.Annotate(source, selector, "env=production")
		c.Command(func(ctx context.Context, w *kfsync.Wiring) {
			r := inspect(w)
			leaving := func(changed ...object.Ref) int {
				count, err := r.CountLeaving(ctx, harness.RefOf(source), changed...)
				c.Must(err)
				return count
			}
			Equal(t, "first count", leaving(), 6)
			// No handler runs here, so only a pass over all the copies would find the second deletion.
			c.Delete(source.In("app-0"))
			c.Delete(source.In("app-1"))
			c.Pass(time.Second)
			Equal(t, "count after one change", leaving(harness.RefOf(source.In("app-0"))), 5)
		})
	})
}

func TestMissingSourceDelay(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-*", missingDelay, "1h")
		replica := c.replicate(source)
		Equal(t, "mark", replica.Annotations["state.keyferry.io/missing-source-delay"], "1h0m0s")
		c.Annotate(source, to, "team-a")
		c.Pass(pastDelay)
		c.ExpectAbsent(source.In("team-b"))

		c.Delete(source)
		c.Start()
		c.Pass(59 * time.Minute)
		c.ExpectUnchanged(replica)
		Contains(t, c.Status(), "(after 3600s)")
		c.Pass(time.Minute)
		c.ExpectAbsent(replica)
	})
}

func TestLastRetentionOfADeletedSourceHolds(t *testing.T) {
	for name, test := range map[string]struct {
		annotations  []string
		staysForEver bool
	}{
		"Keep":                         {[]string{policy, "Keep"}, true},
		"a mistyped Keep":              {[]string{policy, "Kep"}, true},
		"a misspelt key":               {[]string{"keyferry.io/deletion-polcy", "Keep"}, true},
		"a delay":                      {[]string{delay, "90m"}, false},
		"a delay for a missing source": {[]string{missingDelay, "90m"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Config.DeletionDelay = 0
				source := Secret("src/s", one, to, "app-*")
				copies := c.fanOut(30, source)
				c.Config.MaxDeletes = 0
				c.Start()
				c.Annotate(source, test.annotations...)
				c.Delete(source)
				c.Pass(time.Minute)
				c.Start()
				c.Pass(time.Hour)
				for _, replica := range copies {
					c.Get(replica)
				}
				c.Pass(time.Hour)
				_, exists := c.Find(copies[0])
				Equal(t, "whether a copy stays for ever", exists, test.staysForEver)
			})
		})
	}
}

func TestPlaceOfADeletedSourceIsKept(t *testing.T) {
	source, rival := Secret("src/s", one, to, "team-*", missingDelay, "1h"), Secret("other/s", two, to, "src, team-*")
	start := func(c *cluster) Object {
		replica := c.replicate(source)
		c.Create(rival)
		c.Delete(source)
		c.Pass(59 * time.Minute)
		c.ExpectAbsent(source)
		return replica
	}
	t.Run("until it returns", func(t *testing.T) {
		run(t, func(c *cluster) {
			replica := start(c)
			c.Create(source)
			c.expectAllUnchanged([]Object{replica})
		})
	})
	t.Run("until its copies go", func(t *testing.T) {
		run(t, func(c *cluster) {
			replica := start(c)
			c.Pass(time.Minute)
			c.ExpectData(source, two)
			c.ExpectData(replica, two)
		})
	})
	t.Run("while its copies are held", func(t *testing.T) {
		run(t, func(c *cluster) {
			c.Config.MaxDeletes = 1
			start(c)
			c.Pass(24 * time.Hour)
			c.ExpectAbsent(source)
			c.prune(true)
			c.ExpectData(source, two)
		})
	})
	t.Run("not for forged marks", func(t *testing.T) {
		run(t, func(c *cluster) {
			forged := copyAt("team-a", one).Annotated("state.keyferry.io/deletion-delay", "1000h")
			c.Create(forged, rival.Annotated(to, "src"))
			c.Start()
			c.Pass(pastDelay)
			c.ExpectData(source, two)
			c.Delete(forged)
		})
	})
}

func TestMovedSourceKeepsItsCopies(t *testing.T) {
	for _, count := range []int{3, 8} {
		t.Run(fmt.Sprint(count, " copies"), func(t *testing.T) {
			run(t, func(c *cluster) {
				rules := []string{to, "app-*, src", "keyferry.io/copy-labels", "team"}
				source := Secret("src/s", one, rules...).Labelled("team", "x")
				copies := c.fanOut(count, source)
				c.Annotate(copies[1], rules...)
				c.Delete(source)
				c.Pass(pastDelay)
				if count > c.Config.MaxDeletes {
					Contains(t, c.prune(true), "Secret app-1/s src/s DeletionHeld release", "Secret app-7/s src/s DeletionHeld hand over to app-1/s")
				}

				c.SetData(copies[1], two)
				for _, replica := range copies {
					got := c.ExpectData(replica, two)
					Equal(t, "UID and label", []string{string(got.UID), got.Labels["team"]}, []string{string(replica.UID), "x"})
				}
				Equal(t, "source of the copy in the old place", c.ExpectData(source, two).Annotations["state.keyferry.io/source"], "app-1/s")
				Lacks(t, fmt.Sprint(c.Get(copies[1]).ObjectMeta), "state.keyferry.io", managedBy)
			})
		})
	}
}

func TestCopysUserCannotDelayTheOtherCopies(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-*")
		replica := c.replicate(source)
		c.Stop()
		c.Delete(source)
		c.Annotate(replica, to, "*", "state.keyferry.io/deletion-delay", "1000h")
		c.Start()
		c.Pass(pastDelay)
		c.ExpectAbsent(source.In("team-b"))
		c.Delete(replica)
	})
}

func TestWhatPruneLeavesAlone(t *testing.T) {
	run(t, func(c *cluster) {
		refused, inDisabledDialect := Secret("other/refused", one, to, "team-a"), Secret("src/kubed", one, kubed+"sync", "")
		invalid, waiting := Secret("src/invalid", one, to, "team-a"), Secret("src/waiting", one, to, "team-a", delay, "1h")
		kept, withOwnKeys := Secret("src/kept", one, to, "team-a", policy, "Keep"), Secret("src/merged", one, mittwald+"replicate-to", "team-a", policy, "Keep")
		c.Create(refused, inDisabledDialect, invalid, waiting, kept, withOwnKeys, replikatorCopy(one))
		c.Start()
		c.SetData(withOwnKeys.In("team-a"), Map{"k": "one", "own": "mine"})
		c.Annotate(invalid, to, "")
		for _, source := range []Object{waiting, kept, withOwnKeys} {
			c.Delete(source)
		}
		c.Config.SourceNamespaces, c.Config.Dialects = c.Globs("src"), annotations.Dialects{"replikator", "mittwald"}
		c.Start()

		Equal(t, "list", c.prune(true), "COPY SOURCE STAYS BECAUSE ACTION Secret team-a/merged src/merged Kept release Secret team-a/kept src/kept Kept delete")
		c.ExpectAbsent(kept.In("team-a"))
		c.ExpectData(withOwnKeys.In("team-a"), Map{"own": "mine"})
	})
}

func TestRefusedSourceThatIsDeletedHasOneWarning(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "app-*")
		copies := c.fanOut(5, source)
		c.Config.SourceNamespaces = c.Globs("*, !src")
		c.Start()
		c.Delete(source)
		Lacks(t, c.ExpectWarning(source, "PushRefused", "and 2 more", "keyferry prune secret/s -n src"), "add it to")
		c.expectAllUnchanged(copies)
		Equal(t, "series", strings.Count(c.Metrics(), "keyferry_blocked{"), 1)
		Equal(t, "entries in status", strings.Count(c.Status(), "  blocked "), 1)

		c.prune(true)
		c.ExpectAbsent(copies...)
		Lacks(t, c.Metrics(), "keyferry_blocked")
	})
}

func TestBrakeHoldsWhileANamespaceIsUnknown(t *testing.T) {
	for _, changesLeader := range []bool{false, true} {
		run(t, func(c *cluster) {
			refusing := RefuseIn(&c.Fake.Fake)
			c.Config.Namespaces = []string{"src", "team-a", "app-0", "app-1", "app-2", "app-3", "app-4"}
			source := Secret("src/s", one, to, "app-*")
			copies := c.fanOut(5, source)
			c.Probe()
			c.Annotate(source, to, "team-a")
			c.ExpectWarning(source, "DeletionHeld", "5 copies")

			refusing.Set("app-0", "app-1", "app-2")
			if changesLeader {
				c.Start()
			}
			c.expectAllUnchanged(copies)
			c.ExpectWarning(source, "DeletionHeld", "2 copies", "namespaces that it cannot read")
			refusing.Set()
			c.expectAllUnchanged(copies)
			c.ExpectWarning(source, "DeletionHeld", "5 copies")
		})
	}
}

func TestFewUnwantedCopiesGoThoughANamespaceIsUnknown(t *testing.T) {
	run(t, func(c *cluster) {
		RefuseIn(&c.Fake.Fake).Set("other")
		c.Config.Namespaces = []string{"src", "other", "app-0", "app-1", "app-2"}
		source := Secret("src/s", one, to, "app-*")
		copies := c.fanOut(3, source)
		c.Annotate(source, to, "app-0")
		c.Pass(pastDelay)
		c.ExpectAbsent(copies[1:]...)
		c.Stop()
	})
}

func TestPruneLeavesACopyThatIsWantedAgainAfterItWasListed(t *testing.T) {
	correctSource := func(c *cluster, source Object) { c.Annotate(source, selector, "env") }
	correctNamespace := func(c *cluster, _ Object) {
		c.EditNamespace("app-0", func(n *corev1.Namespace) { n.Labels = Map{"env": "dev"} })
	}
	for name, test := range map[string]struct {
		correct       func(*cluster, Object)
		isWatchBehind bool
	}{
		"by its source":    {correct: correctSource},
		"by its namespace": {correct: correctNamespace},
		"by its source, before the watch shows it": {correct: correctSource, isWatchBehind: true},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, selector, "env=prod")
				copies := c.fanOut(5, source)
				c.Stop()
				c.Annotate(source, selector, "env=dev")
				if test.isWatchBehind {
					c.Fake.PrependWatchReactor("secrets", clienttesting.DefaultWatchReactor(watch.NewRaceFreeFake(), nil))
				}
				c.Command(func(ctx context.Context, w *kfsync.Wiring) {
					list, err := prune.Plan(ctx, w.Functions)
					c.Must(err)
					test.correct(c, source)
					c.Pass(time.Second)
					var said strings.Builder
					list.Apply(ctx, c.Client, &said)
					Contains(t, said.String(), copies[0].String(), "changed after it was listed")
				})
				c.ExpectUnchanged(copies[0])
			})
		})
	}
}

func TestHoldWithinTheMissingSourceDelayAdvisesNothingDestructive(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "app-*", missingDelay, "1h")
		c.fanOut(5, source)
		c.Delete(source)
		until := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
		Lacks(t, c.ExpectWarning(source, "DeletionHeld", "wait for it until "+until, "create it again"), "prune")
		Lacks(t, c.Status()+fmt.Sprint(c.Preview().NextCommands()), "prune")
		c.Pass(time.Hour)
		c.ExpectWarning(source, "DeletionHeld", "keyferry prune")
	})
}

func TestNoCopyGoesOnACountOfAnotherVersionOfItsSource(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.MaxDeletes = 1
		source := Secret("src/s", one, to, "other")
		c.Create(source, copyAt("team-a", one), copyAt("team-b", one))
		c.Command(func(ctx context.Context, w *kfsync.Wiring) {
			// The count finds no unwanted copy, and so no hold, while the plan still takes its own copy for unwanted.
			decided, err := inspect(w).DecideAround(ctx, harness.RefOf(source), harness.RefOf(source.In("team-a")), func() {
				before := w.Caches.Objects().Get(harness.RefOf(source))
				c.Annotate(source, to, "team-*")
				waitFor(func() bool { return w.Caches.Objects().Get(harness.RefOf(source)) != before })
			})
			c.Must(err)
			Equal(t, "decision", decided, "")
		})
	})
}
