// Package explain follows one object's data along the links that the plans of all the queues report. It has no rules of its own.
package explain

import (
	"context"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Explain tells where an object's data comes from and goes to.
// An object that holds no data is taken to exist. With a namespace in to, it tells why that one does or does not get the object.
func Explain(ctx context.Context, objects informers.Objects, ref object.Ref, to string, functions []plan.Function, view status.View) (*Explanation, error) {
	r := &recorder{records: map[plan.QueueKey]record{}}
	if err := status.PlanAll(ctx, functions, func(key plan.QueueKey, p plan.Plan) { r.planned(key, view.Correct(p)) }); err != nil {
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
	e := r.explainTo(ref, exists, to, pusher.ExplainSelection(ref, to))
	isInDoubt := view.Hides(to) || slices.ContainsFunc(e.Items, func(item status.Item) bool { return item.Outcome == plan.Unknown })
	e.Answer.IsUnknown = isInDoubt && !e.Answer.Gets
	return e, nil
}

// Chain is what the plans say about the way of an object's data.
type Chain struct {
	// Links has every link that the data takes or should take, each after the one that leads to its source.
	Links []LinkState
	// Own has the steps and findings for the object itself, and Inbound the links by which it is filled.
	Own     []status.Item
	Inbound []*LinkState
	// Invalid has the objects with an invalid annotation. Their links are not known, and may lead from the object.
	Invalid []object.Ref
}

// Follow returns the Chain that starts at the object.
func Follow(ctx context.Context, ref object.Ref, functions []plan.Function) (Chain, error) {
	r := &recorder{records: map[plan.QueueKey]record{}}
	if err := status.PlanAll(ctx, functions, r.planned); err != nil {
		return Chain{}, err
	}
	g := r.graph()
	c := Chain{Links: walk(ref, g.bySource, targetOf, LinkState.IsConnected), Own: g.about[ref], Inbound: g.byTarget[ref]}
	for other, items := range g.about {
		if slices.ContainsFunc(items, func(item status.Item) bool {
			return item.Reason == plan.InvalidAnnotation || item.Reason == plan.DialectOff
		}) {
			c.Invalid = append(c.Invalid, other)
		}
	}
	return c, nil
}
