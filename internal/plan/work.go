package plan

import (
	"unique"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
)

// Key is a unit of work.
type Key struct {
	// Ref is zero for a job that is about no object.
	object.Ref
	Job Job
	// Tenant is set for a job that is done once for each namespace that has a stake in the object.
	Tenant string
}

// Job says what is to be done about a key's object. A function may declare jobs of its own.
type Job string

// SyncTarget brings the object to the state that it should have.
const SyncTarget Job = ""

// CompactKey is a Key in a quarter of the space, for what holds one for every target in the cluster.
type CompactKey struct {
	namespace unique.Handle[string]
	// rest is the same for all the copies of a source.
	rest unique.Handle[Key]
}

// Compact returns the key in that form.
func (k Key) Compact() CompactKey {
	namespace := k.Namespace
	k.Namespace = ""
	return CompactKey{unique.Make(namespace), unique.Make(k)}
}

// Key undoes Compact.
func (c CompactKey) Key() Key {
	key := c.rest.Value()
	key.Namespace = c.namespace.Value()
	return key
}

// QueueKey is a key in one of the queues.
type QueueKey struct {
	Queue string
	Key   CompactKey
}

// Lane is a group of keys in a queue. The lanes take turns, so that a source with many targets holds up no other.
type Lane struct {
	tenant string
	kind   object.Kind
	name   string
}

// LaneOf returns the lane for the targets of a source.
func LaneOf(source object.Ref) Lane {
	if source.Kind == object.Namespace {
		return Lane{tenant: source.Name, kind: source.Kind}
	}
	return Lane{tenant: source.Namespace, kind: source.Kind, name: source.Name}
}

// LaneBeside returns the lane for a change to a target, which uses the share of the target's own namespace. Any tenant can
// name platform/db as a source, and must not get to use the share of platform by that.
func LaneBeside(target, source object.Ref) Lane {
	return Lane{tenant: target.Namespace, kind: source.Kind, name: source.Name}
}

// LaneOfNamesakes returns one lane for the objects of the target's name in all namespaces.
func LaneOfNamesakes(target object.Ref) Lane {
	return Lane{kind: target.Kind, name: target.Name}
}

// Tenant is the namespace whose share of the workers the lane has.
func (l Lane) Tenant() string {
	return l.tenant
}

// Work is a set of keys, each with the lane that it is to wait in.
type Work map[Key]Lane

// Add adds the key that syncs a target.
func (w Work) Add(target object.Ref, lane Lane) {
	w[Key{Ref: target}] = lane
}

// AddAll adds several targets.
func AddAll[T factory.Slim](work Work, targets []T, lane Lane) {
	for _, target := range targets {
		work.Add(target.Ref(), lane)
	}
}

// Enqueue hands work to a queue.
type Enqueue func(Work)
