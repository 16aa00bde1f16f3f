package verify

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Outcome says whether the value has reached an object.
type Outcome string

// The outcomes.
const (
	Stale     Outcome = "stale"
	Unknown   Outcome = "unknown"
	Mounted   Outcome = "mounted"
	Unrelated Outcome = "unrelated"
	Current   Outcome = "current"
)

// outcomes has the gravest first.
var outcomes = []Outcome{Stale, Unknown, Mounted, Unrelated, Current}

// Reason is one word for a Message. docs/commands.md describes each.
type Reason string

// The reasons.
const (
	HasValue      Reason = "HasValue"
	LacksValue    Reason = "LacksValue"
	StartedAfter  Reason = "StartedAfter"
	StartedBefore Reason = "StartedBefore"
	Immutable     Reason = "Immutable"
	NoPullSecret  Reason = "NoPullSecret"
	Volume        Reason = "Volume"
	EqualData     Reason = "EqualData"
	OtherData     Reason = "OtherData"
	Forbidden     Reason = "Forbidden"
	TimeUnknown   Reason = "TimeUnknown"
	NotChecked    Reason = "NotChecked"
	Blocked       Reason = "Blocked"
	HalfBuilt     Reason = "HalfBuilt"
	DroppedRoot   Reason = "DroppedRoot"
	OldValue      Reason = "OldValue"
	PresentValue  Reason = "PresentValue"
	CopyDeleted   Reason = "CopyDeleted"
	Starting      Reason = "Starting"
	Ignored       Reason = "Ignored"

	ClusterBehind  Reason = "ClusterBehind"
	ClusterSilent  Reason = "ClusterSilent"
	PodsNotChecked Reason = "PodsNotChecked"
)

// Verdict is an outcome with its cause.
type Verdict struct {
	Outcome Outcome `json:"outcome"`
	Reason  Reason  `json:"reason"`
	Message string  `json:"message"`
}

func verdict(outcome Outcome, reason Reason, format string, args ...any) Verdict {
	return Verdict{outcome, reason, plan.Printable(fmt.Sprintf(format, args...))}
}

// compare puts the graver verdict first.
func (v Verdict) compare(other Verdict) int {
	return cmp.Or(slices.Index(outcomes, v.Outcome)-slices.Index(outcomes, other.Outcome), cmp.Compare(v.Reason, other.Reason), cmp.Compare(v.Message, other.Message))
}

// Item is the verdict on a target, or on those Pods of one workload that share it.
type Item struct {
	Verdict
	// Cluster is empty for an object of the cluster that the command talks to.
	Cluster string `json:"cluster,omitempty"`
	hubCopy object.Ref
	Object  object.Ref `json:"object"`
	Pods    []string   `json:"pods,omitempty"`
	// Command replaces the Pods, or the first of them. Advice says what to do besides, or instead.
	Command string `json:"command,omitempty"`
	Advice  string `json:"advice,omitempty"`
}

// Report is the answer. docs/commands.md describes its JSON.
type Report struct {
	Items  []Item          `json:"items"`
	Totals map[Outcome]int `json:"totals"`

	listsCurrent bool
}

func newReport(items []Item, listsCurrent bool) *Report {
	slices.SortFunc(items, func(a, b Item) int {
		return cmp.Or(a.compare(b.Verdict), cmp.Compare(a.Cluster, b.Cluster), a.Object.Compare(b.Object))
	})
	r := &Report{Items: items, Totals: map[Outcome]int{}, listsCurrent: listsCurrent}
	for _, outcome := range outcomes {
		r.Totals[outcome] = 0
	}
	for _, item := range items {
		r.Totals[item.Outcome]++
	}
	return r
}

// IsDone reports whether nothing is stale or unknown.
func (r *Report) IsDone() bool {
	return r.Totals[Stale]+r.Totals[Unknown] == 0
}

// Summary gives the totals in a line.
func (r *Report) Summary() string {
	var parts []string
	for _, outcome := range outcomes {
		if r.Totals[outcome] > 0 || outcome == Current {
			parts = append(parts, fmt.Sprint(r.Totals[outcome], " ", outcome))
		}
	}
	return strings.Join(parts, ", ")
}

// WriteText prints each verdict once, with its objects below it.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	table := status.NewTable(&text)
	var last Verdict
	for _, item := range r.Items {
		if item.Outcome == Current && !r.listsCurrent {
			break
		}
		if item.Verdict != last {
			last = item.Verdict
			fmt.Fprintf(table, "%s (%s): %s\n", item.Outcome, item.Reason, item.Message)
		}
		cells := []string{plan.Printable(item.Object.String())}
		if item.Cluster != "" {
			cells[0] += " in cluster " + item.Cluster
		}
		switch count := len(item.Pods); {
		case count == 1:
			cells = append(cells, "1 Pod")
		case count > 1:
			cells = append(cells, fmt.Sprint(count, " Pods"))
		}
		switch {
		case item.Command != "" && item.Advice != "":
			cells = append(cells, item.Command+"  # "+item.Advice)
		case item.Command+item.Advice != "":
			cells = append(cells, item.Command+item.Advice)
		}
		fmt.Fprintf(table, "  %s\n", strings.Join(cells, "\t"))
	}
	utilruntime.Must(table.Flush()) // A builder cannot fail.
	_, err := fmt.Fprintf(w, "%sTotal: %s\n", text.String(), r.Summary())
	return err
}
