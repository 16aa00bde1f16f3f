// Package adopt prints the objects that block a source, and adopts those that a person has agreed to.
package adopt

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
)

// List is the objects that block one source.
type List []plan.Blocker

// Plan lists the objects that block a source's copies, and for those with equal data the write that adopts them.
func Plan(ctx context.Context, source object.Ref, functions []plan.Function) (List, error) {
	pusher, err := plan.PusherAmong(functions)
	if err != nil {
		return nil, err
	}
	return pusher.PlanAdoption(ctx, source)
}

// Adoptable returns those without an obstacle.
func (l List) Adoptable() List {
	return slices.DeleteFunc(slices.Clone(l), func(b plan.Blocker) bool { return b.Adopt == nil })
}

// MarshalJSON gives the list a field, so that others can be added.
func (l List) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string][]plan.Blocker{"items": append([]plan.Blocker{}, l...)})
}

// WriteText prints a line for each object.
func (l List) WriteText(w io.Writer) error {
	if len(l) == 0 {
		return nil
	}
	table := status.NewTable(w)
	fmt.Fprintln(table, "OBJECT\tACTION\tREMARK")
	for _, b := range l {
		action := "adopt"
		if b.Adopt == nil {
			action = "leave"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", b.Object, action, plan.Printable(cmp.Or(b.Obstacle, b.Remark, "its data equals the source's")))
	}
	return table.Flush()
}

// Apply adopts the objects. It tells problems of each one that it could not adopt, and returns their number.
func (l List) Apply(ctx context.Context, problems io.Writer) (failed int) {
	for i, err := range writer.InParallel(ctx, len(l), func(i int) error { return l[i].Adopt(ctx) }) {
		if err != nil {
			failed++
			fmt.Fprintf(problems, "Cannot adopt %s: %s\n", l[i].Object, writer.ExplainToUser(err))
		}
	}
	return failed
}
