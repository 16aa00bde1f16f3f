package rotation_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/rotation"
)

func TestHistoryIsOwnedByItsSourceAndReadByNothing(t *testing.T) {
	run(t, func(c *cluster) {
		c.EditNamespace("src", func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-pull": "*=other"} })
		thief := Secret("other/thief", nil, pullFrom, historyOfSource.Path())
		c.Create(thief)
		c.start()
		kept := c.Get(historyOfSource)
		Equal(t, "type", kept.Type, "keyferry.io/history")
		Equal(t, "owner", kept.OwnerReferences[0].UID, c.Get(c.source).UID)
		c.ExpectWarning(thief, "SourceUnavailable")

		c.Annotate(historyOfSource, to, "other", allowPull, "other", "keyferry.io/keys", "*")
		c.ExpectWarning(historyOfSource, "InvalidAnnotation", "nothing is taken from it")
		c.ExpectAbsent(historyOfSource.In("other"))
		c.ExpectData(thief, nil)
	})
}

func TestNoPushCanTakeTheNameOfAHistory(t *testing.T) {
	run(t, func(c *cluster) {
		forger := Secret("other/forged", three, to, "src", "keyferry.io/replicate-as", historyOfSource.Name)
		c.Create(forger)
		c.Start()
		c.ExpectWarning(forger, "PushRefused", "reserved")
		c.ExpectAbsent(historyOfSource)
	})
}

func TestNoLaterWaveOpensWithoutTheHistory(t *testing.T) {
	for name, test := range map[string]struct {
		spoil        func(*cluster)
		reason, says string
	}{
		"refused": {func(c *cluster) { c.refuseWrites(func(path string) bool { return path == historyOfSource.Path() }) }, "WriteFailed", "no further wave opens"},
		"damaged": {func(c *cluster) { c.SetData(historyOfSource, Map{"state": "{"}) }, "RolloutHeld", "it is damaged"},
		"taken":   {func(c *cluster) { c.Must(historyOfSource.Holding(three).Put(c.T.Context(), c.Client)) }, "RolloutHeld", "another Secret has its name"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.start()
				test.spoil(c)
				c.SetData(c.source, two)
				c.pass(3 * oneWave)
				c.expectValues("two one one")
				c.ExpectWarning(c.source, test.reason, test.says)
			})
		})
	}
}

func TestSourceThatIsCreatedAgainTakesTheValueOfItsLastWave(t *testing.T) {
	run(t, func(c *cluster) {
		c.source.Data = Map{"password": one["k"], "admin": "x"}
		c.start("keyferry.io/keys", "password=k")
		c.Delete(c.source)
		c.Create(c.source.Holding(Map{"password": two["k"], "admin": "y"}))
		c.expectValues("two one one")
		c.Delete(c.source.In("team-b"))
		c.expectValues("two one one")
		Equal(t, "owner", c.Get(historyOfSource).OwnerReferences[0].UID, c.Get(c.source).UID)

		printed, err := c.rollBack()
		c.Must(err)
		Contains(t, printed, "changes password", "took it from the copies")
		c.ExpectData(c.source, Map{"password": one["k"], "admin": "y"})
		c.expectValues("one one one")
	})
}

func TestTenantCannotChooseTheStableValue(t *testing.T) {
	run(t, func(c *cluster) {
		c.Namespaces("team-d")
		c.start()
		c.Stop()
		c.Delete(historyOfSource)
		c.SetData(c.source.In("team-d"), value("forged"))
		c.Delete(c.source.In("team-b"))
		c.Start()
		c.expectValues("one - one")
		c.pass(2 * oneWave)
		c.expectValues("one one one")
		c.ExpectData(c.source.In("team-d"), one)
	})
}

func TestHistoryOutlastsTheWavesByADay(t *testing.T) {
	run(t, func(c *cluster) {
		c.start()
		c.Edit(c.source, func(o *Object) {
			delete(o.Annotations, order)
			o.Data = two
		})
		c.expectValues("two two two")
		c.Pass(23 * time.Hour)
		c.Start()
		printed, err := c.rollBack()
		c.Must(err)
		Contains(t, printed, "has the stable value")
		c.expectValues("one one one")
		c.Pass(time.Hour)
		c.ExpectAbsent(historyOfSource)
	})
}

