package harness

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/events"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// settleTime lets retries, and writes that wait for the cache, finish. It is shorter
// than any periodic job, which would hide a lost wake-up.
const settleTime = 2 * time.Second

var (
	blockedSeries = regexp.MustCompile(`(?m)^keyferry_blocked\{.*\}`)
	// writeReasons are the Warnings that only a write or the hub reveals, so that a preview cannot have them.
	writeReasons = regexp.MustCompile(`reason="(WriteFailed|ReadFailed|Contested)"|queue="hub"`)
)

// ExpectConverged compares the running keyferry with a fresh preview, which plans every
// key anew. If they differ, some change did not queue a key that it affects.
// It runs at the end of every test.
func (h *Harness) ExpectConverged() {
	h.T.Helper()
	h.Pass(settleTime)
	fresh := h.Preview()
	for range 3 {
		wait := longestDelay(fresh)
		if wait == 0 {
			break
		}
		h.Pass(wait + settleTime)
		fresh = h.Preview()
	}

	series := blockedSeries.FindAllString(h.Metrics(), -1)
	pending := slices.DeleteFunc(slices.Clone(fresh.Items), func(i status.Item) bool { return !i.IsPending() || isFailing(i, series) })
	fixture.Equal(h.T, "steps that a fresh preview finds pending", pending, nil)
	h.expectSameWarnings(fresh, slices.DeleteFunc(series, writeReasons.MatchString))
	for _, line := range h.Logged("Wrote") {
		fixture.Equal(h.T, fmt.Sprint("whether this write says why: ", line), line["reason"] != "" && line["message"] != "", true)
	}
}

// isFailing reports whether the step's source or target has a Warning that its reads or writes fail.
func isFailing(step status.Item, series []string) bool {
	return slices.ContainsFunc(series, func(line string) bool {
		isAbout := func(ref object.Ref) bool {
			return strings.Contains(line, fmt.Sprintf("{name=%q,namespace=%q,", ref.Name, ref.Namespace))
		}
		return writeReasons.MatchString(line) && (isAbout(step.Object) || isAbout(step.Target))
	})
}

func longestDelay(status *status.Report) time.Duration {
	var longest time.Duration
	for _, item := range status.Items {
		if item.IsPending() {
			longest = max(longest, time.Duration(item.DelaySeconds*float64(time.Second)))
		}
	}
	return longest
}

func (h *Harness) expectSameWarnings(fresh *status.Report, series []string) {
	h.T.Helper()
	var wantSeries []string
	findings := map[string][]plan.Finding{}
	for _, item := range fresh.Items {
		if item.Outcome == plan.Blocked {
			wantSeries = append(wantSeries, fmt.Sprintf("keyferry_blocked{name=%q,namespace=%q,object_namespace=%[2]q,queue=%q,reason=%q}",
				item.Object.Name, item.Object.Namespace, item.Queue, item.Reason))
			topic := item.Object.String() + " " + string(item.Reason)
			findings[topic] = append(findings[topic], plan.Finding{Message: item.Message, Target: item.Target})
		}
	}
	slices.Sort(series)
	slices.Sort(wantSeries)
	fixture.Equal(h.T, "Warnings, against those of a fresh preview", series, slices.Compact(wantSeries))

	lastSent := map[string]string{}
	for _, line := range h.Logged("Warning") {
		lastSent[line["object"]+" "+line["reason"]] = line["message"]
	}
	for topic := range findings {
		// Only the daemon knows when a source was deleted.
		if strings.Contains(findings[topic][0].Message, "from its deletion") {
			continue
		}
		fixture.Equal(h.T, "the last Warning for "+topic+", against a fresh preview", lastSent[topic], events.Summarize(findings[topic]))
	}
}
