package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// WriteText prints a line for each group of like items, then the totals.
func (s *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	if s.Daemon != nil {
		fmt.Fprintf(&text, "Daemon: %s\n", s.Daemon.Message)
	}
	if s.Applied != nil {
		writeApplied(&text, s.Applied)
	}
	WriteItems(&text, s.Items, s.unabridged)
	if len(s.Resolved) > 0 {
		text.WriteString("\nNo longer, once the files are applied:\n")
		WriteItems(&text, s.Resolved, s.unabridged)
		text.WriteString("\n")
	}

	var totals []string
	for _, outcome := range Outcomes {
		if count := s.Totals[outcome]; count > 0 || outcome == InSync && s.Applied == nil {
			totals = append(totals, fmt.Sprintf("%d %s", count, outcome))
		}
	}
	fmt.Fprintf(&text, "Total: %s\n", cmp.Or(strings.Join(totals, ", "), "nothing for keyferry to do"))
	if s.SourceNamespaces != "" {
		fmt.Fprintf(&text, "To let every present source push, give the daemon --source-namespaces='%s', but only if you trust each of them.\n", s.SourceNamespaces)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func writeApplied(text *strings.Builder, applied *manifest.Result) {
	table, unchanged := NewTable(text), 0
	for _, a := range applied.Objects {
		if a.Change == manifest.Unchanged {
			unchanged++
		} else {
			fmt.Fprintf(table, "%s\t%s\t%s\n", a.Ref, a.Change, a.Location)
		}
	}
	utilruntime.Must(table.Flush()) // A builder cannot fail.
	fmt.Fprintf(text, "Objects in the files: %d changed, %d unchanged, %d ignored\n\n", len(applied.Objects)-unchanged, unchanged, applied.Ignored)
}

// NewTable aligns columns as kubectl does.
func NewTable(w io.Writer) *tabwriter.Writer {
	return tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
}

// WriteItems prints sorted items under their queues.
func WriteItems(text *strings.Builder, items []Item, unabridged bool) {
	queue := ""
	for _, group := range groupsOf(items) {
		if group[0].Queue != queue {
			queue = group[0].Queue
			fmt.Fprintf(text, "%s:\n", queue)
		}
		writeGroup(text, group, unabridged)
	}
}

// groupsOf gathers the targets of one source and outcome, and the objects of one finding.
func groupsOf(items []Item) [][]Item {
	var groups [][]Item
	start := 0
	for end := 1; end <= len(items); end++ {
		if end == len(items) || !items[end].continues(items[end-1]) {
			groups = append(groups, items[start:end])
			start = end
		}
	}
	return groups
}

func (i Item) continues(previous Item) bool {
	areNamesakes := i.isBesideItsTarget() && previous.isBesideItsTarget() && i.Object.Kind == previous.Object.Kind && i.Object.Name == previous.Object.Name
	if (areNamesakes || i.aboutItself() && previous.aboutItself()) && i.Location == nil && previous.Location == nil {
		previous.Object = i.Object
	}
	return i.compareGroup(previous) == 0 && i.Target.Kind == previous.Target.Kind
}

// isBesideItsTarget is true of the copies of one source, for the Routes and ServiceAccounts that use them.
func (i Item) isBesideItsTarget() bool {
	return !i.Target.HoldsData() && i.Target.Namespace != "" && i.Target.Namespace == i.Object.Namespace
}

func (i Item) aboutItself() bool {
	return i.Target == object.Ref{}
}

// indent is the width of the column of outcomes.
const indent = "           "

func writeGroup(text *strings.Builder, group []Item, unabridged bool) {
	first := group[0]
	var objects, targets []string
	for _, item := range group {
		objects = append(objects, plan.Printable(item.Object.String()))
		targets = append(targets, plan.Printable(item.Target.Path()))
	}
	list := func(names []string) string {
		if names = slices.Compact(names); unabridged {
			return strings.Join(names, ",\n"+indent+"  ")
		}
		return match.Abridge(names, ", ", 3)
	}
	if first.Object == (object.Ref{}) {
		objects = []string{"a file"}
	}
	fmt.Fprintf(text, "  %-8s %s", first.Outcome, list(objects))
	if !first.aboutItself() {
		fmt.Fprintf(text, " -> %s %s", first.Target.Kind, list(targets))
	}
	if first.DelaySeconds > 0 {
		fmt.Fprintf(text, " (after %gs)", first.DelaySeconds)
	}
	if first.Outcome == plan.Rolling {
		earliest := slices.MinFunc(group, func(a, b Item) int { return a.Since.Compare(b.Since) })
		fmt.Fprintf(text, " (since %s)", earliest.Since.Format(time.RFC3339))
	}
	if first.Location != nil {
		fmt.Fprintf(text, " (%s)", first.Location)
	}
	fmt.Fprintf(text, "\n%s%s: %s\n", indent, first.Reason, first.Message)
}
