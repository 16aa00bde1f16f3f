package access

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Access says whether data is there, or could be.
type Access string

// The two answers.
const (
	Has Access = "has"
	May Access = "may"
)

// Report is the answer to a Query. docs/commands.md describes its JSON.
type Report struct {
	Items []Item `json:"items"`
	// Unchecked says what the flags or the caller's rights hide.
	Unchecked []string `json:"unchecked,omitempty"`

	// listsAll says that the text names every target, and not only a few of each item.
	listsAll bool
}

// Item is the targets that have some keys of a source on the same terms, or one pattern that may get them.
type Item struct {
	// Source is zero if the item says who may push into a namespace. PushFrom is set then.
	Source   object.Ref   `json:"source,omitzero"`
	PushFrom string       `json:"pushFrom,omitempty"`
	Access   Access       `json:"access"`
	Targets  []object.Ref `json:"targets,omitempty"`
	Pattern  string       `json:"pattern,omitempty"`
	// Namespaces counts those of the Targets, or those that Pattern or PushFrom matches now.
	Namespaces int        `json:"namespaces"`
	Keys       []string   `json:"keys"`
	By         string     `json:"by"`
	Via        object.Ref `json:"via,omitzero"`
}

// maxCell keeps a long list of names from making every row wide. -o json has it whole.
const maxCell = 80

// WriteText prints a row for each item.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	if len(r.Items) == 0 {
		text.WriteString("Nothing goes there through keyferry, and nothing may.\n")
	} else {
		table := status.NewTable(&text)
		fmt.Fprintln(table, "SOURCE\tACCESS\tWHO\tKEYS\tALLOWED BY")
		for _, item := range r.Items {
			for _, who := range r.who(item) {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", item.source(), item.Access, who, item.keys(), item.by())
			}
		}
		utilruntime.Must(table.Flush()) // A builder cannot fail.
	}
	for _, what := range r.Unchecked {
		fmt.Fprintf(&text, "Not checked: %s.\n", what)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *Report) who(item Item) []string {
	switch {
	case item.PushFrom != "":
		return []string{"push into " + item.Pattern}
	case item.Access == May:
		return []string{fmt.Sprintf("%s (%s now)", cell(item.Pattern), countNamespaces(item.Namespaces))}
	}
	names := make([]string, len(item.Targets))
	for i, target := range item.Targets {
		names[i] = target.Path()
		if r.listsAll {
			names[i] = plan.Printable(target.String())
		}
	}
	if r.listsAll {
		return names
	}
	return []string{string(item.Targets[0].Kind) + " " + plan.Printable(match.Abridge(names, ", ", 3))}
}

func (i Item) source() string {
	if i.PushFrom != "" {
		return fmt.Sprintf("any in %s (%s now)", cell(i.PushFrom), countNamespaces(i.Namespaces))
	}
	return plan.Printable(i.Source.String())
}

func (i Item) keys() string {
	if i.PushFrom != "" {
		return "any"
	}
	return cmp.Or(cell(strings.Join(i.Keys, ",")), "none yet")
}

func (i Item) by() string {
	if i.Via == (object.Ref{}) {
		return plan.Printable(i.By)
	}
	return plan.Printable(i.By + ", via " + i.Via.String())
}

func cell(text string) string {
	if len(text) > maxCell {
		text = fmt.Sprintf("%.*s...", maxCell, text)
	}
	return plan.Printable(text)
}

func countNamespaces(count int) string {
	if count == 1 {
		return "1 namespace"
	}
	return fmt.Sprintf("%d namespaces", count)
}
