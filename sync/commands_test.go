package sync_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

// statusWithFailures is the text of status for a caller who may list Events.
func statusWithFailures(h *harness.Harness) string {
	builder := status.NewBuilder("", false)
	h.Command(func(ctx context.Context, w *kfsync.Wiring) {
		failures, _, err := status.ReadFailures(ctx, w.Caches.Factory())
		h.Must(err)
		h.Must(status.PlanAll(ctx, w.Functions, func(key plan.QueueKey, p plan.Plan) { builder.Planned(key, status.View{Failures: failures}.Correct(p)) }))
	})
	var text strings.Builder
	h.Must(builder.Report().WriteText(&text))
	return text.String()
}

func TestFailureKeepsAnEventForStatusWhileItLasts(t *testing.T) {
	run(t, "replication", func(h *harness.Harness) {
		h.Refuse("create", "secrets", func(action clienttesting.Action) error {
			if action.GetNamespace() != "a" {
				return nil
			}
			return apierrors.NewForbidden(corev1.Resource("secrets"), "s", errors.New("exceeded quota: none"))
		})
		source := Secret("system/s", Map{"k": "v"}, "keyferry.io/replicate-to", "a, b")
		h.Create(source)
		h.Start()
		h.Pass(31 * time.Minute)
		Equal(t, "Events within the hour for which one is kept", len(h.Events(source)), 2)

		t.Log("A write that the daemon has not tried is still only pending.")
		h.Stop()
		h.Namespaces("b")
		Contains(t, statusWithFailures(h), "create   Secret system/s -> Secret b/s", "blocked  Secret system/s -> Secret a/s", "exceeded quota: none", "Total: 1 create, 1 blocked")

		t.Log("The Events of an earlier source of that name do not count.")
		h.Delete(source)
		h.Create(source)
		Contains(t, statusWithFailures(h), "Total: 2 create")
	})
}

// outdated is a controller whose one key meets a change that many times.
type outdated struct {
	times *int
}

func (o outdated) Triggers() []plan.Trigger {
	return []plan.Trigger{plan.AtStart(plan.Work{{}: {}})}
}

func (o outdated) Plan(context.Context, plan.Key) (plan.Plan, error) {
	if *o.times--; *o.times >= 0 {
		return plan.Plan{}, object.ErrOutdated
	}
	return plan.Plan{}, nil
}

func TestCommandPlansAgainWhenAnObjectChangesUnderIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for times, want := range map[int]string{3: "<nil>", 1000: object.ErrOutdated.Error()} {
			functions := []plan.Function{{NewController: func() plan.Controller { return outdated{&times} }}}
			Equal(t, "error", fmt.Sprint(status.PlanAll(t.Context(), functions, func(plan.QueueKey, plan.Plan) {})), want)
		}
	})
}

func TestRoutineEventsOfOneObjectAreSentTogether(t *testing.T) {
	run(t, "propagation", func(h *harness.Harness) {
		const targets = 300
		source := Secret("system/s", Map{"k": "v"}, "keyferry.io/allow-pull", "a")
		h.Create(source)
		for i := range targets {
			h.Create(Secret(fmt.Sprint("a/t", i), nil, "keyferry.io/pull-from", source.Path()))
		}
		h.Start()
		h.Pass(time.Minute)
		Equal(t, "times that the source has been told", len(h.Events(source)), targets)
		AtMost(t, "Events", len(h.AllEvents()), targets+100)
	})
}
