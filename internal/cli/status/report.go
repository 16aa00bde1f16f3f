// Package status makes the plans that the daemon would start with, carries none out, and reports on them.
package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// InSync is the outcome of a step that needs no write.
const InSync = plan.Outcome(plan.InSync)

// Outcomes is in the order of the report.
var Outcomes = []plan.Outcome{
	plan.Outcome(plan.Create), plan.Outcome(plan.Update), plan.Outcome(plan.Adopt), plan.Outcome(plan.Replace), plan.Outcome(plan.Delete), plan.Outcome(plan.Restart), plan.Widen, plan.Rolling, plan.Held, plan.Blocked, plan.Unknown, plan.Note, InSync,
}

// Item is one step or finding. docs/commands.md describes its JSON.
type Item struct {
	Queue   string       `json:"queue"`
	Outcome plan.Outcome `json:"outcome"`
	// Object is the source of a step, or what a finding is addressed to.
	Object       object.Ref `json:"object,omitzero"`
	Target       object.Ref `json:"target,omitzero"`
	DelaySeconds float64    `json:"delaySeconds,omitempty"`
	// Since is when a rollout began, in UTC.
	Since   time.Time   `json:"since,omitzero"`
	Reason  plan.Reason `json:"reason,omitempty"`
	Message string      `json:"message,omitempty"`
	// Location is where the files of status -f have the Object.
	*manifest.Location

	// Annotation and SuggestsPrune are those of a plan.Finding.
	Annotation    string `json:"-"`
	SuggestsPrune bool   `json:"-"`
}

// Report is what keyferry would do and say now.
type Report struct {
	// Daemon is nil for status -f.
	Daemon *Daemon              `json:"daemon,omitempty"`
	Items  []Item               `json:"items"`
	Totals map[plan.Outcome]int `json:"totals"`
	// Applied and Resolved are for status -f. Resolved is what is pending or reported now, and would no longer be.
	Applied  *manifest.Result `json:"applied,omitempty"`
	Resolved []Item           `json:"resolved,omitempty"`

	// SourceNamespaces is the value of that flag which would also allow the pushes that lack consent. It is empty if there are none.
	SourceNamespaces string `json:"sourceNamespaces,omitempty"`
	// Unchecked says what the caller's rights have kept the command from looking at.
	Unchecked []string `json:"unchecked,omitempty"`

	unabridged bool
}

// IsPending reports whether the item is a write that is yet to be made.
func (i Item) IsPending() bool {
	return !slices.Contains([]plan.Outcome{InSync, plan.Widen, plan.Rolling, plan.Held, plan.Blocked, plan.Unknown, plan.Note}, i.Outcome)
}

func (i Item) touches(namespace string) bool {
	return i.Object.Namespace == namespace || i.Target.Namespace == namespace ||
		i.Object == object.NamespaceRef(namespace)
}

// compareGroup is zero for items that differ only in their target.
func (i Item) compareGroup(other Item) int {
	return cmp.Or(
		strings.Compare(i.Queue, other.Queue),
		slices.Index(Outcomes, i.Outcome)-slices.Index(Outcomes, other.Outcome),
		cmp.Compare(i.Reason, other.Reason),
		strings.Compare(i.Message, other.Message),
		strings.Compare(i.Object.Name, other.Object.Name),
		i.Object.Compare(other.Object),
		cmp.Compare(i.DelaySeconds, other.DelaySeconds),
	)
}

// Settled reports whether nothing is pending, rolling, held or unknown, there is no Warning, and the daemon is not known to be stopped.
func (s *Report) Settled() bool {
	isStopped := s.Daemon != nil && s.Daemon.State == Stopped
	return !isStopped && !slices.ContainsFunc(s.Items, func(i Item) bool { return i.Outcome != InSync && i.Outcome != plan.Note })
}

// HasProblems reports whether anything is blocked or held, other than a copy that waits for its wave.
func (s *Report) HasProblems() bool {
	return slices.ContainsFunc(s.Items, func(i Item) bool {
		return i.Outcome == plan.Blocked || i.Outcome == plan.Held && i.Reason != plan.LaterWave
	})
}

// NextCommands returns the arguments of the commands that look into the first problem, or else the first action.
func (s *Report) NextCommands() []string {
	for _, isWanted := range []func(Item) bool{has(plan.Held), has(plan.Blocked), Item.IsPending, has(plan.Rolling)} {
		i := slices.IndexFunc(s.Items, func(i Item) bool { return isWanted(i) && i.Object.HoldsData() })
		switch {
		case i < 0:
		case s.Items[i].SuggestsPrune:
			return []string{"explain " + s.Items[i].Object.KubectlArgs(), "prune " + s.Items[i].Object.KubectlArgs()}
		default:
			return []string{"explain " + s.Items[i].Object.KubectlArgs()}
		}
	}
	return nil
}

func has(outcome plan.Outcome) func(Item) bool {
	return func(i Item) bool { return i.Outcome == outcome }
}

// sortItems puts items in the order of the report.
func sortItems(items []Item) {
	slices.SortFunc(items, func(a, b Item) int { return cmp.Or(a.compareGroup(b), a.Target.Compare(b.Target)) })
}

// Distinct sorts the items, and keeps a finding that several plans or queues have only once, under the first queue.
func Distinct(items []Item) []Item {
	sortItems(items)
	seen := sets.New[Item]()
	return slices.DeleteFunc(items, func(item Item) bool {
		if !slices.Contains([]plan.Outcome{plan.Blocked, plan.Unknown, plan.Note}, item.Outcome) {
			return false
		}
		item.Queue = ""
		isRepeated := seen.Has(item)
		seen.Insert(item)
		return isRepeated
	})
}

// NewReport returns the report of these items. Unless it is unabridged, its text names only a few targets of each group.
func NewReport(items []Item, unabridged bool) *Report {
	items = Distinct(items)
	if items == nil {
		items = []Item{} // The JSON has a list, and not null.
	}
	status := &Report{Items: items, Totals: map[plan.Outcome]int{}, unabridged: unabridged}
	for _, outcome := range Outcomes {
		status.Totals[outcome] = 0
	}
	for _, item := range items {
		status.Totals[item.Outcome]++
	}
	return status
}

// filesQueue heads what is found in the files, and by no queue.
const filesQueue = "files"

// Include adds what is found in the files, unless a queue reports the same of that object.
func (s *Report) Include(findings []*manifest.Finding) {
	type topic struct {
		object object.Ref
		reason plan.Reason
	}
	reported := sets.New[topic]()
	for _, item := range s.Items {
		reported.Insert(topic{item.Object, item.Reason})
	}
	for _, finding := range findings {
		item := Item{Queue: filesQueue, Outcome: plan.Note, Object: finding.Object, Reason: finding.Reason, Message: finding.Message, Location: &finding.Location}
		if finding.Severity == manifest.Error {
			item.Outcome = plan.Blocked
		}
		if !reported.Has(topic{item.Object, item.Reason}) {
			s.Items = append(s.Items, item)
			s.Totals[item.Outcome]++
		}
	}
	sortItems(s.Items)
}
