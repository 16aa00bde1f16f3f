package sources

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/workqueue"
)

// maxInputsSize is for the sources of one target, which are all in memory at once. docs/annotations.md states it.
const maxInputsSize = 4 << 20

var errLargeInputs = fmt.Errorf("its sources hold more than %d MiB together, which is the limit; name fewer, or smaller ones", maxInputsSize>>20)

// Input is a source that has consented, with its data.
type Input struct {
	Edge
	Object *informers.Loaded
}

// Check says why a source's data is of no use to the target, or returns nil.
type Check func(target plan.Subject, input Input) *plan.Finding

// Inputs is what the sources of a target offer now.
type Inputs struct {
	// Usable has one for each link, unless there are Refusals. The target then stays as it is.
	Usable   []Input
	Refusals []plan.Finding
	Expiries plan.Expiries
	// Recheck is set if a refusal can end without an event for the target or its sources.
	Recheck time.Duration
}

// Load reads the sources that consent, and no other.
func Load(ctx context.Context, objects informers.Objects, target plan.Subject, edges []Edge, check Check) (Inputs, error) {
	size := sizeOf(edges)
	if size > maxInputsSize {
		return Inputs{Refusals: []plan.Finding{target.PastLimit(errLargeInputs)}}, nil
	}
	if size > workqueue.HeavySize {
		if err := workqueue.Throttle(ctx); err != nil {
			return Inputs{}, err
		}
	}
	var inputs Inputs
	var read []*informers.Loaded
	for _, edge := range edges {
		o, err := informers.Load(ctx, objects, edge.From)
		if err != nil {
			return Inputs{}, err
		}
		read = append(read, o)
		input, refusal := Input{edge, o}, edge.Refusal
		if refusal == nil {
			refusal = check(target, input)
		}
		if refusal != nil {
			inputs.Refusals = append(inputs.Refusals, *refusal)
			if edge.NearMiss != nil {
				inputs.Refusals, inputs.Recheck = append(inputs.Refusals, *edge.NearMiss), plan.NearMissPeriod
			}
			continue
		}
		inputs.Usable = append(inputs.Usable, input)
	}
	inputs.Expiries = Expiries(read...)
	return inputs, nil
}

// Confirm is called before a write of the inputs' data. It fails if a Namespace that a consent rests on may be older than the source's version.
func Confirm(ctx context.Context, objects informers.Objects, inputs []Input) error {
	for _, input := range inputs {
		if input.RestsOn == nil {
			continue
		}
		if err := objects.ConfirmNamespace(ctx, input.RestsOn, input.From); err != nil {
			return writer.Classify(err)
		}
	}
	return nil
}

func sizeOf(edges []Edge) int {
	size, counted := 0, sets.New[*informers.Object](nil)
	for _, edge := range edges {
		if !counted.Has(edge.From) {
			counted.Insert(edge.From)
			size += edge.From.Size()
		}
	}
	return size
}
