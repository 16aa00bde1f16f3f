package replication

import (
	"maps"
	"sync"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/sources"
)

// sourceState is what is known of a source. Each change of the source gives another value.
type sourceState struct {
	// current is nil if the source does not exist.
	current *informers.Object
	// last is set if it does not exist, and this process has seen it.
	last *lastSeen
	// unknown is set if keyferry cannot tell whether it exists.
	unknown error
}

// lastSeen is what a source stated in the last version that the event handler saw.
type lastSeen struct {
	retention annotations.Retention
	origins   annotations.Origins
	deleted   bool
}

// stated is the retention that the source states, or stated when it was deleted.
func (s sourceState) stated() annotations.Retention {
	switch {
	case s.current != nil:
		return s.current.Rules.Retention
	case s.last != nil:
		return s.last.retention
	}
	return annotations.Retention{}
}

// handlerLag is how soon a plan that awaits the memory's handler is made again. That handler queues nothing.
const handlerLag = 100 * time.Millisecond

// awaitsHandler reports whether the source has left the cache, and the event with its last version is still to be handled.
func (s sourceState) awaitsHandler() bool {
	return s.last != nil && !s.last.deleted
}

func (r *replicator) stateOf(source object.Ref) sourceState {
	current, unknown := r.objects.LookupAlive(source)
	// Another source's copy under the same name is not the source.
	if current != nil && current.Rules.Copy == nil {
		return sourceState{current: current}
	}
	return sourceState{last: r.memory.get(source), unknown: unknown}
}

// sourceMemory remembers a deleted source for as long as it has unwanted copies,
// because they may not have been marked with its last policy and delays yet. A standby
// remembers too: a source may get deletion-policy=Keep and be deleted while no replica leads.
type sourceMemory struct {
	copies factory.Index[object.Ref, *informers.Object]

	mu      sync.Mutex
	sources map[object.Ref]*lastSeen
	// sweepAt is the size at which the deleted sources without copies are dropped, since in a standby no plan forgets them.
	sweepAt int
}

func (m *sourceMemory) record(change factory.Change[*informers.Object]) {
	latest := change.Latest()
	ref, rules := latest.Ref(), latest.Rules
	m.mu.Lock()
	defer m.mu.Unlock()
	switch previous := m.sources[ref]; {
	case isSource(rules):
		m.sources[ref] = &lastSeen{retention: rules.FinalRetention(), origins: sources.OriginsOf(latest), deleted: change.After == nil || latest.Deleting()}
	case rules.Copy == nil:
		delete(m.sources, ref)
	case previous != nil && !previous.deleted:
		m.sources[ref] = &lastSeen{retention: previous.retention, origins: previous.origins, deleted: true}
	}
	if len(m.sources) > m.sweepAt {
		maps.DeleteFunc(m.sources, func(source object.Ref, last *lastSeen) bool { return last.deleted && len(m.copies.Get(source)) == 0 })
		m.sweepAt = 2 * len(m.sources)
	}
}

func isSource(rules *annotations.Rules) bool {
	return len(rules.Pushes()) > 0 || rules.HasOwnError(annotations.Pushing) || !rules.IsCopy() && rules.Retention != annotations.Retention{}
}

func (m *sourceMemory) get(source object.Ref) *lastSeen {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sources[source]
}

// forget does nothing if the source has been seen again since.
func (m *sourceMemory) forget(source object.Ref, last *lastSeen) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sources[source] == last {
		delete(m.sources, source)
	}
}
