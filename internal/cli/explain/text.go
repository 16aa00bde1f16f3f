package explain

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// WriteText prints the answer, each chain as a tree, and then the items as status does.
func (e *Explanation) WriteText(w io.Writer) error {
	var sections []string
	if !e.Exists {
		sections = append(sections, fmt.Sprintf("%s does not exist.\n", e.Object))
	}
	switch {
	case e.Answer != nil:
		sections = append(sections, e.answerText())
	case len(e.From) == 0 && !e.Object.HoldsData():
		sections = append(sections, fmt.Sprintf("%s gets nothing from keyferry: it asks for nothing, or the queue for its kind is off.\n", e.Object))
	case len(e.From)+len(e.To) == 0:
		sections = append(sections, fmt.Sprintf("%s has no source and no target.\n", e.Object))
	}
	if len(e.From) > 0 {
		sections = append(sections, e.treeText("COMES FROM", e.From, sourceOf))
	}
	if len(e.To) > 0 {
		sections = append(sections, e.treeText("GOES TO", e.To, targetOf))
	}
	if len(e.Items) > 0 {
		var text strings.Builder
		status.WriteItems(&text, e.Items, e.IsUnabridged)
		sections = append(sections, text.String())
	}
	_, err := io.WriteString(w, strings.Join(sections, "\n"))
	return err
}

func (e *Explanation) answerText() string {
	var text strings.Builder
	verb := "does not get"
	switch {
	case e.Answer.Gets:
		verb = "gets"
	case e.Answer.IsUnknown:
		verb = "may or may not get"
	}
	var but string
	if e.Answer.MayPull && !e.Answer.Gets && !e.Answer.IsUnknown {
		but = " now, but may pull it"
	}
	fmt.Fprintf(&text, "Namespace %s %s %s%s:\n", e.Answer.Namespace, verb, e.Object, but)
	for _, reason := range e.Answer.Reasons {
		fmt.Fprintf(&text, "  - %s\n", plan.Printable(reason))
	}
	return text.String()
}

func (l LinkState) state() string {
	state := string(l.Outcome)
	if l.Outcome == plan.Note && !l.isConnected {
		state = "left out"
	}
	if l.Outcome != status.InSync {
		state += " (" + string(l.Reason) + ")"
	}
	return state
}

func (e *Explanation) treeText(heading string, links []LinkState, farEnd func(LinkState) object.Ref) string {
	var leftOut []likeLinks
	if !e.IsUnabridged {
		links, leftOut = abridge(links, farEnd)
	}
	var text strings.Builder
	table := status.NewTable(&text)
	hasTimes := slices.ContainsFunc(links, func(l LinkState) bool { return !l.Changed.IsZero() })
	row := func(depth int, name, queue, state, changed string) {
		if hasTimes {
			state += "\t" + changed
		}
		fmt.Fprintf(table, "%s%s\t%s\t%s\n", strings.Repeat("  ", depth-1), name, queue, state)
	}
	row(1, heading, "QUEUE", "STATE", "TARGET CHANGED")
	for _, link := range links {
		changed := "-"
		if !link.Changed.IsZero() {
			changed = link.Changed.Format(time.RFC3339)
		}
		row(link.Depth, plan.Printable(farEnd(link).String()), link.Queue, link.state(), changed)
	}
	for _, like := range leftOut {
		row(like.depth, fmt.Sprintf("%s: %d more", like.kind, like.count), like.queue, like.state, "-")
	}
	utilruntime.Must(table.Flush()) // A builder cannot fail.
	if len(leftOut) > 0 {
		text.WriteString("To list them all, add --all.\n")
	}
	return text.String()
}
