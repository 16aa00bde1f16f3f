package replication_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/object"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/replication"
)

const (
	order = "keyferry.io/rollout-order"
	soak  = "keyferry.io/rollout-soak"

	soakTime = 10 * time.Minute
	// pastSurvey is long enough for a wave that is due to open and be written.
	pastSurvey = 3 * replication.SurveyPeriod
)

var three = Map{"k": "three"}

// inWaves starts keyferry with a source whose waves are team-a, team-b and team-c.
func (c *cluster) inWaves(annotations ...string) Object {
	c.T.Helper()
	c.Namespaces("team-c")
	c.EditNamespace("team-b", func(n *corev1.Namespace) { n.Labels = Map{"env": "staging"} })
	source := Secret("src/s", one, to, "team-*", order, "team-a; env=staging", soak, soakTime.String()).Annotated(annotations...)
	c.replicate(source)
	c.expectValues(source, "one one one")
	return source
}

func (c *cluster) expectValues(source Object, want string) {
	c.T.Helper()
	c.Pass(pastSurvey)
	var values []string
	for _, namespace := range []string{"team-a", "team-b", "team-c"} {
		values = append(values, c.Get(source.In(namespace)).Data["k"])
	}
	Equal(c.T, "values in the three waves", strings.Join(values, " "), want)
}

func TestEachWaveSoaksBeforeTheNext(t *testing.T) {
	run(t, func(c *cluster) {
		source := c.inWaves()
		c.Requests()
		c.SetData(source, two)
		c.expectValues(source, "two one one")
		Contains(t, c.Metrics(), `keyferry_waiting_copies{name="s",namespace="src",object_namespace="src"} 2`)
		for _, output := range []string{c.Status(), c.explain(source, "")} {
			Contains(t, output, "held ", "LaterWave: the copy keeps its data until it is the turn of wave 2 (env=staging)",
				"wave 1 (team-a): the value is in 1 of 1 copy; it soaks for 10m0s", "wave 3 (the other namespaces): the value is in 0 of 1 copy")
			Lacks(t, output, "prune")
		}

		c.Pass(soakTime - 3*pastSurvey)
		c.expectValues(source, "two one one")
		c.Pass(2 * pastSurvey)
		c.expectValues(source, "two two one")
		c.Pass(soakTime)
		c.expectValues(source, "two two two")
		c.ExpectRequests("update secrets team-a/s", "update secrets team-b/s", "update secrets team-c/s")
		Lacks(t, c.Metrics(), "keyferry_waiting_copies{")
		Equal(t, "whether status exits with 0", c.Preview().Settled(), true)
		c.ExpectSilence()

		t.Log("A copy in the last wave is repaired at once, also by a new leader.")
		c.Start()
		c.SetData(source.In("team-c"), three)
		c.expectValues(source, "two two two")
	})
}

func TestAnotherEditStartsAtTheFirstWave(t *testing.T) {
	run(t, func(c *cluster) {
		source := c.inWaves()
		c.SetData(source, two)
		c.Pass(soakTime)
		c.expectValues(source, "two two one")
		c.SetData(source, three)
		c.Pass(soakTime / 2)
		c.expectValues(source, "three two one")

		t.Log("An edit that leaves the data alone does not start again.")
		c.Edit(source, func(o *Object) { *o = o.Labelled("owner", "platform") })
		c.Pass(soakTime / 2)
		c.expectValues(source, "three three one")

		t.Log("The old value goes back only to the waves that had the new one.")
		last := c.Get(source.In("team-c"))
		c.SetData(source, one)
		c.Pass(soakTime)
		c.expectValues(source, "one one one")
		c.ExpectUnchanged(last)
	})
}

func TestNoWaveGoesEarlyAfterAChangeOfLeader(t *testing.T) {
	run(t, func(c *cluster) {
		source := c.inWaves()
		c.Stop()
		c.SetData(source, two)
		c.Pass(2 * soakTime)
		c.Start()
		c.Pass(soakTime / 2)
		c.StandBy()
		c.Lead()
		c.Pass(soakTime / 3)
		c.expectValues(source, "two one one")
		c.Pass(soakTime)
		c.expectValues(source, "two two one")
	})
}

func TestWaysToSendAValueOn(t *testing.T) {
	for name, change := range map[string]func(*Object){
		"without the order": func(o *Object) { delete(o.Annotations, order) },
		"without the soak":  func(o *Object) { delete(o.Annotations, soak) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := c.inWaves()
				c.SetData(source, two)
				c.expectValues(source, "two one one")
				c.Edit(source, change)
				c.expectValues(source, "two two two")
				Lacks(t, c.Metrics(), "keyferry_waiting_copies{")
			})
		})
	}
}

