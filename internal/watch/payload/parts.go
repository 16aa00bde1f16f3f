package payload

import (
	"container/list"
	"runtime"
	"weak"

	"github.com/keyferry/keyferry/internal/model/object"
)

// pinShare limits one part to this fraction of the room that is left, so that large parts cannot crowd out small ones.
const pinShare = 128

// part is a value, or the rest of an object. It is in memory for as long as
// an object has pinned it, or it is among those that were used most recently.
type part struct {
	cost   int
	pinned bool
	recent *list.Element

	value   object.Value
	outline *outline
}

// find returns the part with that digest, or nil. The Store must be locked, as for all methods in this file.
func (s *Store) find(digest Digest) *part {
	return s.parts[digest].Value()
}

func (s *Store) register(digest Digest, p *part) *part {
	s.parts[digest] = weak.Make(p)
	runtime.AddCleanup(p, s.forget, digest)
	return p
}

// forget runs once a part has been collected.
func (s *Store) forget(digest Digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find(digest) == nil {
		delete(s.parts, digest)
	}
}

// pin reports whether the caller may keep the part for as long as it likes.
func (s *Store) pin(p *part) bool {
	if !p.pinned && s.hasRoomToPin(p.cost) {
		p.pinned = true
		s.pinnedCost.Add(int64(p.cost))
		runtime.AddCleanup(p, func(cost int64) { s.pinnedCost.Add(-cost) }, int64(p.cost))
		s.dropFromRecent(p)
	}
	return p.pinned
}

func (s *Store) hasRoomToPin(cost int) bool {
	return int64(cost) <= (s.budget.Pinned-s.pinnedCost.Load())/pinShare
}

// touch makes the part the one that was used most recently, and lets go of those that no longer fit.
func (s *Store) touch(p *part) {
	if p.recent != nil {
		s.recent.MoveToFront(p.recent)
		return
	}
	p.recent = s.recent.PushFront(p)
	s.recentCost += int64(p.cost)
	for s.recentCost > s.budget.Recent {
		s.dropFromRecent(s.recent.Back().Value.(*part))
	}
}

func (s *Store) dropFromRecent(p *part) {
	if p.recent != nil {
		s.recent.Remove(p.recent)
		s.recentCost -= int64(p.cost)
		p.recent = nil
	}
}
