package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
	"github.com/keyferry/keyferry/workqueue"
)

// maxInputsSize is for the sources of one target, which are all in memory at once. docs/annotations.md states it.
const maxInputsSize = 4 << 20

var errLargeInputs = fmt.Errorf("its sources hold more than %d MiB together, which is the limit; name fewer, or smaller ones", maxInputsSize>>20)

// Input is a source that has consented, with its data.
type Input struct {
	Edge
	Object *informers.Loaded
	// there is the target's Namespace, if the source has waves.
	there *informers.Namespace
}

// Choice is which value to take from a source while it is not the target's turn for the present one.
type Choice bool

// The choices.
const (
	PresentValues Choice = false
	StableValues  Choice = true
)

// Check says why a source's data is of no use to the target, or returns nil.
type Check func(target plan.Subject, input Input) *plan.Finding

// Inputs is what the sources of a target offer now.
type Inputs struct {
	// Usable has one for each link, unless there are Refusals. The target then stays as it is.
	Usable   []Input
	Refusals []plan.Finding
	Expiries metrics.Gauges
	// Waits has one for each source whose present value the target may not have yet.
	Waits []*Wait
	// Recheck is set if a refusal can end without an event for the target or its sources.
	Recheck time.Duration
}

// Load reads the sources that consent, and no other.
func (g Graph) Load(ctx context.Context, target plan.Subject, edges []Edge, check Check, choice Choice) (Inputs, error) {
	size := sizeOf(edges)
	if size > maxInputsSize {
		return Inputs{Refusals: []plan.Finding{target.PastLimit(errLargeInputs)}}, nil
	}
	if size > workqueue.HeavySize {
		if err := workqueue.CheckHeavy(ctx); err != nil {
			return Inputs{}, err
		}
	}
	var inputs Inputs
	var read []*informers.Loaded
	for _, edge := range edges {
		o, err := g.Objects.Load(ctx, edge.From)
		if err != nil {
			return Inputs{}, err
		}
		read = append(read, o)
		input, refusal := Input{Edge: edge, Object: o}, edge.Refusal
		if refusal == nil && o.Rules.HasWaves() {
			input.there = g.namespace(target.Namespace)
			wait, err := WaitFor(ctx, g.Objects, edge.From, o, target.Ref, input.there)
			if err != nil {
				return Inputs{}, err
			}
			if wait != nil {
				inputs.Waits = append(inputs.Waits, wait)
				if choice == StableValues {
					input.Object = cmp.Or(wait.Stable, o)
				}
			}
		}
		if refusal == nil {
			refusal = check(target, input)
		}
		if refusal != nil && !refusal.IsWarning() && edge.mayWaitForTarget && isHalfBuilt(o, edge.KeysRead()) && g.waitsInCircle(target.Ref, edge.From) {
			refusal = new(target.Warning(plan.DependencyCycle, "the object and %s each wait for a key that keyferry writes into the other; move one such key into an object of its own", edge.Source))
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

// Deliver calls write, which gives the target the inputs' data. It fails first if a Namespace that a consent or the target's wave rests on may be older than the source's version.
func Deliver(ctx context.Context, objects informers.Objects, inputs []Input, target object.Ref, write func() error) error {
	for _, input := range inputs {
		for _, namespace := range []*informers.Namespace{input.RestsOn, input.there} {
			if namespace == nil {
				continue
			}
			if err := objects.ConfirmNamespace(ctx, namespace, input.From); err != nil {
				return writer.Classify(err)
			}
		}
	}
	err := write()
	if errors.Is(err, object.ErrRefused) {
		for _, input := range inputs {
			NoteRefusal(input.From, target)
		}
	}
	return err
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
