package propagation_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clienttesting "k8s.io/client-go/testing"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

func TestRenamesThatWouldMultiplyTheDataAreRefusedUnbuilt(t *testing.T) {
	run(t, func(h *harness.Harness) {
		var renames []string
		for i := range 100 {
			renames = append(renames, fmt.Sprint("a=k", i))
		}
		target := Secret("team-a/t", nil, from, "src/s", "keyferry.io/pull-keys", strings.Join(renames, ","))
		h.Create(Secret("src/s", Map{"a": strings.Repeat("v", 1000<<10)}, allow, "*"), target)
		h.ExpectWarning(target, "LimitExceeded", "more than 1024 KiB of data")
		Lacks(t, strings.Join(h.Requests(), " "), "update")
	})
}

func TestLargeSourcesAreReadOnlyWhenTheyArePulled(t *testing.T) {
	run(t, func(h *harness.Harness) {
		large := Map{"k": strings.Repeat("v", 1000<<10)}
		h.Create(Secret("src/s", large, allow, "*"))
		h.ExpectRequests()
		targets := []Object{Secret("team-a/t1", nil, from, "src/s"), Secret("team-a/t2", nil, from, "src/s")}
		h.Create(targets...)
		h.ExpectData(targets[0], large)
		h.ExpectData(targets[1], large)
		Equal(t, "reads", strings.Count(strings.Join(h.Requests(), " "), "get secrets src/s"), 1)
	})
}

func TestReadThatIsRefusedGetsAWarning(t *testing.T) {
	run(t, func(h *harness.Harness) {
		h.Stop()
		var permitted atomic.Bool
		h.Refuse("get", "secrets", func(clienttesting.Action) error {
			if permitted.Load() {
				return nil
			}
			return apierrors.NewForbidden(corev1.Resource("secrets"), "s", errors.New(`cannot get resource "secrets"`))
		})
		h.Start()
		source, target := Secret("src/s", Map{"k": strings.Repeat("v", 1000<<10)}, allow, "*"), Secret("team-a/t", nil, from, "src/s")
		h.Create(source, target)
		h.Pass(10 * time.Second)
		h.ExpectWarning(source, "ReadFailed", `cannot get resource "secrets"`)
		permitted.Store(true)
		h.Pass(time.Minute)
		h.ExpectData(target, source.Data)
		Lacks(t, h.Metrics(), "keyferry_blocked")
	})
}

func TestChainEndsAfter32Links(t *testing.T) {
	run(t, func(h *harness.Harness) {
		link := func(i int) Object {
			return Secret(fmt.Sprint("src/link-", i), nil, allow, "src", from, fmt.Sprint("src/link-", i-1))
		}
		h.Create(Secret("src/link-0", one, allow, "src"))
		for i := 1; i <= 40; i++ {
			h.Create(link(i))
		}
		h.ExpectData(link(32), one)
		h.ExpectWarning(link(33), "LimitExceeded", "more than 32 pulls and injections")
		h.ExpectData(link(33), nil)

		t.Log("A shorter way to the start brings the end within the limit.")
		h.Annotate(link(10), from, "src/link-0")
		h.ExpectData(link(40), one)
	})
}
