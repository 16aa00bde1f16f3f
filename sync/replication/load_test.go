package replication_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/informers/content"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// manyNamespaces creates n-0, n-1 and so on.
func (c *cluster) manyNamespaces(n int) {
	for i := range n {
		c.Namespaces(fmt.Sprint("n-", i))
	}
}

func countOf(requests []string, request string) int {
	return len(slices.DeleteFunc(slices.Clone(requests), func(r string) bool { return !strings.HasPrefix(r, request) }))
}

func TestCopyThatWouldBeTooLargeIsRefusedUnsent(t *testing.T) {
	manyKeys, longLabels := Map{}, Map{}
	for i := range content.MaxFields + 1 {
		manyKeys[fmt.Sprint("k", i)] = ""
	}
	for i := range 5000 {
		longLabels[fmt.Sprintf("%060d", i)] = ""
	}
	labelled := Secret("src/s", one, to, "team-a", "keyferry.io/copy-labels", "*")
	labelled.Labels = longLabels
	for says, source := range map[string]Object{
		"1024 KiB of data":       Secret("src/s", Map{"k": strings.Repeat("v", 600<<10)}, to, "team-a", keys, "k=a,k=b"),
		"256 KiB of annotations": labelled,
		"more than 10000 keys":   Secret("src/s", manyKeys, to, "team-a"),
	} {
		run(t, func(c *cluster) {
			c.Create(source)
			c.Start()
			c.ExpectWarning(source, "LimitExceeded", says)
			Equal(t, "creates", countOf(c.Requests(), "create"), 0)

			c.Edit(source, func(o *Object) { o.Data, o.Labels, o.Annotations = one, nil, Map{to: "team-a"} })
			c.ExpectData(source.In("team-a"), one)
		})
	}
}

func TestSourceThatOutgrowsALimitFreezesItsCopies(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		replica := c.replicate(source)
		c.Edit(source, func(o *Object) {
			for i := range content.MaxFields {
				o.Data[fmt.Sprint("k", i)] = ""
			}
			o.Annotations[to] = "team-b"
		})
		c.ExpectWarning(source, "LimitExceeded")
		c.Pass(time.Minute)
		c.ExpectUnchanged(replica)
	})
}

func TestLargeCopiesAreRepairedAndNotRewritten(t *testing.T) {
	run(t, func(c *cluster) {
		large := Map{"k": strings.Repeat("v", 900<<10)}
		replica := c.replicate(Secret("src/s", large, to, "team-*"))
		c.SetData(replica, Map{"k": large["k"][1:] + "w"})
		c.ExpectData(replica, large)
		c.Requests()
		c.Start()
		c.ExpectRequests()
	})
}

func TestRivalsOfOneNameEachGetOneShortWarning(t *testing.T) {
	run(t, func(c *cluster) {
		c.manyNamespaces(50)
		c.Create(Secret("src/s", one, to, "n-*"))
		c.Pass(time.Second)
		for i := range 20 {
			c.Create(Secret(fmt.Sprint("other/rival-", i), two, to, "n-*", as, "s"))
		}
		c.Start()
		for i := range 20 {
			c.ExpectWarning(Named("Secret", fmt.Sprint("other/rival-", i)), "TargetConflict", "n-0/s, n-1/s, n-10/s and 47 more")
		}
		Equal(t, "Events", len(c.AllEvents()), 20)
	})
}

func TestOneNamespacesWarningsHoldUpNoOthers(t *testing.T) {
	run(t, func(c *cluster) {
		const invalid = 1000
		for i := range invalid {
			c.Create(Secret(fmt.Sprint("other/invalid-", i), one, to, ""))
		}
		c.Start()
		source := Secret("src/s", one, to, "")
		c.Create(source)
		c.ExpectWarning(source, "InvalidAnnotation")
		AtMost(t, "Events that were sent before it", len(c.AllEvents()), invalid/2)
		Equal(t, "series", strings.Count(c.Metrics(), "keyferry_blocked{"), 100+1)
		Contains(t, c.Metrics(), `keyferry_omitted_series{metric="keyferry_blocked"} 900`)

		c.Pass(10 * time.Second)
		Equal(t, "Events in the end", len(c.AllEvents()), invalid+1)
		c.Stop() // The check for convergence expects a series for every Warning.
	})
}

func TestWarningOutlastsAnOutageOfEvents(t *testing.T) {
	run(t, func(c *cluster) {
		outageEnds := time.Now().Add(10 * time.Minute)
		c.Refuse("create", "events", func(clienttesting.Action) error {
			if time.Now().Before(outageEnds) {
				return apierrors.NewServiceUnavailable("down")
			}
			return nil
		})
		source := Secret("src/s", one, to, "")
		c.Create(source)
		c.Start()
		c.Pass(11 * time.Minute)
		c.ExpectWarning(source, "InvalidAnnotation")
	})
}

func TestWebhooksRefusalGetsAWarningWhateverItsCode(t *testing.T) {
	for _, code := range []int32{http.StatusNotFound, http.StatusConflict, http.StatusUnprocessableEntity} {
		run(t, func(c *cluster) {
			c.Refuse("create", "secrets", func(clienttesting.Action) error {
				return &apierrors.StatusError{ErrStatus: metav1.Status{
					Code: code, Message: `admission webhook "policy.example.com" denied the request: hunter2`,
					Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: "hunter2", Field: "data"}, {Type: metav1.CauseTypeFieldValueInvalid, Field: "hunter2"}}},
				}}
			})
			source := Secret("src/s", one, to, "team-a")
			c.Create(source)
			c.Start()
			Lacks(t, c.ExpectWarning(source, "WriteFailed", fmt.Sprint(code), `admission webhook "policy.example.com"`), "hunter2")
		})
	}
}

func TestOutageDuringAFanOutTakesAFewLogLinesAndGetsAWarning(t *testing.T) {
	run(t, func(c *cluster) {
		c.manyNamespaces(80)
		outageEnds := time.Now().Add(23 * time.Second)
		c.Refuse("create", "secrets", func(clienttesting.Action) error {
			if time.Now().Before(outageEnds) {
				return errors.New("connection refused")
			}
			return nil
		})
		source := Secret("src/s", one, to, "n-*")
		c.Create(source)
		c.Start()
		c.Pass(4 * time.Second)
		c.ExpectWarning(source, "WriteFailed", "and 77 more", "connection refused")
		c.Pass(time.Minute)
		c.ExpectData(source.In("n-79"), one)
		AtMost(t, "log lines", len(c.Logged("Sync failed and will be retried")), 5)
	})
}

func TestDeletedSourceIsReadOnceForAllItsCopies(t *testing.T) {
	run(t, func(c *cluster) {
		c.manyNamespaces(50)
		source := Secret("src/s", one, to, "n-*, team-a")
		c.replicate(source)
		c.Requests()
		c.Delete(source)
		c.Pass(pastDelay)
		requests := c.Requests()
		Equal(t, "reads and deletes", []int{countOf(requests, "get"), countOf(requests, "delete")}, []int{1, 51})
	})
}

func TestStartPlansEachCopyOnce(t *testing.T) {
	run(t, func(c *cluster) {
		const copies = 100
		c.manyNamespaces(copies)
		c.Create(Secret("src/s", one, to, "n-*"))
		c.Start()
		c.Stop()
		c.Start()
		// The source has three keys of its own, to check its rules, to check for slips and to find its targets.
		Contains(t, c.Metrics(), fmt.Sprintf("workqueue_work_duration_seconds_count{name=\"replication\"} %d\n", copies+3))
	})
}
