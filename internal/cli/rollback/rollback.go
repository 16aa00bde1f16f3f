// Package rollback puts an earlier value from a source's history back into the source.
package rollback

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Rollback is what the command would write. docs/commands.md describes its JSON.
type Rollback struct {
	Source object.Ref `json:"source"`
	// To is "lost" for generated values that the source has lost, "stable" during a rollout, and otherwise "previous".
	To string `json:"to"`
	// From has the objects that lost values are taken from.
	From    []object.Ref `json:"from,omitempty"`
	Changed []string     `json:"changed,omitempty"`
	Added   []string     `json:"added,omitempty"`
	Removed []string     `json:"removed,omitempty"`
	// Remarks say what will undo it, and what else to know beforehand.
	Remarks []string `json:"remarks,omitempty"`

	// Content is the source's, with the earlier data.
	Content object.Content `json:"-"`
}

// Plan is pure. The history is nil if the source has none.
func Plan(source *informers.Loaded, h *history.History) (*Rollback, error) {
	ref := source.Ref()
	switch {
	case source.Rules.Copy != nil:
		return nil, fmt.Errorf("%s is a copy; roll back %s instead", ref, source.Rules.Copy.Source.KubectlArgs())
	case h == nil:
		return nil, fmt.Errorf("%s has no history; keyferry keeps one for a source with keyferry.io/rollout-order or keyferry.io/generate", ref)
	case source.Immutable:
		return nil, fmt.Errorf("%s is immutable; delete it, and create it again with the earlier value", ref)
	}
	r, value := &Rollback{Source: ref, To: "stable"}, h.Stable
	if value != nil && h.Rollout != nil && maps.Equal(value.Data, source.Data) && value.Forward != source.Rules.Forward {
		return nil, fmt.Errorf("%s has the stable data, and its rollout is that of the annotations which its clusters get; put these back: %s", ref, plan.Printable(string(value.Forward)))
	}
	if value != nil && maps.Equal(value.Data, source.Data) {
		r.To, value = "previous", h.Previous
	}
	if value == nil {
		return nil, fmt.Errorf("the history of %s has no earlier value: it has had no other since the history began, or two values do not fit into one Secret", ref)
	}

	for _, key := range source.Data.With(value.Data).Keys() {
		present, isPresent := source.Data[key]
		switch earlier, wasPresent := value.Data[key]; {
		case !wasPresent:
			r.Removed = append(r.Removed, key)
		case !isPresent:
			r.Added = append(r.Added, key)
		case earlier != present:
			r.Changed = append(r.Changed, key)
		}
	}
	r.Content = source.Content().Editable()
	r.Content.Data = value.Data
	annotations.CountKeyRemoval(r.Content, source.Content())

	if value.IsFromCopies {
		r.Remarks = append(r.Remarks, "keyferry never saw this value in the source, and took it from the copies in the last wave. Whoever can edit all of those could have chosen it.")
	}
	if history.ValueOf(value.Data, source.Rules.Filters).Filter != value.Filter {
		r.Remarks = append(r.Remarks, "The key filter has changed since. Put that back too, or the result goes through the waves as a new value.")
	}
	r.Remarks = append(r.Remarks, undoers(source, slices.Concat(r.Changed, r.Added, r.Removed))...)
	return r, nil
}

// undoers returns a sentence for each writer that will put its own data back into those keys.
func undoers(source *informers.Loaded, keys []string) []string {
	var remarks []string
	if tool := annotations.ManagerOf(source.Content()); tool != "" && slices.ContainsFunc(keys, func(key string) bool { return !isMadeByKeyferry(source, key) }) {
		remarks = append(remarks, tool+" manages the object, and will undo this when it next applies or syncs it. Put the earlier value back there too.")
	}
	if owner := metav1.GetControllerOfNoCopy(new(source.Meta())); owner != nil {
		remarks = append(remarks, plan.Printable(fmt.Sprintf("%s %s owns the object, and its controller will undo this. Put the earlier value back there too.", owner.Kind, owner.Name)))
	}
	for _, fill := range source.Rules.Fills() {
		writes := !fill.NamesKeys() || slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(fill.Keys, key) })
		if writes && len(fill.Links) > 0 {
			remarks = append(remarks, fmt.Sprintf("keyferry fills the object from %s, and will undo this at once. Put the earlier value back there instead.", fill.Links[0].Source))
		}
	}
	return remarks
}

func isMadeByKeyferry(source *informers.Loaded, key string) bool {
	return slices.ContainsFunc(source.Rules.Fills(), func(fill annotations.Fill) bool { return slices.Contains(fill.Keys, key) })
}

// WriteText names the keys, and shows no value.
func (r *Rollback) WriteText(w io.Writer) error {
	var text strings.Builder
	switch r.To {
	case "lost":
		fmt.Fprintf(&text, "%s has lost generated values. They are taken from %s.\n", r.Source, plan.NameSome(r.From))
	case "stable":
		fmt.Fprintf(&text, "%s is in a rollout. The stable value needs no soak, and goes only to the waves that have the other.\n", r.Source)
	default:
		fmt.Fprintf(&text, "%s has the stable value. The one before it is rolled out as any new value is.\n", r.Source)
	}
	for i, keys := range [][]string{r.Changed, r.Added, r.Removed} {
		if len(keys) > 0 {
			fmt.Fprintf(&text, "  %s %s\n", []string{"changes", "adds   ", "removes"}[i], plan.Printable(strings.Join(keys, ", ")))
		}
	}
	for _, remark := range r.Remarks {
		fmt.Fprintln(&text, remark)
	}
	_, err := io.WriteString(w, text.String())
	return err
}
