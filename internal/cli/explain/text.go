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
		sections = append(sections, treeText("COMES FROM", e.From, sourceOf))
	}
	if len(e.To) > 0 {
		sections = append(sections, treeText("GOES TO", e.To, targetOf))
	}
	if len(e.Items) > 0 {
		var text strings.Builder
		status.WriteItems(&text, e.Items, false)
		sections = append(sections, text.String())
	}
	_, err := io.WriteString(w, strings.Join(sections, "\n"))
	return err
}

func (e *Explanation) answerText() string {
	var text strings.Builder
	verb := "does not get"
	if e.Answer.Gets {
		verb = "gets"
	}
	var but string
	if e.Answer.MayPull && !e.Answer.Gets {
		but = " now, but may pull it"
	}
	fmt.Fprintf(&text, "Namespace %s %s %s%s:\n", e.Answer.Namespace, verb, e.Object, but)
	for _, reason := range e.Answer.Reasons {
		fmt.Fprintf(&text, "  - %s\n", plan.Printable(reason))
	}
	return text.String()
}

func treeText(heading string, links []LinkState, farEnd func(LinkState) object.Ref) string {
	var text strings.Builder
	table := status.NewTable(&text)
	heading += "\tQUEUE\tSTATE"
	hasTimes := slices.ContainsFunc(links, func(l LinkState) bool { return !l.Changed.IsZero() })
	if hasTimes {
		heading += "\tTARGET CHANGED"
	}
	fmt.Fprintln(table, heading)
	for _, link := range links {
		state := string(link.Outcome)
		if link.Outcome == plan.Note && !link.isConnected {
			state = "left out"
		}
		if link.Outcome != status.InSync {
			state += " (" + string(link.Reason) + ")"
		}
		if !link.Changed.IsZero() {
			state += "\t" + link.Changed.Format(time.RFC3339)
		} else if hasTimes {
			state += "\t-"
		}
		fmt.Fprintf(table, "%s%s\t%s\t%s\n", strings.Repeat("  ", link.Depth-1), plan.Printable(farEnd(link).String()), link.Queue, state)
	}
	utilruntime.Must(table.Flush()) // A builder cannot fail.
	return text.String()
}
