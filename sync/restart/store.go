package restart

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// startTimeout is longer than a patch can be under way.
const startTimeout = 2 * time.Minute

// record is all that a term knows of one workload. Its parts are replaced, and never changed.
type record struct {
	history
	notes
	// starting is the mark of a restart that the cache does not show yet.
	starting annotations.Rollout
	// isHidden says that keyferry can no longer read the workload's namespace. Its rollout then counts as unfinished.
	isHidden bool
}

// notes is what one plan for a workload leaves to the next.
type notes struct {
	objects map[annotations.LocalRef]objectNotes
	// changedAt is when the pods were first found to lack data. It is zero while they lack none.
	changedAt time.Time
	// wasHealthy says that the workload was healthy at that time. The new data may have made it unready since, through a volume.
	wasHealthy bool
	// waitsFor is nil unless the restart waits for a slot.
	waitsFor *pool
}

// objectNotes is about the data that the pods have of one object, and the change that they lack.
type objectNotes struct {
	servedBy    []object.Ref
	isImmutable bool
}

// rolloutMark returns the mark that counts, which may be forged.
func (r record) rolloutMark(now time.Time) (mark annotations.Rollout, isStarting bool) {
	if now.Sub(r.starting.Started) < startTimeout {
		return r.starting, true
	}
	return r.marks.Rollout, false
}

// store has the records. The workload's handler writes the history, and so a plan never sees a version without it.
type store struct {
	mu      sync.Mutex
	records map[object.Ref]record
	bySlot  map[string]sets.Set[object.Ref]
	// waiting has the workloads by the source that they wait for.
	waiting map[object.Ref]sets.Set[object.Ref]
}

func newStore() *store {
	return &store{records: map[object.Ref]record{}, bySlot: map[string]sets.Set[object.Ref]{}, waiting: map[object.Ref]sets.Set[object.Ref]{}}
}

// get returns a record without a workload if there is none.
func (s *store) get(ref object.Ref) record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records[ref]
}

// update changes a record, and returns what it was. One that is left without a workload is dropped.
func (s *store) update(ref object.Ref, change func(*record)) (before record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before = s.records[ref]
	after := before
	change(&after)
	s.index(ref, before, false)
	delete(s.records, ref)
	if after.workload != nil {
		s.records[ref] = after
		s.index(ref, after, true)
	}
	return before
}

func (s *store) index(ref object.Ref, r record, isMember bool) {
	for _, tag := range slices.Concat(rolloutIn(r.marks.Rollout).slots, rolloutIn(r.starting).slots) {
		object.SetMember(s.bySlot, tag, ref, isMember)
	}
	if r.waitsFor != nil {
		object.SetMember(s.waiting, r.waitsFor.source, ref, isMember)
	}
}

func (s *store) all() []record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.records))
}

// markedWith returns the workloads whose marks have the tag, signed or not.
func (s *store) markedWith(tag string) []record {
	s.mu.Lock()
	defer s.mu.Unlock()
	var records []record
	for ref := range s.bySlot[tag] {
		records = append(records, s.records[ref])
	}
	return records
}

// waitingFor returns the workloads that wait for a slot of the source, each with its pool.
func (s *store) waitingFor(source object.Ref) map[object.Ref]pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	pools := map[object.Ref]pool{}
	for ref := range s.waiting[source] {
		pools[ref] = *s.records[ref].waitsFor
	}
	return pools
}

func (s *store) awaitedSources() []object.Ref {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.waiting))
}
