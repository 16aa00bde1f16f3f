package propagation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/generated"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// generator fills keys with the values that the history has for them.
var generator = fill.Producer{Method: annotations.ByGenerator, Produce: produceGenerated}

func produceGenerated(r fill.Request) (fill.Result, error) {
	target, state := plan.About(r.Target), r.Recalled.Generated
	present, _ := state.Values()
	// The marks make a loss outlast its evidence, and give a later generation something to differ from.
	mark := func(content object.Content) {
		annotations.MarkGenerated(content, state.Generation(), append(present.Keys(), state.Lost...))
	}
	if state.IsBlocked() {
		return fill.Result{Refusal: new(describeLoss(target, state)), Mark: mark, ChangesIn: generated.LossPeriod}, nil
	}
	if undrawn, _ := state.Undrawn(); len(undrawn) > 0 {
		return fill.Result{Refusal: new(target.Note(plan.Waiting, "the object is filled once its history has recorded the new values"))}, nil
	}
	result := fill.Result{Data: present, Mark: mark, Name: "the generated value", Why: "the history has a generated value that the object lacks"}
	var drawn, restored []string
	for _, key := range present.Keys() {
		switch {
		case r.Data[key] == present[key]:
		case state.Records[key].IsPending():
			drawn = append(drawn, key)
		default:
			restored = append(restored, key)
		}
	}
	if len(drawn) > 0 {
		result.Events = append(result.Events, target.Event(plan.NormalEvent, plan.Generated, "Generated a value for %s", strings.Join(drawn, ", ")))
	}
	if len(restored) > 0 {
		result.Events = append(result.Events, target.Event(plan.NormalEvent, plan.GeneratedValueRestored,
			"Put the generated value of %s back from the history. To get a new one, change keyferry.io/generation.", strings.Join(restored, ", ")))
	}
	return result, nil
}

func describeLoss(target plan.Subject, state *generated.State) plan.Finding {
	const orRenew = "or change keyferry.io/generation to get new values"
	if len(state.Lost) == 0 {
		return target.Warning(plan.GeneratedValueLost, "no value is made, since keyferry cannot read namespace %s, whose copy may have one; let it read that namespace, %s", state.Unknown[0], orRenew)
	}
	remedy := "restore them from a backup"
	if state.Holder != (object.Ref{}) {
		remedy = fmt.Sprintf("%s may still have it; restore them with keyferry rollback %s", state.Holder, target.KubectlArgs())
	}
	return target.Warning(plan.GeneratedValueLost, "these keys have had a value that may still be in use, so nothing changes and no new one is made: %s; %s, %s",
		strings.Join(slices.Sorted(slices.Values(state.Lost)), ", "), remedy, orRenew)
}
