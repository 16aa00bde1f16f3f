// Package prune prints and removes the copies that the daemon leaves for a person to decide on.
package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"k8s.io/client-go/kubernetes"
	kubeworkqueue "k8s.io/client-go/util/workqueue"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/report"
	"github.com/keyferry/keyferry/sync/internal/writer"
)

const parallelWrites = 8

// order has releases first, because a released copy may be the source that others are handed over to.
var order = []plan.Removal{plan.Release, plan.HandOver, plan.Deletion}

// List is the copies to prune.
type List []plan.Prunable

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

// From keeps the copies of one source. A source without a name stands for all in its namespace, and the zero Ref for all.
func (l List) From(source object.Ref) List {
	return slices.DeleteFunc(slices.Clone(l), func(p plan.Prunable) bool {
		if source.Name != "" {
			return p.CopyOf.Ref != source
		}
		return source.Namespace != "" && p.CopyOf.Namespace != source.Namespace
	})
}

// WriteText prints a line for each copy.
func (l List) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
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
				fmt.Fprintf(problems, "Cannot %s %s: %s\n", removal, plan.Printable(p.Step.Target.String()), explain(err))
			case removal == plan.Deletion:
				deleted[p.CopyOf] = append(deleted[p.CopyOf], prunedStep(p))
			}
		}
	}
	for source, steps := range deleted {
		if !source.CanHaveEvents() {
			continue
		}
		if err := report.CreateEvent(ctx, client, report.CopiesDeleted(source, steps)); err != nil {
			fmt.Fprintf(problems, "The copies of %s were deleted, but the Event that says so was not sent: %s\n", source, explain(err))
		}
	}
	return failed
}

var errNotASource = errors.New("the copy that was to take it over could not be released")

// write returns an error, or nil, for each item.
func (l List) write(ctx context.Context, notReleased map[object.Ref]bool) []error {
	errs := slices.Repeat([]error{context.Canceled}, len(l))
	kubeworkqueue.ParallelizeUntil(ctx, parallelWrites, len(l), func(i int) {
		if l[i].Removal == plan.HandOver && notReleased[l[i].Step.Source] {
			errs[i] = errNotASource
			return
		}
		errs[i] = l[i].Step.Write(ctx)
	})
	return errs
}

func prunedStep(p plan.Prunable) plan.Step {
	step := p.Step
	step.Why = step.Why.And("keyferry prune deleted it")
	return step
}

func explain(err error) string {
	if errors.Is(err, plan.ErrOutdated) {
		return "it or its source changed after it was listed; run the command again"
	}
	return plan.Printable(err.Error())
}