func TestMissingCopyAndMovedNamespaceDoNotWait(t *testing.T) {
	run(t, func(c *cluster) {
		source := c.inWaves(order, "env=canary; team-a")
		c.ExpectWarning(source, "EmptyWave", "wave 1 (env=canary) has none of the source's namespaces")
		c.SetData(source, two)
		c.expectValues(source, "two one one")
		c.Namespaces("team-new")
		c.ExpectData(source.In("team-new"), two)
		c.expectValues(source, "two one one")

		c.EditNamespace("team-c", func(n *corev1.Namespace) { n.Labels = Map{"env": "canary"} })
		c.expectValues(source, "two one two")
		Lacks(t, c.Metrics(), "EmptyWave")
	})
}

func TestBlockedCopyHoldsUpNoWave(t *testing.T) {
	run(t, func(c *cluster) {
		c.Create(Secret("other/s", three))
		source := c.inWaves(to, "team-*, other", order, "other, team-a; team-b", soak, "0s")
		c.Refuse("update", "secrets", func(action clienttesting.Action) error {
			if action.GetNamespace() != "team-a" {
				return nil
			}
			return apierrors.NewForbidden(action.GetResource().GroupResource(), "s", errors.New("exceeded quota"))
		})
		c.SetData(source, two)
		c.expectValues(source, "one two two")
		c.ExpectWarning(source, "WriteFailed")
	})
}

func TestNamespaceThatCannotBeReadHoldsTheLaterWaves(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Namespaces = []string{"src", "team-a", "team-b", "team-c"}
		refusing := RefuseIn(&c.Fake.Fake)
		source := c.inWaves(order, "team-a; team-b", soak, "0s")
		refusing.Set("team-a")
		c.Start()
		c.SetData(source, two)
		c.expectValues(source, "one one one")
		c.ExpectWarning(source, "RolloutHeld", "cannot read Namespace team-a")
		refusing.Set()
		c.Pass(pastRetry)
		c.expectValues(source, "two two two")

		c.Annotate(source, order, "env=staging")
		c.ExpectWarning(source, "InvalidAnnotation", "wave 1", "--namespaces")
	})
}

func TestBadWavesFreezeTheCopies(t *testing.T) {
	for _, test := range []struct{ key, value, says string }{
		{order, "", "is empty"},
		{order, "team-a;;team-b", "wave 2, which is empty"},
		{order, "team-.*", `did you mean "team-*"?`},
		{order, "team-a; env=(", "wave 2"},
		{order, "!team-a", "wave 1"},
		{order, strings.Repeat("team-a;", 11), "the limit is 10"},
		{soak, "10", "such as"},
		{soak, "-1m", soak},
		{"keyferry.io/rollout-ordre", "team-a", "did you mean " + order},
	} {
		t.Run(test.key+"="+test.value, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := c.inWaves()
				c.Edit(source, func(o *Object) { *o = o.Annotated(test.key, test.value).Holding(two) })
				c.Pass(3 * soakTime)
				c.expectValues(source, "one one one")
				c.ExpectWarning(source, "InvalidAnnotation", test.says)
			})
		})
	}
}

func TestWavesAsPeopleTypeThem(t *testing.T) {
	for _, value := range []string{"team-a;env=staging", " team-a ;\r\n env = staging ;\n", "nobody,\n team-a; env in (staging, dev)", "team-*, !team-[bc]; team-[ab]"} {
		t.Run(value, func(t *testing.T) {
			run(t, func(c *cluster) {
				source := c.inWaves(order, value, soak, " 10m\n")
				c.SetData(source, two)
				c.Pass(soakTime)
				c.expectValues(source, "two two one")
				c.ExpectNoWarning(source)
			})
		})
	}
}

func TestDirectPullIsNotOrdered(t *testing.T) {
	run(t, func(c *cluster) {
		target := Secret("other/pulled", nil, pullFrom, "src/s")
		c.Create(target)
		source := c.inWaves(allowPull, "other")
		c.SetData(source, two)
		c.expectValues(source, "two one one")
		c.ExpectData(target, two)
		Contains(t, c.Status(), "Secret src/s -> Secret other/pulled\n", "NotOrdered: the target gets a new value at once")
	})
}

func TestSurveyDoesNotCountIfTheSourceChangesMeanwhile(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-*", "keyferry.io/rollout-order", "team-a")
		c.replicate(source)
		c.Stop()
		c.SetData(source, two)
		c.Command(func(ctx context.Context, w *kfsync.Wiring) {
			// With the old value back every copy is in sync, which would open every wave for the value that was read.
			err := inspect(w).SurveyAround(ctx, harness.RefOf(source), func() {
				c.SetData(source, one)
				c.Pass(time.Second)
			})
			if !errors.Is(err, object.ErrOutdated) {
				t.Fatalf("the survey returned %v, and not that it is outdated", err)
			}
		})
	})
}