func TestLargeSourceKeepsOnlyItsStableValue(t *testing.T) {
	run(t, func(c *cluster) {
		large := func(letter string) Map { return Map{"k": strings.Repeat(letter, 900<<10)} }
		c.source.Data = large("a")
		c.start(soak, "0s")
		c.SetData(c.source, large("b"))
		c.pass(2 * tick)
		Equal(t, "whether the last wave has it", c.Get(c.source.In("team-c")).Data["k"] == large("b")["k"], true)
		_, err := c.rollBack()
		Contains(t, fmt.Sprint(err), "no earlier value")

		c.SetData(c.source, Map{"k": strings.Repeat("c", 1<<20)})
		c.pass(2 * tick)
		c.ExpectWarning(c.source, "RolloutHeld", "the history cannot be written", "split the source")
	})
}

func TestRollback(t *testing.T) {
	run(t, func(c *cluster) {
		c.start("meta.helm.sh/release-name", "db")
		_, err := c.rollBack()
		Contains(t, fmt.Sprint(err), "has no earlier value")

		c.SetData(c.source, two)
		c.pass(3 * oneWave)
		c.SetData(c.source, Map{"k": bad["k"], "extra": "x"})
		c.expectValues("bad two two")
		printed, err := c.rollBack()
		c.Must(err)
		Contains(t, printed, "is in a rollout", "changes k\n", "removes extra\n", "Helm manages the object, and will undo this")
		Lacks(t, printed, "password-")
		c.expectValues("two two two")

		t.Log("The value before the stable one goes through the waves.")
		_, err = c.rollBack()
		c.Must(err)
		c.expectValues("one two two")
	})
}

func TestRollbackKeepsAGeneratedValue(t *testing.T) {
	run(t, func(c *cluster) {
		c.source.Data = nil
		c.start("keyferry.io/generate", "k", "keyferry.io/template", "url: x://$(self.k|url)", "keyferry.io/keys", "url")
		first := c.Get(c.source)
		c.Annotate(c.source, "keyferry.io/generation", "2")
		c.ExpectNew(first, "k")
		_, err := c.rollBack()
		c.Must(err)
		c.pass(tick)
		c.ExpectData(c.source, first.Data)
		c.ExpectData(c.source.In("team-a"), Map{"url": first.Data["url"]})
	})
}

// meddler is a Judge that acts in the middle of a survey.
type meddler func()

func (meddler) Trigger(func(object.Ref, plan.Work)) plan.Trigger { return plan.AtStart(nil) }

func (m meddler) Standings(context.Context, []object.Ref) ([]workloads.Standing, error) {
	m()
	return nil, nil
}

func TestSurveyDoesNotCountIfTheSourceChangesMeanwhile(t *testing.T) {
	run(t, func(c *cluster) {
		c.start()
		c.SetData(c.source, two)
		c.pass(tick)
		c.Stop()
		c.Command(func(ctx context.Context, w *kfsync.Wiring) {
			// With the stable value back every copy is in sync, which would pass for the value that was read.
			putBack := meddler(func() {
				c.SetData(c.source, one)
				c.Pass(time.Second)
			})
			_, err := rotation.New(w.Caches, w.Writer(rotation.Queue), &c.Config, w.Functions, putBack, rotation.Permissions{})().Plan(ctx, plan.Key{Ref: harness.RefOf(c.source)})
			Equal(t, fmt.Sprint("whether this says that the survey is outdated: ", err), errors.Is(err, object.ErrOutdated), true)
		})
	})
}

func TestFirstValueOfAnEmptySourceGoesEverywhere(t *testing.T) {
	run(t, func(c *cluster) {
		c.source.Data = nil
		c.start()
		c.SetData(c.source, one)
		c.expectValues("one one one")
		c.SetData(c.source, two)
		c.expectValues("two one one")
	})
}

func TestScheduleWaitsForAnUnfinishedRollout(t *testing.T) {
	harness.Run(t, "replication,propagation", func(h *harness.Harness) {
		h.Namespaces("src", "first", "last")
		source := Secret("src/s", nil, "keyferry.io/generate", "k", "keyferry.io/rotate-every", "1h",
			"keyferry.io/replicate-to", "first, last", "keyferry.io/rollout-order", "first", "keyferry.io/rollout-soak", "2h")
		h.Create(source)
		h.Start()
		first := h.ExpectNew(source.In("last"), "k")
		h.Pass(time.Hour)
		second := h.ExpectNew(first.In("first").Holding(first.Data), "k")
		h.Pass(3 * time.Hour)
		h.ExpectData(source, second.Data)
		Contains(t, h.Status(), "new values are due, and wait until the present ones have passed every wave")
		h.Pass(time.Hour + time.Minute)
		h.ExpectNew(second, "k")
		h.ExpectData(first, second.Data)
	})
}
