package payload

import (
	"container/list"
	"runtime"
	"weak"

	"github.com/keyferry/keyferry/internal/model/object"
)

// keepShare limits one entry to this fraction of the room that is left, so that large entries cannot crowd out small ones.
const keepShare = 128

// entry is a value, or the rest of an object. It is in memory for as long as
// an object has kept it, or it is among those that were used most recently.
type entry struct {
	cost   int
	kept   bool
	recent *list.Element

	value object.Value
	base  *base
}

// find returns the entry with that digest, or nil. The Store must be locked, as for all methods in this file.
func (s *Store) find(digest Digest) *entry {
	return s.entries[digest].Value()
}

func (s *Store) register(digest Digest, e *entry) *entry {
	s.entries[digest] = weak.Make(e)
	runtime.AddCleanup(e, s.forget, digest)
	return e
}

// forget runs once an entry has been collected.
func (s *Store) forget(digest Digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find(digest) == nil {
		delete(s.entries, digest)
	}
}

// keep reports whether the caller may keep the entry for as long as it likes.
func (s *Store) keep(e *entry) bool {
	if !e.kept && s.hasRoomToKeep(e.cost) {
		e.kept = true
		s.keptCost.Add(int64(e.cost))
		runtime.AddCleanup(e, func(cost int64) { s.keptCost.Add(-cost) }, int64(e.cost))
		s.dropFromRecent(e)
	}
	return e.kept
}

func (s *Store) hasRoomToKeep(cost int) bool {
	return int64(cost) <= (s.budget.Kept-s.keptCost.Load())/keepShare
}

// touch makes the entry the one that was used most recently, and lets go of those that no longer fit.
func (s *Store) touch(e *entry) {
	if e.recent != nil {
		s.recent.MoveToFront(e.recent)
		return
	}
	e.recent = s.recent.PushFront(e)
	s.recentCost += int64(e.cost)
	for s.recentCost > s.budget.Recent {
		s.dropFromRecent(s.recent.Back().Value.(*entry))
	}
}

func (s *Store) dropFromRecent(e *entry) {
	if e.recent != nil {
		s.recent.Remove(e.recent)
		s.recentCost -= int64(e.cost)
		e.recent = nil
	}
}
