package plan

import (
	"context"
	"fmt"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/slim"
)

// Key is a unit of work.
type Key struct {
	object.Ref
	Job Job
}

// Job says what is to be done about a key's object. A function may declare jobs of its own.
type Job string

// SyncTarget brings the object to the state that it should have.
const SyncTarget Job = ""

// Lane is a line in a queue. The lanes take turns, so that a source with many targets holds up no other.
type Lane string

// LaneOf returns the lane for the targets of a source.
func LaneOf(source fmt.Stringer) Lane {
	return Lane(source.String())
}

// Work is a set of keys, each with the lane that it is to wait in.
type Work map[Key]Lane

// Add adds the key that syncs a target.
func (w Work) Add(target object.Ref, lane Lane) {
	w[Key{Ref: target}] = lane
}

// AddAll adds several targets.
func AddAll[T slim.Object](work Work, targets []T, lane Lane) {
	for _, target := range targets {
		work.Add(target.Ref(), lane)
	}
}

// Enqueue hands work to a queue.
type Enqueue func(Work)

// Watch enqueues the keys that addAffected finds for an object before and after each
// change, until ctx ends. It returns once every cached object has been through it.
func Watch[T slim.Object](ctx context.Context, informers slim.Informers[T], enqueue Enqueue, addAffected func(T, Work)) error {
	return slim.OnChange(ctx, informers, func(change slim.Change[T]) { enqueue(AffectedBy(change, addAffected)) })
}

// AffectedBy returns the keys that addAffected finds for an object before and after a change.
func AffectedBy[T slim.Object](change slim.Change[T], addAffected func(T, Work)) Work {
	// Both versions share one set, because a key that is queued twice could be written twice.
	work := Work{}
	for _, version := range change.Versions() {
		addAffected(version, work)
	}
	return work
}
