package plan

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/internal/watch/health"
	"github.com/keyferry/keyferry/internal/watch/payload"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

// Function is a sync function. NewFunction makes one.
type Function interface {
	// Queue is its name in --controllers and in metrics.
	Queue() string
	// Watch begins a term, and enqueues work until ctx ends. It returns once all that is cached has been considered.
	Watch(ctx context.Context, enqueue Enqueue) error
	// Plan decides about a key. It may read, and never writes to the cluster. With an error,
	// no step is taken, and the key keeps its Warnings unless the plan has findings.
	Plan(ctx context.Context, key Key) (Plan, error)
}

// Term is a sync function for one term as leader, or for one command. It holds all the function's state.
type Term interface {
	// Inputs lists every cache that Plan reads. The handlers are added in this order.
	Inputs() []Input
	Plan(ctx context.Context, key Key) (Plan, error)
}

// Input is a cause of work. No key is planned until its caches are synced, nor while they are known to miss changes.
type Input struct {
	caches []*health.Cache
	watch  func(context.Context, Enqueue) error
}

// On is a cache whose handler is given an object before and after each change.
func On[T slim.Object](informers slim.Informers[T], addAffected func(T, Work)) Input {
	return Input{slim.Health(informers), func(ctx context.Context, enqueue Enqueue) error { return Watch(ctx, informers, enqueue, addAffected) }}
}

// OnChange is a cache whose handler is given the whole change.
func OnChange[T slim.Object](informers slim.Informers[T], addAffected func(slim.Change[T], Work)) Input {
	return Input{slim.Health(informers), func(ctx context.Context, enqueue Enqueue) error {
		return watchChanges(ctx, informers, enqueue, addAffected)
	}}
}

// AtStart is work that no event causes.
func AtStart(work Work) Input {
	return Input{watch: func(_ context.Context, enqueue Enqueue) error {
		enqueue(work)
		return nil
	}}
}

type function struct {
	queue   string
	newTerm func() Term
	Term
}

// NewFunction returns the function that calls newTerm for each term, so that no state outlasts one.
func NewFunction(queue string, newTerm func() Term) Function {
	return &function{queue: queue, newTerm: newTerm, Term: newTerm()}
}

func (f *function) Queue() string { return f.queue }

func (f *function) Watch(ctx context.Context, enqueue Enqueue) error {
	f.Term = f.newTerm()
	for _, c := range CachesOf(f.Term) {
		if !cache.WaitFor(ctx, "", c.Informer.HasSyncedChecker()) {
			return ctx.Err()
		}
	}
	for _, input := range f.Inputs() {
		if err := input.watch(ctx, enqueue); err != nil {
			return err
		}
	}
	return nil
}

// TermOf returns the function's latest term. It is nil for a function that NewFunction did not make.
func TermOf(f Function) Term {
	if made, isMade := f.(*function); isMade {
		return made.Term
	}
	return nil
}

// CachesOf returns the caches that the term lists.
func CachesOf(term Term) []*health.Cache {
	var caches []*health.Cache
	for _, input := range term.Inputs() {
		caches = append(caches, input.caches...)
	}
	return caches
}

// timeout allows for listing a gateway.
const timeout = 2 * time.Minute

// Make plans a key. An object that is too large to be read is a finding, and no error.
func Make(ctx context.Context, f Function, key Key) (Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p, err := f.Plan(ctx, key)
	if unread, isRead := errors.AsType[*payload.ReadError](err); isRead && errors.Is(err, payload.ErrTooManyFields) {
		return Only(AboutUnread(unread).TooManyFields()), nil
	}
	return p, err
}

// Functions converts a list of the exported type.
func Functions[F Function](exported []F) []Function {
	functions := make([]Function, len(exported))
	for i, f := range exported {
		functions[i] = f
	}
	return functions
}
