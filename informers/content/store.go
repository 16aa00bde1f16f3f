// Package content holds the content of Secrets and ConfigMaps within a budget. Equal content is
// held once, under its digest. What does not fit is dropped, and the caller reads it again.
package content

import (
	"container/list"
	"math"
	"runtime/debug"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
)

// Budget is in bytes.
type Budget struct {
	// Kept is for content that stays for as long as its object does, and Recent for the rest.
	Kept, Recent int
}

// keepShare limits one entry to this fraction of the room that is left, so that large entries cannot crowd out small ones.
const keepShare = 128

// DefaultBudget suits a container of 256 MiB, and grows with a higher limit on the heap.
func DefaultBudget() Budget {
	limit := 256 << 20
	if stated := debug.SetMemoryLimit(-1); stated != math.MaxInt64 {
		limit = max(limit, int(stated))
	}
	return Budget{Kept: limit / 8, Recent: limit / 16}
}

// Body is a whole object less its identity. It is shared, and never changed.
type Body struct {
	Labels, Annotations map[string]string
	GenerateName        string
	Finalizers          []string
	OwnerReferences     []metav1.OwnerReference

	Type      corev1.SecretType
	Data      object.Data
	Immutable bool
}

// Entry is some content, with what the caller shares among the objects that have it.
type Entry[T any] struct {
	Body
	Shared T
	// IsKept says that the entry stays until no object has it, so an object may hold on to it.
	IsKept bool

	cost
	digest Digest
	// recent is its place in the order of use, unless it is kept.
	recent *list.Element
	// isNew says that it has been added since the last Sweep, so its object may not be cached yet.
	isNew bool
}

// Store is safe for concurrent use.
type Store[T any] struct {
	budget Budget

	mu           sync.Mutex
	entries      map[Digest]*Entry[T]
	kept, recent ledger
	order        list.List
}

// NewStore returns an empty store.
func NewStore[T any](budget Budget) *Store[T] {
	return &Store[T]{budget: budget, entries: map[Digest]*Entry[T]{}, kept: newLedger(), recent: newLedger()}
}

// CanKeep reports whether there is room to keep the whole object, even if it shares nothing with others.
func (s *Store[T]) CanKeep(summary *Summary) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasRoomToKeep(summary.Size)
}

func (s *Store[T]) hasRoomToKeep(size int) bool {
	return size <= (s.budget.Kept-s.kept.size)/keepShare
}

// Add returns the entry for an object, which it stores unless it has an equal one.
func (s *Store[T]) Add(summary *Summary) *Entry[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.use(summary.Digest); e != nil {
		e.isNew = true
		return e
	}
	e := &Entry[T]{digest: summary.Digest, isNew: true}
	e.Body, e.cost = summary.body()
	e.IsKept = s.hasRoomToKeep(s.kept.growthBy(e.cost))
	s.entries[e.digest] = e
	if e.IsKept {
		s.kept.add(e.cost)
		return e
	}
	e.recent = s.order.PushFront(e)
	s.recent.add(e.cost)
	for s.recent.size > s.budget.Recent {
		s.remove(s.order.Back().Value.(*Entry[T]))
	}
	return e
}

// Get returns the entry with that digest, or nil if it has been dropped.
func (s *Store[T]) Get(digest Digest) *Entry[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.use(digest)
}

func (s *Store[T]) use(digest Digest) *Entry[T] {
	e := s.entries[digest]
	if e != nil && !e.IsKept {
		s.order.MoveToFront(e.recent)
	}
	return e
}

// Sweep drops the content that no object has. It reports whether any of that was too new to go, and needs another Sweep.
func (s *Store[T]) Sweep(inUse sets.Set[Digest]) (hasLeftAny bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for digest, e := range s.entries {
		switch {
		case inUse.Has(digest):
		case e.isNew:
			hasLeftAny = true
		default:
			s.remove(e)
		}
		e.isNew = false
	}
	return hasLeftAny
}

func (s *Store[T]) remove(e *Entry[T]) {
	delete(s.entries, e.digest)
	if e.IsKept {
		s.kept.remove(e.cost)
		return
	}
	s.order.Remove(e.recent)
	s.recent.remove(e.cost)
}
