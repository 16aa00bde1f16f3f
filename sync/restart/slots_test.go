package restart_test

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/sync/restart"
)

func TestRotationReachesAllAFewAtATime(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-*")
		c.Create(source)
		c.teams(7, source)
		c.Start()
		c.SetData(source, two)
		for done := 0; done < 7; done++ {
			rolling := c.expectRestarts(min(7, done+2))
			if done%3 == 0 {
				c.Start()
				c.expectRestarts(len(rolling))
			}
			c.finish(rolling[done])
		}
		names := sets.New[string]()
		for _, w := range c.expectRestarts(7) {
			names.Insert(w.Path())
		}
		Equal(t, "workloads", len(names), 7)
		c.ExpectNoWarning(source)
	})
}

func TestBadValueStopsAndItsCorrectionGoesToTheStuckFirst(t *testing.T) {
	for name, test := range map[string]struct {
		correction Map
		restarts   int
	}{"a new value": {three, 2 + 5}, "the old value": {one, 2 + 2}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, to, "team-*")
				c.Create(source)
				c.teams(5, source)
				c.Start()
				c.SetData(source, two)
				stuck := c.expectRestarts(2)
				c.ExpectNoWarning(source)
				c.Pass(restart.HeldAfter * delay)
				c.ExpectWarning(source, "RestartsHeld", "3 more of its namespaces", stuck[0].String(), stuck[1].String())
				Contains(t, c.Status(), "held     Secret src/s", "Total: 2 rolling, 3 held, 1 blocked")
				c.ExpectConverged()

				c.SetData(source, test.correction)
				c.Pass(time.Second)
				for _, w := range c.expectRestarts(4)[2:] {
					Equal(t, fmt.Sprint("whether ", w, " was stuck"), w.Path() == stuck[0].Path() || w.Path() == stuck[1].Path(), true)
				}
				for range 3 {
					c.finish(c.restarts()...)
				}
				c.expectRestarts(test.restarts)
				Lacks(t, c.Metrics(), "keyferry_blocked")
			})
		})
	}
}

func TestPanicDoesNotReleaseABadValue(t *testing.T) {
	for name, react := range map[string]func(c *cluster, source Object){
		"the source is deleted":      func(c *cluster, source Object) { c.Delete(source) },
		"its annotation is removed":  func(c *cluster, source Object) { c.Unannotate(source, to) },
		"its annotation is mistyped": func(c *cluster, source Object) { c.Annotate(source, to, "team-.*") },
		"another replica leads":      func(c *cluster, _ Object) { c.StandBy(); c.Lead() },
		"the stuck ones lose health": func(c *cluster, _ Object) {
			c.edit(c.restarts()[0], func(d *appsv1.Deployment) { d.Status.AvailableReplicas = 0 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, to, "team-*")
				c.Create(source)
				c.teams(5, source)
				c.Start()
				c.SetData(source, two)
				c.expectRestarts(2)
				react(c, source)
				c.Pass(10 * time.Minute)
				c.expectRestarts(2)
				c.Stop()
			})
		})
	}
}

func TestCopiesPullsAndBundlesCountForOneSource(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", Map{"ca.crt": certtest.NewCA().PEM}, to, "team-0", allowPull, "*")
		c.teams(4, source)
		c.Create(source, Secret("team-1/s", nil, "keyferry.io/pull-from", "src/s"), Secret("team-2/s", nil, "keyferry.io/inject-ca-from", "src/s"),
			Secret("a/s", nil, "keyferry.io/pull-from", "src/s", to, "team-3"))
		c.deploy(web("src"), source)
		c.Config.MaxRestarts = 1
		c.Start()
		// The targets are filled after the first sight, which may restart some.
		for range 5 {
			c.Pass(pastDelay)
			c.finish(c.restarts()...)
		}
		before := len(c.restarts())

		c.SetData(source, Map{"ca.crt": certtest.NewCA().PEM})
		for i := range 5 {
			c.finish(c.expectRestarts(before + i + 1)[before+i])
		}
	})
}

func TestSlotsAreCountedByNamespaceAndBySource(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.MaxRestarts = 1
		source, other := Secret("src/s", one, to, "team-*"), Secret("src/other", one, to, "team-*")
		c.Create(source, other)
		for _, w := range c.teams(2, source) {
			c.deploy(Named("Deployment", w.Namespace+"/worker").Annotated(optIn, "true"), source)
		}
		unrelated := c.deploy(Named("Deployment", "team-0/unrelated").Annotated(optIn, "true"), other)
		c.Start()
		c.SetData(source, two)
		first := c.expectRestarts(2)
		Equal(t, "namespace", first[1].Namespace, first[0].Namespace)
		c.SetData(other, two)
		Equal(t, "the other source's restart", c.expectRestarts(3)[2].Path(), unrelated.Path())

		c.finish(first[0])
		c.expectRestarts(3)
		c.Must(c.Client.AppsV1().Deployments(first[1].Namespace).Delete(t.Context(), first[1].Name, metav1.DeleteOptions{}))
		c.expectRestarts(5)
	})
}

func refuseRestartsOfTeams(action clienttesting.Action) error {
	if strings.HasPrefix(action.GetNamespace(), "team-") && bytes.Contains(action.(clienttesting.PatchAction).GetPatch(), []byte("restarted-at")) {
		return apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("by a policy"))
	}
	return nil
}

