// Package prune prints and removes the copies that the daemon leaves for a person to decide on.
package prune

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/events"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
)

// order has releases first, because a released copy may be the source that others are handed over to.
var order = []plan.Removal{plan.Release, plan.HandOver, plan.Deletion}

// List is the copies to prune.
type List []plan.Prunable

// Plan lists the copies that no source wants, and that the daemon holds, freezes or keeps. It writes nothing.
func Plan(ctx context.Context, functions []plan.Function) (List, error) {
	byKey := map[plan.QueueKey][]plan.Prunable{}
	err := status.PlanAll(ctx, functions, func(key plan.QueueKey, p plan.Plan) {
		delete(byKey, key)
		if len(p.Prunable) > 0 {
			byKey[key] = p.Prunable
		}
	})
	if err != nil {
		return nil, err
	}
	var list List
	for _, prunable := range byKey {
		list = append(list, prunable...)
	}
	list.Sort()
	return list, nil
}

// Sort puts the list in the order in which it is carried out.
func (l List) Sort() {
	slices.SortFunc(l, func(a, b plan.Prunable) int {
		return cmp.Or(
			slices.Index(order, a.Removal)-slices.Index(order, b.Removal),
			a.CopyOf.Compare(b.CopyOf.Ref),
			a.Step.Target.Compare(b.Step.Target),
		)
	})
}

// From keeps the copies of one source.
func (l List) From(source object.Ref) List {
	return slices.DeleteFunc(slices.Clone(l), func(p plan.Prunable) bool { return p.CopyOf.Ref != source })
}

// FromNamespace keeps the copies of the sources in a namespace.
func (l List) FromNamespace(namespace string) List {
	return slices.DeleteFunc(slices.Clone(l), func(p plan.Prunable) bool { return p.CopyOf.Namespace != namespace })
}

// To keeps the copies in the namespaces.
func (l List) To(namespaces match.List) List {
	return slices.DeleteFunc(slices.Clone(l), func(p plan.Prunable) bool {
		return p.Step.Target.Namespace == "" || !namespaces.Matches(p.Step.Target.Namespace)
	})
}

// item is a copy in the JSON. docs/commands.md describes it.
type item struct {
	Copy         object.Ref   `json:"copy"`
	Source       object.Ref   `json:"source"`
	StaysBecause plan.Reason  `json:"staysBecause"`
	Action       plan.Removal `json:"action"`
}

// MarshalJSON gives the list a field, so that others can be added.
func (l List) MarshalJSON() ([]byte, error) {
	items := make([]item, len(l))
	for i, p := range l {
		items[i] = item{Copy: p.Step.Target, Source: p.CopyOf.Ref, StaysBecause: p.StaysBecause, Action: p.Removal}
	}
	return json.Marshal(map[string][]item{"items": items})
}

// WriteText prints a line for each copy.
func (l List) WriteText(w io.Writer) error {
	if len(l) == 0 {
		_, err := fmt.Fprintln(w, "Nothing to prune.")
		return err
	}
	table := status.NewTable(w)
	fmt.Fprintln(table, "COPY\tSOURCE\tSTAYS BECAUSE\tACTION")
	for _, p := range l {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", plan.Printable(p.Step.Target.String()), plan.Printable(p.CopyOf.Path()), p.StaysBecause, describe(p))
	}
	return table.Flush()
}

func describe(p plan.Prunable) string {
	if p.Removal == plan.HandOver {
		return fmt.Sprintf("%s to %s", p.Removal, p.Step.Source.Path())
	}
	return string(p.Removal)
}

// Apply removes the copies. It tells problems of each one that it could not remove, and returns their number.
func (l List) Apply(ctx context.Context, client kubernetes.Interface, problems io.Writer) (failed int) {
	deleted := map[plan.Subject][]plan.Step{}
	notReleased := map[object.Ref]bool{}
	for _, removal := range order {
		batch := slices.DeleteFunc(slices.Clone(l), func(p plan.Prunable) bool { return p.Removal != removal })
		for i, err := range batch.write(ctx, notReleased) {
			p := batch[i]
			switch {
			case errors.Is(err, writer.ErrNotFound):
				// Someone else has deleted it.
			case err != nil:
				failed++
				notReleased[p.Step.Target] = true
				fmt.Fprintf(problems, "Cannot %s %s: %s\n", removal, plan.Printable(p.Step.Target.String()), writer.ExplainToUser(err))
			case removal == plan.Deletion:
				deleted[p.CopyOf] = append(deleted[p.CopyOf], prunedStep(p))
			}
		}
	}
	for source, steps := range deleted {
		if !source.CanHaveEvents() {
			continue
		}
		if err := events.CreateEvent(ctx, client, events.CopiesDeleted(source, steps)); err != nil {
			fmt.Fprintf(problems, "The copies of %s were deleted, but the Event that says so was not sent: %s\n", source, writer.ExplainToUser(err))
		}
	}
	return failed
}

var errNotASource = errors.New("the copy that was to take it over could not be released")

// write returns an error, or nil, for each item.
func (l List) write(ctx context.Context, notReleased map[object.Ref]bool) []error {
	return writer.InParallel(ctx, len(l), func(i int) error {
		if l[i].Removal == plan.HandOver && notReleased[l[i].Step.Source] {
			return errNotASource
		}
		return l[i].Step.Write(ctx)
	})
}

func prunedStep(p plan.Prunable) plan.Step {
	step := p.Step
	step.Why = step.Why.And("keyferry prune deleted it")
	return step
}
