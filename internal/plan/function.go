package plan

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/health"
	"github.com/keyferry/keyferry/internal/object"
)

// Function is a sync function.
type Function struct {
	// Queue is its name in --controllers and in metrics.
	Queue         string
	NewController NewController
}

// NewController is called for each term as leader, and for each pass of a command, so that no state outlasts either.
type NewController func() Controller

// Controller holds all the state of a sync function.
type Controller interface {
	// Triggers lists every cache that Plan reads. The handlers are added in this order.
	Triggers() []Trigger
	// Plan decides about a key. It may read, and never writes to the cluster. With an error,
	// no step is taken, and the key keeps its Warnings unless the plan has findings.
	Plan(ctx context.Context, key Key) (Plan, error)
}

// Deliverer is a Controller that gives targets the data of sources. The plan for a target's key has its Holding.
type Deliverer interface {
	Controller
	// TargetsOf returns those that the source selects or consents to, whether or not they exist.
	TargetsOf(source *informers.Object) []object.Ref
}

// Trigger is a cause of work. No key is planned until its caches are synced, nor while they are known to miss changes.
type Trigger struct {
	caches []*health.Cache
	watch  func(context.Context, Enqueue) error
}

// On is a cache whose handler is given an object before and after each change.
func On[T factory.Slim](informers factory.Informers[T], addAffected func(T, Work)) Trigger {
	return OnChange(informers, func(change factory.Change[T], work Work) {
		for _, version := range change.Versions() {
			addAffected(version, work)
		}
	})
}

// OnChange is a cache whose handler is given the whole change.
func OnChange[T factory.Slim](informers factory.Informers[T], addAffected func(factory.Change[T], Work)) Trigger {
	return Trigger{factory.Health(informers), func(ctx context.Context, enqueue Enqueue) error {
		return factory.OnChange(ctx, informers, func(change factory.Change[T]) {
			// Both versions share one set, because a key that is queued twice could be written twice.
			work := Work{}
			addAffected(change, work)
			enqueue(work)
		})
	}}
}

// Reading is for a controller that asks another for plans. It lists the other's caches, and queues nothing.
func Reading(other Controller) Trigger {
	return Trigger{CachesOf(other), func(context.Context, Enqueue) error { return nil }}
}

// Starting is for a cause of work outside the shared caches. start must return at once, and what it starts must end with ctx.
func Starting(start func(ctx context.Context, enqueue Enqueue)) Trigger {
	return Trigger{watch: func(ctx context.Context, enqueue Enqueue) error {
		start(ctx, enqueue)
		return nil
	}}
}

// AtStart is work that no event causes.
func AtStart(work Work) Trigger {
	return Starting(func(_ context.Context, enqueue Enqueue) { enqueue(work) })
}

// Watch adds the controller's handlers, which enqueue work until ctx ends. It returns once all that is cached has been through them.
func Watch(ctx context.Context, controller Controller, enqueue Enqueue) error {
	for _, c := range CachesOf(controller) {
		if !cache.WaitFor(ctx, "", c.Informer.HasSyncedChecker()) {
			return ctx.Err()
		}
	}
	for _, trigger := range controller.Triggers() {
		if err := trigger.watch(ctx, enqueue); err != nil {
			return err
		}
	}
	return nil
}

// CachesOf returns the caches that the controller lists.
func CachesOf(controller Controller) []*health.Cache {
	var caches []*health.Cache
	for _, trigger := range controller.Triggers() {
		caches = append(caches, trigger.caches...)
	}
	return caches
}

// timeout allows for listing a gateway.
const timeout = 2 * time.Minute

// Make plans a key. An object that is too large to be read is a finding, and no error.
func Make(ctx context.Context, controller Controller, key Key) (Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p, err := controller.Plan(ctx, key)
	if unread, isRead := errors.AsType[*content.ReadError](err); isRead && errors.Is(err, content.ErrTooManyFields) {
		return Only(AboutUnread(unread).TooManyFields()), nil
	}
	return p, err
}
