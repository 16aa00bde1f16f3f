package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// Outcome is the action of a step, or the kind of a finding.
type Outcome string

// The outcomes that are not a pending write.
const (
	InSync          = Outcome(plan.InSync)
	Held    Outcome = "held"
	Blocked Outcome = "blocked"
	Note    Outcome = "note"
)

// outcomes is in the order of the report.
var outcomes = []Outcome{
	Outcome(plan.Create), Outcome(plan.Update), Outcome(plan.Adopt), Outcome(plan.Replace), Outcome(plan.Delete), Held, Blocked, Note, InSync,
}

// Item is one step or finding. docs/status.md describes its JSON.
type Item struct {
	Queue   string  `json:"queue"`
	Outcome Outcome `json:"outcome"`
	// Object is the source of a step, or what a finding is addressed to.
	Object       object.Ref  `json:"object"`
	Target       object.Ref  `json:"target,omitzero"`
	DelaySeconds float64     `json:"delaySeconds,omitempty"`
	Reason       plan.Reason `json:"reason,omitempty"`
	Message      string      `json:"message,omitempty"`
}

// Status is what keyferry would do and say now.
type Status struct {
	Items  []Item          `json:"items"`
	Totals map[Outcome]int `json:"totals"`
}

// IsPending reports whether the item is a write that is yet to be made.
func (i Item) IsPending() bool {
	return !slices.Contains([]Outcome{InSync, Held, Blocked, Note}, i.Outcome)
}

func (i Item) touches(namespace string) bool {
	return i.Object.Namespace == namespace || i.Target.Namespace == namespace ||
		i.Object == object.NamespaceRef(namespace)
}

// compareGroup is zero for items that differ only in their target.
func (i Item) compareGroup(other Item) int {
	return cmp.Or(
		strings.Compare(i.Queue, other.Queue),
		slices.Index(outcomes, i.Outcome)-slices.Index(outcomes, other.Outcome),
		cmp.Compare(i.Reason, other.Reason),
		strings.Compare(i.Message, other.Message),
		i.Object.Compare(other.Object),
		cmp.Compare(i.DelaySeconds, other.DelaySeconds),
	)
}

// Settled reports whether no action is pending or held, and there is no Warning.
func (s *Status) Settled() bool {
	return !slices.ContainsFunc(s.Items, func(i Item) bool { return i.Outcome != InSync && i.Outcome != Note })
}

// WriteJSON prints every item.
func (s *Status) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(s)
}

// WriteText prints a line for each group of like items, then the totals.
func (s *Status) WriteText(w io.Writer) error {
	var text strings.Builder
	queue := ""
	for _, group := range s.groups() {
		if group[0].Queue != queue {
			queue = group[0].Queue
			fmt.Fprintf(&text, "%s:\n", queue)
		}
		writeGroup(&text, group)
	}
	var totals []string
	for _, outcome := range outcomes {
		if count := s.Totals[outcome]; count > 0 || outcome == InSync {
			totals = append(totals, fmt.Sprintf("%d %s", count, outcome))
		}
	}
	fmt.Fprintf(&text, "Total: %s\n", strings.Join(totals, ", "))
	_, err := io.WriteString(w, text.String())
	return err
}

// groups gathers the targets of one source and outcome, and the objects of one finding.
func (s *Status) groups() [][]Item {
	var groups [][]Item
	start := 0
	for end := 1; end <= len(s.Items); end++ {
		if end == len(s.Items) || !s.Items[end].continues(s.Items[end-1]) {
			groups = append(groups, s.Items[start:end])
			start = end
		}
	}
	return groups
}

func (i Item) continues(previous Item) bool {
	if i.aboutItself() && previous.aboutItself() {
		previous.Object = i.Object
	}
	return i.compareGroup(previous) == 0
}

func (i Item) aboutItself() bool {
	return i.Target == object.Ref{}
}

func writeGroup(text *strings.Builder, group []Item) {
	first := group[0]
	var objects []string
	var targets []object.Ref
	for _, item := range group {
		objects = append(objects, item.Object.String())
		targets = append(targets, item.Target)
	}
	fmt.Fprintf(text, "  %-8s %s", first.Outcome, abridge(slices.Compact(objects), ", "))
	if !first.aboutItself() {
		fmt.Fprintf(text, " -> %s %s", first.Target.Kind, examplesOf(targets))
	}
	if first.DelaySeconds > 0 {
		fmt.Fprintf(text, " (after %gs)", first.DelaySeconds)
	}
	fmt.Fprintf(text, "\n%11s%s: %s\n", "", first.Reason, first.Message)
}