func TestWhoHoldsNoSlot(t *testing.T) {
	for name, arrange := range map[string]func(c *cluster, teams []Object){
		"a workload that was unhealthy beforehand": func(c *cluster, teams []Object) {
			for _, w := range teams {
				c.edit(w, func(d *appsv1.Deployment) { d.Status.AvailableReplicas = 0 })
			}
		},
		"one whose restart is refused": func(c *cluster, _ []Object) { c.Refuse("patch", "deployments", refuseRestartsOfTeams) },
		"no workload, without a limit": func(c *cluster, _ []Object) { c.Config.MaxRestarts = 0 },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := Secret("src/s", one, to, "*")
				c.Create(source)
				teams, w := c.teams(6, source), c.deploy(web("a"), source)
				arrange(c, teams)
				c.Start()
				c.SetData(source, two)
				c.Pass(2 * delay)
				c.ExpectEvent(w, "Restarted")
				Lacks(t, c.Status(), "held")
			})
		})
	}
}

func TestSlotIsPassedOnAfterASlowRefusal(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.MaxRestarts = 1
		source, own := Secret("src/s", one, to, "*"), Secret("a/own", one)
		c.Create(source, own)
		c.teams(1, source)
		w := c.deploy(web("a"), source, own)
		hangOnce := sync.OnceFunc(func() {
			// The fake clientset holds its lock while it answers.
			c.Fake.Unlock()
			defer c.Fake.Lock()
			time.Sleep(5 * time.Second)
		})
		c.Refuse("patch", "deployments", func(action clienttesting.Action) error {
			err := refuseRestartsOfTeams(action)
			if err != nil {
				hangOnce()
			}
			return err
		})
		c.Start()
		c.SetData(source, two)
		c.Pass(2 * time.Second)
		c.SetData(own, two) // so that its restart is due while the other's hangs
		c.expectRestarts(0)
		c.Pass(3 * time.Second)
		c.ExpectEvent(w, "Restarted")
	})
}

func TestForgedCopiesTakeNoSlotOfTheSourcesOwnNamespaces(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "a")
		c.Create(source)
		teams, w := c.teams(3, source), c.deploy(web("a"), source)
		for _, team := range teams {
			c.Create(Secret(team.Namespace+"/s", one, "state.keyferry.io/source", "src/s", "state.keyferry.io/place", team.Namespace+"/s"))
		}
		c.Start()
		for _, team := range teams {
			c.SetData(source.In(team.Namespace), two)
		}
		c.expectRestarts(c.Config.MaxRestarts)

		c.SetData(source, two)
		Equal(t, "the last restart", c.expectRestarts(3)[2].Path(), w.Path())
	})
}

func TestMarkFromAnotherWorkloadTakesNoSlot(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "a, team-*")
		c.Create(source)
		teams, w := c.teams(c.Config.MaxRestarts, source), c.deploy(web("a"), source)
		c.Start()
		// An invalid annotation keeps keyferry from restarting the forgers, and from removing their marks.
		for _, team := range teams {
			c.edit(team, func(d *appsv1.Deployment) { d.Annotations[optIn] = "" })
		}
		c.SetData(source, two)
		c.expectRestarts(1)
		genuine := c.deployment(w).Annotations[rolloutKey]
		c.finish(w)

		t.Log("Namespaces that the source serves copy a genuine mark, and never finish.")
		for _, team := range teams {
			c.edit(team, func(d *appsv1.Deployment) { d.Annotations[rolloutKey] = genuine })
		}
		c.stick(teams...)
		c.SetData(source, three)
		Equal(t, "the last restart", c.expectRestarts(2)[1].Path(), w.Path())
	})
}

func TestTwoPlansForTheLastSlotMakeOneRestart(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.MaxRestarts = 1
		source := Secret("src/s", one, to, "team-*")
		c.Create(source)
		teams := c.teams(2, source)
		c.Start()
		c.SetData(source, two)
		c.Pass(delay / 2)
		first, second := c.PauseBeforeWrite("restart", teams[0]), c.PauseBeforeWrite("restart", teams[1])
		c.Pass(delay)
		second.ExpectReached()
		first.Resume()
		second.Resume()
		Equal(t, "the only restart", c.expectRestarts(1)[0].Path(), teams[0].Path())
	})
}

func TestPlansGrowWithTheWorkloadsAndNotWithTheirSquare(t *testing.T) {
	run(t, func(c *cluster) {
		const count = 60
		c.Config.MaxRestarts = 1
		source := Secret("src/s", one, to, "team-*")
		c.Create(source)
		c.Start()
		for i := range count {
			c.Namespaces(fmt.Sprint("team-", i))
			c.deploy(web(fmt.Sprint("team-", i)), source)
			c.Pass(time.Millisecond)
		}
		c.SetData(source, two)
		c.Pass(pastDelay)
		for i := range count {
			c.finish(c.restarts()[i])
		}
		plans, err := strconv.Atoi(regexp.MustCompile(`keyferry_syncs_total\{queue="restart",result="success"\} (\d+)`).FindStringSubmatch(c.Metrics())[1])
		c.Must(err)
		AtMost(t, "plans", plans, 20*count)
	})
}
