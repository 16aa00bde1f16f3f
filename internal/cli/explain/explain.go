// Package explain follows one object's data along the links that the plans of all the queues report. It has no rules of its own.
package explain

import (
	"context"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Explain tells where an object's data comes from and goes to.
// An object that holds no data is taken to exist. With a namespace in to, it tells why that one does or does not get the object.
func Explain(ctx context.Context, objects informers.Objects, ref object.Ref, to string, functions []plan.Function) (*Explanation, error) {
	r := &recorder{records: map[plan.QueueKey]record{}}
	if err := status.PlanAll(ctx, functions, r.planned); err != nil {
		return nil, err
	}
	for _, function := range functions {
		controller := function.NewController()
		if referrer, refers := controller.(plan.ReferenceLister); refers && !ref.HoldsData() {
			p := plan.Only(referrer.References(ref)...)
			for _, note := range p.Findings {
				p.Sources = append(p.Sources, note.Subject.Ref)
			}
			r.planned(plan.QueueKey{Queue: function.Queue, Key: plan.Key{Ref: ref}.Compact()}, p)
		}
		if skipper, skips := controller.(plan.Skipper); skips {
			r.planned(plan.QueueKey{Queue: function.Queue, Key: plan.Key{}.Compact()}, plan.Only(skipper.Skipped()...))
		}
	}
	exists := !ref.HoldsData() || objects.Get(ref) != nil
	if to == "" {
		return r.explain(ref, exists), nil
	}
	pusher, err := plan.PusherAmong(functions)
	if err != nil {
		return r.explainTo(ref, exists, to, []string{err.Error()}), nil
	}
	return r.explainTo(ref, exists, to, pusher.ExplainSelection(ref, to)), nil
}

// Chain returns every link that the object's data takes or should take, each after the one that leads to its source.
func Chain(ctx context.Context, ref object.Ref, functions []plan.Function) ([]LinkState, error) {
	r := &recorder{records: map[plan.QueueKey]record{}}
	if err := status.PlanAll(ctx, functions, r.planned); err != nil {
		return nil, err
	}
	return walk(ref, r.graph().bySource, targetOf, LinkState.IsConnected), nil
}
