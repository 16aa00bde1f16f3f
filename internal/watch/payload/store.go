// Package payload holds the content of Secrets and ConfigMaps within a budget. Equal content is
// held once, under its digest. What does not fit is dropped, and the caller reads it again.
package payload

import (
	"container/list"
	"maps"
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"weak"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
)

// Budget is in bytes.
type Budget struct {
	// Kept is for content that stays for as long as its object does, and Recent for the rest.
	Kept, Recent int64
}

// DefaultBudget suits a container of 256 MiB, and grows with a higher GOMEMLIMIT.
func DefaultBudget() Budget {
	limit := int64(256 << 20)
	if stated := debug.SetMemoryLimit(-1); stated != math.MaxInt64 {
		limit = max(limit, stated)
	}
	return Budget{Kept: limit / 8, Recent: limit / 16}
}

// Content is a whole object less its identity. It is shared, and never changed.
type Content struct {
	Meta metav1.ObjectMeta
	Body
}

// Body is all of an object but its metadata.
type Body struct {
	Type      corev1.SecretType
	Data      object.Data
	Immutable bool
}

// base is an object less the values that it could not keep.
type base struct {
	Content
	evictable map[string]valueRef
	// keptValues and annotations hold what the base shares with others.
	keptValues  []*entry
	annotations []object.Value
	rules       atomic.Pointer[dialect.Rules]
}

type valueRef struct {
	digest Digest
	binary bool
}

// Handle keeps an object's content in the store, except for the values that are too large. The zero Handle keeps nothing.
type Handle struct {
	entry *entry
}

// Whole returns the content if all of it is kept, and else nil.
func (h Handle) Whole() *Content {
	if h.entry == nil || len(h.entry.base.evictable) > 0 {
		return nil
	}
	return &h.entry.base.Content
}

// ShareRules returns the rules that the first object with this content had.
func (h Handle) ShareRules(rules *dialect.Rules) *dialect.Rules {
	if h.entry == nil {
		return rules
	}
	h.entry.base.rules.CompareAndSwap(nil, rules)
	return h.entry.base.rules.Load()
}

// Store is safe for concurrent use.
type Store struct {
	budget   Budget
	keptCost atomic.Int64

	mu         sync.Mutex
	entries    map[Digest]weak.Pointer[entry]
	recent     list.List
	recentCost int64
}

// NewStore returns an empty store.
func NewStore(budget Budget) *Store {
	return &Store{budget: budget, entries: map[Digest]weak.Pointer[entry]{}}
}

// CanKeep reports whether there is room to keep the whole object, even if it shares nothing with others.
func (s *Store) CanKeep(summary *Summary) bool {
	return s.hasRoomToKeep(summary.Size)
}

// Add stores an object, and returns its whole content.
func (s *Store) Add(summary *Summary) (*Content, Handle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.find(summary.Digest)
	if e == nil {
		e = s.register(summary.Digest, &entry{cost: summary.baseCost})
		e.base = s.newBase(summary, s.keep(e))
	}
	content := s.complete(e.base, func(key string, digest Digest) *entry { return s.addValue(summary, key, digest) })
	return content, s.keepOrTouch(e)
}

func (s *Store) keepOrTouch(e *entry) Handle {
	if s.keep(e) {
		return Handle{e}
	}
	s.touch(e)
	return Handle{}
}

// Get returns the whole content with that digest, or nil if any of it has been dropped.
func (s *Store) Get(digest Digest) (*Content, Handle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.find(digest)
	if e == nil {
		return nil, Handle{}
	}
	return s.complete(e.base, func(_ string, digest Digest) *entry { return s.find(digest) }), s.keepOrTouch(e)
}

// complete adds the evictable values to a base. It returns nil if one of them cannot be found.
func (s *Store) complete(o *base, find func(key string, digest Digest) *entry) *Content {
	if len(o.evictable) == 0 {
		return &o.Content
	}
	content := o.Content
	content.Data = maps.Clone(o.Data)
	for key, ref := range o.evictable {
		e := find(key, ref.digest)
		if e == nil {
			return nil
		}
		// Another object may have kept it, and may go at any time.
		s.touch(e)
		content.Data[key] = withBinary(e.value, ref.binary)
	}
	return &content
}

func (s *Store) newBase(summary *Summary, keepsValues bool) *base {
	raw := summary.raw
	o := &base{Content: Content{Meta: raw.Meta, Body: Body{Type: raw.Type, Immutable: raw.Immutable, Data: object.Data{}}}}
	o.Meta.Annotations = make(map[string]string, len(raw.Meta.Annotations))
	for key, text := range raw.Meta.Annotations {
		if len(text) >= separateValue {
			shared := object.NewValue(text)
			o.annotations = append(o.annotations, shared)
			text = shared.Reveal()
		}
		o.Meta.Annotations[key] = text
	}
	for _, key := range append(sortedKeys(raw.Text), sortedKeys(raw.Bytes)...) {
		digest, isSeparate := summary.separate[key]
		if !isSeparate {
			o.Data[key] = withBinary(summary.value(key), summary.isBinary(key))
			continue
		}
		e := s.addValue(summary, key, digest)
		if keepsValues && s.keep(e) {
			o.keptValues = append(o.keptValues, e)
			o.Data[key] = withBinary(e.value, summary.isBinary(key))
			continue
		}
		s.touch(e)
		if o.evictable == nil {
			o.evictable = map[string]valueRef{}
		}
		o.evictable[key] = valueRef{digest, summary.isBinary(key)}
	}
	return o
}

func (s *Store) addValue(summary *Summary, key string, digest Digest) *entry {
	if e := s.find(digest); e != nil {
		return e
	}
	value := summary.value(key)
	return s.register(digest, &entry{cost: 2*fieldOverhead + len(value.Reveal()), value: value})
}

func withBinary(value object.Value, binary bool) object.Value {
	value.Binary = binary
	return value
}
