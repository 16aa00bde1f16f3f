package restart_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clienttesting "k8s.io/client-go/testing"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/sync/restart"
)

// finishAll finishes rollouts until no more begin, and expects at most the limit to be under way at a time.
func (c *cluster) finishAll(finished, most int) (restarts int) {
	c.T.Helper()
	for {
		c.Pass(pastDelay)
		rolling := c.restarts()[finished:]
		if len(rolling) == 0 {
			return finished
		}
		AtMost(c.T, "rollouts at a time", len(rolling), most)
		c.finish(rolling...)
		finished += len(rolling)
	}
}

func TestRollingNamespaceThatIsSelectedAgainCountsBeforeItHasItsCopy(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-*")
		c.Create(source)
		c.teams(8, source)
		c.Start()
		c.SetData(source, two)
		c.Pass(pastDelay)
		rolling := c.restarts()
		c.Annotate(source, to, "team-*, !"+rolling[0].Namespace)
		c.Delete(source.In(rolling[0].Namespace))

		creation := c.PauseBeforeWrite("replication", source.In(rolling[0].Namespace))
		c.Annotate(source, to, "team-*")
		c.SetData(source, three)
		c.Pass(pastDelay)
		for _, w := range c.restarts() {
			Equal(t, "whether "+w.Namespace+" had a slot already", slices.ContainsFunc(rolling, func(o Object) bool { return o.Namespace == w.Namespace }), true)
		}
		creation.Resume()
		// Each namespace that has a slot has been restarted for both values by now.
		c.finishAll(0, 2*c.Config.MaxRestarts)
	})
}

func TestTakingTheSourceBackWithinTheDelayLiftsNoLimit(t *testing.T) {
	const grant = "keyferry.io/grant-pull"
	setGrant := func(c *cluster, value string) {
		c.EditNamespace("src", func(n *corev1.Namespace) { n.Annotations = Map{grant: value} })
	}
	for name, test := range map[string]struct {
		annotations []string
		takeBack    func(c *cluster, source Object)
	}{
		"replicate-to is removed":  {[]string{to, "team-*"}, func(c *cluster, source Object) { c.Unannotate(source, to) }},
		"replicate-to is narrowed": {[]string{to, "team-*"}, func(c *cluster, source Object) { c.Annotate(source, to, "team-[01]") }},
		"the source is deleted":    {[]string{to, "team-*"}, func(c *cluster, source Object) { c.Delete(source) }},
		"allow-pull is removed":    {[]string{allowPull, "*"}, func(c *cluster, source Object) { c.Unannotate(source, allowPull) }},
		"the grant is withdrawn":   {nil, func(c *cluster, _ Object) { setGrant(c, "s=a") }},
	} {
		for _, changesLeader := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", with a new leader: ", changesLeader), func(t *testing.T) {
				run(t, func(c *cluster) {
					source := Secret("src/s", one, test.annotations...)
					if test.annotations == nil {
						setGrant(c, "s=team-*")
					}
					c.Create(source)
					for _, w := range c.teams(8, source) {
						if source.Annotations[to] == "" {
							c.Create(Secret(w.Namespace+"/s", one, pullFrom, source.Path()))
						}
					}
					c.Start()
					c.SetData(source, two)
					c.Pass(delay / 2)
					test.takeBack(c, source)
					most := c.Config.MaxRestarts
					if changesLeader {
						c.Start()
						// It cannot know whom the source has served, so those that it no longer serves have slots of their own.
						if strings.Contains(name, "narrowed") {
							most *= 2
						}
					}
					Equal(t, "restarts", c.finishAll(0, most), 8)
					c.Stop()
				})
			})
		}
	}
}

func TestTwoRotationsDoNotWaitForEachOther(t *testing.T) {
	run(t, func(c *cluster) {
		first, second := Secret("src/one", one, to, "team-*"), Secret("src/two", one, to, "team-*")
		c.Create(first, second)
		teams := c.teams(4, first, second)
		c.Start()
		t.Log("Two namespaces roll for each.")
		for source, namespaces := range map[*Object]string{&first: "team-[01]", &second: "team-[23]"} {
			c.Edit(*source, func(o *Object) { *o = o.Holding(two).Annotated(to, namespaces) })
		}
		c.expectRestarts(4)
		for _, source := range []Object{first, second} {
			c.Edit(source, func(o *Object) { *o = o.Holding(three).Annotated(to, "team-*") })
		}
		c.expectRestarts(4)
		c.finish(teams...)
		Equal(t, "restarts", c.finishAll(4, c.Config.MaxRestarts), 8)
		Equal(t, "whether the status is settled", c.Preview().Settled(), true)
	})
}

