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
	// Pinned is for content that stays for as long as its object does, and Recent for the rest.
	Pinned, Recent int64
}

// DefaultBudget suits a container of 256 MiB, and grows with a higher GOMEMLIMIT.
func DefaultBudget() Budget {
	limit := int64(256 << 20)
	if stated := debug.SetMemoryLimit(-1); stated != math.MaxInt64 {
		limit = max(limit, stated)
	}
	return Budget{Pinned: limit / 8, Recent: limit / 16}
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

// outline is an object less the values that it could not pin.
type outline struct {
	Content
	unpinned map[string]valueRef
	// pins and annotations keep what the outline shares with others.
	pins        []*part
	annotations []object.Value
	rules       atomic.Pointer[dialect.Rules]
}

type valueRef struct {
	digest Digest
	binary bool
}

// Pin keeps an object's content in the store, except for the values that are too large. The zero Pin keeps nothing.
type Pin struct {
	part *part
}

// Whole returns the content if all of it is pinned, and else nil.
func (p Pin) Whole() *Content {
	if p.part == nil || len(p.part.outline.unpinned) > 0 {
		return nil
	}
	return &p.part.outline.Content
}

// ShareRules returns the rules that the first object with this content had.
func (p Pin) ShareRules(rules *dialect.Rules) *dialect.Rules {
	if p.part == nil {
		return rules
	}
	p.part.outline.rules.CompareAndSwap(nil, rules)
	return p.part.outline.rules.Load()
}

// Store is safe for concurrent use.
type Store struct {
	budget     Budget
	pinnedCost atomic.Int64

	mu         sync.Mutex
	parts      map[Digest]weak.Pointer[part]
	recent     list.List
	recentCost int64
}

// NewStore returns an empty store.
func NewStore(budget Budget) *Store {
	return &Store{budget: budget, parts: map[Digest]weak.Pointer[part]{}}
}

// CanPin reports whether there is room to pin the whole object, even if it shares nothing with others.
func (s *Store) CanPin(sketch *Sketch) bool {
	return s.hasRoomToPin(sketch.Size)
}

// Add stores an object, and returns its whole content.
func (s *Store) Add(sketch *Sketch) (*Content, Pin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.find(sketch.Digest)
	if p == nil {
		p = s.register(sketch.Digest, &part{cost: sketch.outlineCost})
		p.outline = s.newOutline(sketch, s.pin(p))
	}
	content := s.complete(p.outline, func(key string, digest Digest) *part { return s.addValue(sketch, key, digest) })
	return content, s.pinOrTouch(p)
}

func (s *Store) pinOrTouch(p *part) Pin {
	if s.pin(p) {
		return Pin{p}
	}
	s.touch(p)
	return Pin{}
}

// Get returns the whole content with that digest, or nil if any of it has been dropped.
func (s *Store) Get(digest Digest) (*Content, Pin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.find(digest)
	if p == nil {
		return nil, Pin{}
	}
	return s.complete(p.outline, func(_ string, digest Digest) *part { return s.find(digest) }), s.pinOrTouch(p)
}

// complete adds the unpinned values to an outline. It returns nil if one of them cannot be found.
func (s *Store) complete(o *outline, find func(key string, digest Digest) *part) *Content {
	if len(o.unpinned) == 0 {
		return &o.Content
	}
	content := o.Content
	content.Data = maps.Clone(o.Data)
	for key, ref := range o.unpinned {
		p := find(key, ref.digest)
		if p == nil {
			return nil
		}
		// Another object may have pinned it, and may go at any time.
		s.touch(p)
		content.Data[key] = withBinary(p.value, ref.binary)
	}
	return &content
}

func (s *Store) newOutline(sketch *Sketch, pinsValues bool) *outline {
	raw := sketch.raw
	o := &outline{Content: Content{Meta: raw.Meta, Body: Body{Type: raw.Type, Immutable: raw.Immutable, Data: object.Data{}}}}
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
		digest, isSeparate := sketch.separate[key]
		if !isSeparate {
			o.Data[key] = withBinary(sketch.value(key), sketch.isBinary(key))
			continue
		}
		p := s.addValue(sketch, key, digest)
		if pinsValues && s.pin(p) {
			o.pins = append(o.pins, p)
			o.Data[key] = withBinary(p.value, sketch.isBinary(key))
			continue
		}
		s.touch(p)
		if o.unpinned == nil {
			o.unpinned = map[string]valueRef{}
		}
		o.unpinned[key] = valueRef{digest, sketch.isBinary(key)}
	}
	return o
}

func (s *Store) addValue(sketch *Sketch, key string, digest Digest) *part {
	if p := s.find(digest); p != nil {
		return p
	}
	value := sketch.value(key)
	return s.register(digest, &part{cost: 2*fieldOverhead + len(value.Reveal()), value: value})
}

func withBinary(value object.Value, binary bool) object.Value {
	value.Binary = binary
	return value
}
