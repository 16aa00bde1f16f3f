package harness

import (
	"context"
	"slices"
	"sync"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// Pause stops a worker between a plan and its writes, so that a test can change the cluster in between.
type Pause struct {
	h       *Harness
	queue   string
	target  object.Ref
	reached chan struct{}
	resumed chan struct{}
}

// pauses has those that no worker has reached yet.
type pauses struct {
	mu      sync.Mutex
	waiting []*Pause
}

// PauseBeforeWrite stops the next plan of the queue that would write to the target.
func (h *Harness) PauseBeforeWrite(queue string, target fixture.Object) *Pause {
	p := &Pause{h: h, queue: queue, target: RefOf(target), reached: make(chan struct{}), resumed: make(chan struct{})}
	h.pauses.mu.Lock()
	defer h.pauses.mu.Unlock()
	h.pauses.waiting = append(h.pauses.waiting, p)
	return p
}

// ExpectReached lets a moment pass, and expects that a worker waits with its plan.
func (p *Pause) ExpectReached() {
	p.h.T.Helper()
	p.h.Pass(Moment)
	select {
	case <-p.reached:
	default:
		p.h.T.Fatalf("the queue %s has planned no write to %s", p.queue, p.target)
	}
}

// Resume lets the worker go on with the plan that it made, and lets a moment pass.
func (p *Pause) Resume() {
	p.h.T.Helper()
	p.ExpectReached()
	close(p.resumed)
	p.h.Pass(Moment)
}

// take returns the pause that a plan of the queue has reached, or nil.
func (all *pauses) take(queue string, steps []plan.Step) *Pause {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i, p := range all.waiting {
		if p.queue == queue && slices.ContainsFunc(steps, func(step plan.Step) bool { return step.Write != nil && step.Target == p.target }) {
			all.waiting = slices.Delete(all.waiting, i, i+1)
			return p
		}
	}
	return nil
}

// pausable is a controller whose plans can meet a Pause.
type pausable struct {
	plan.Controller
	queue  string
	pauses *pauses
}

func (c pausable) Plan(ctx context.Context, key plan.Key) (plan.Plan, error) {
	planned, err := c.Controller.Plan(ctx, key)
	if p := c.pauses.take(c.queue, planned.Steps); p != nil {
		close(p.reached)
		select {
		case <-p.resumed:
		case <-ctx.Done():
		}
	}
	return planned, err
}

// observed returns the function with controllers that a test can pause and look at.
func (h *Harness) observed(p *process, function plan.Function) plan.Function {
	return plan.Function{Queue: function.Queue, NewController: func() plan.Controller {
		controller := function.NewController()
		p.controllers.Store(function.Queue, controller)
		return pausable{controller, function.Queue, &h.pauses}
	}}
}

// RefOf names a test's object as keyferry does.
func RefOf(o fixture.Object) object.Ref {
	return object.Ref{Kind: object.Kind(o.Kind), Namespace: o.Namespace, Name: o.Name}
}