func TestNamespacesThatOnlyNameASourceHoldUpNoneThatItServes(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "a")
		for _, tenant := range c.teams(3, source) {
			c.Create(Secret(tenant.Namespace+"/s", one, pullFrom, source.Path()))
		}
		c.Start()
		for i := range 3 {
			c.SetData(source.In(fmt.Sprint("team-", i)), two)
		}
		c.stick(c.expectRestarts(2)...)

		c.Create(source)
		c.Pass(time.Second)
		w := c.deploy(web("a"), source)
		c.expectRestarts(2)
		c.SetData(source, two)
		Equal(t, "the last restart", c.expectRestarts(3)[2].Path(), w.Path())
	})
}

func TestTenantCannotTellWhetherASourceExists(t *testing.T) {
	// Signatures and tags differ with the key and the UID, so only their number and length are compared.
	random := regexp.MustCompile(`[\w-]{12,}`)
	var seen [2][]string
	for i, exists := range []bool{false, true} {
		run(t, func(c *cluster) {
			source, target := Secret("src/s", one, to, "team-*"), Secret("a/s", one, pullFrom, "src/s")
			c.teams(3, source)
			c.Create(target)
			c.Pass(time.Second)
			w := c.deploy(web("a"), target)
			if exists {
				c.Create(source)
			}
			c.Start()
			if exists {
				c.SetData(source, two)
			}
			c.Pass(pastDelay)
			c.SetData(target, three)
			for range 20 {
				c.Pass(time.Second)
				for _, mark := range []string{rolloutKey, usedData} {
					seen[i] = append(seen[i], random.ReplaceAllStringFunc(c.deployment(w).Annotations[mark], func(tag string) string { return fmt.Sprint(len(tag)) }))
				}
				seen[i] = slices.Concat(seen[i], c.Events(w), c.Events(target))
			}
			c.ExpectEvent(w, "Restarted")
		})
	}
	Equal(t, "what the tenant sees", seen[1], seen[0])
}

func TestDelayEnds(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.MaxRestarts = 1
		source, busy := Secret("src/s", one, to, "*"), ConfigMap("a/busy", one)
		c.Create(source, busy)
		w := c.deploy(web("a"), source, busy)
		c.Start()
		keepChanging := func(d time.Duration) {
			for end := time.Now().Add(d); time.Now().Before(end); c.Pass(time.Second / 2) {
				c.SetData(busy, Map{"k": time.Now().String()})
			}
		}
		c.SetData(source, two)
		keepChanging(restart.HeldAfter*delay + time.Second)
		Equal(t, "restarts", len(c.restarts()), 1)

		t.Log("Its finished rollout gives the slot up, though it has another restart ahead.")
		other := c.teams(1, source)[0]
		c.finish(w)
		c.SetData(source, three)
		keepChanging(pastDelay)
		c.ExpectEvent(other, "Restarted")
	})
}

func TestHeldRestartsAreOneLineUnderTheirSource(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-*")
		c.Create(source)
		c.teams(27, source)
		c.Start()
		c.SetData(source, two)
		c.stick(c.expectRestarts(2)...)
		c.Pass(restart.HeldAfter * delay)
		status := c.Status()
		Contains(t, status, "rolling  Secret src/s -> Deployment", "held     Secret src/s -> Deployment", "more", "blocked  Secret src/s")
		AtMost(t, "lines in\n"+status, strings.Count(status, "\n"), 10)
		Equal(t, "next commands", c.Preview().NextCommands(), []string{"explain secret/s -n src"})
	})
}

func TestNamespaceThatGetsItsRoleRestartsNothing(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Namespaces = []string{"system", "a"}
		secret := Secret("a/s", one)
		c.Create(secret)
		w := c.deploy(web("a"), secret)
		c.edit(w, func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].EnvFrom[0].SecretRef.Optional = new(true)
		})
		c.finish(w)
		c.Start()
		c.Stop()
		marks := c.deployment(w).Annotations

		refusedUntil := time.Now().Add(time.Minute)
		c.Refuse("list", "secrets", func(action clienttesting.Action) error {
			if action.GetNamespace() == "a" && time.Now().Before(refusedUntil) {
				return apierrors.NewForbidden(action.GetResource().GroupResource(), "", nil)
			}
			return nil
		})
		c.Start()
		for range 30 {
			c.expectRestarts(0)
			Equal(t, "annotations", c.deployment(w).Annotations, marks)
		}
		c.SetData(secret, two)
		c.expectRestarts(1)
	})
}

func TestRestartsWaitForTheListOfNamespaces(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, "keyferry.io/replicate-to-selector", "!none")
		c.Create(source)
		teams := c.teams(6, source)
		c.Start()
		c.SetData(source, two)
		c.ExpectData(source.In(teams[0].Namespace), two)
		c.Stop()

		failsUntil := time.Now().Add(time.Minute)
		c.Refuse("list", "namespaces", func(clienttesting.Action) error {
			if time.Now().Before(failsUntil) {
				return apierrors.NewServiceUnavailable("not yet")
			}
			return nil
		})
		c.Start()
		c.expectRestarts(0)
		c.Pass(3 * time.Minute)
		c.expectRestarts(2)
	})
}
