package trustbundle

import (
	"sync"
	"time"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
)

// rememberFor is how long a target may be gone and still get its old certificates back.
const rememberFor = 10 * time.Minute

// A bundle is remembered only if it takes at most one budgetShare of what is left of the budget, so that large ones leave room for small ones.
const (
	budget      = 8 << 20
	budgetShare = 8
)

// Memory has the last bundle of each target with overlap. The certificates that the overlap
// keeps are in no source, so they would be lost when someone replaces the target.
type Memory struct {
	mu      sync.Mutex
	bundles map[object.Ref]remembered
	// targets counts those that have each bundle, and size is for all the bundles, each counted once.
	targets map[object.Value]int
	size    int
}

type remembered struct {
	bundle object.Value
	// goneSince is zero while the target exists and has overlap.
	goneSince time.Time
}

// NewMemory returns one that has seen nothing.
func NewMemory() *Memory {
	return &Memory{bundles: map[object.Ref]remembered{}, targets: map[object.Value]int{}}
}

// Saw records the content of one version of a target.
func (m *Memory) Saw(target object.Ref, injection *annotations.Injection, content object.Value) {
	if injection == nil || !holdsCertificates(content) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.forget(target)
	size := len(content.Reveal())
	if m.targets[content] > 0 {
		size = 0
	}
	if injection.Overlap && size <= (budget-m.size)/budgetShare {
		m.bundles[target] = remembered{bundle: content}
		m.targets[content]++
		m.size += size
	}
}

func (m *Memory) forget(target object.Ref) {
	last, found := m.bundles[target]
	if !found {
		return
	}
	delete(m.bundles, target)
	m.targets[last.bundle]--
	if m.targets[last.bundle] == 0 {
		delete(m.targets, last.bundle)
		m.size -= len(last.bundle.Reveal())
	}
}

// OrLast returns the target's present content, or what it last held if that has no certificate.
func (m *Memory) OrLast(target object.Ref, present object.Value) object.Value {
	if holdsCertificates(present) {
		return present
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bundles[target].bundle
}

// Gone is told that an object is no longer a target. Its bundle is forgotten unless it comes back in time.
func (m *Memory) Gone(target object.Ref) {
	m.mu.Lock()
	defer m.mu.Unlock()
	last, found := m.bundles[target]
	if !found || !last.goneSince.IsZero() {
		return
	}
	last.goneSince = time.Now()
	m.bundles[target] = last
	time.AfterFunc(rememberFor, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.bundles[target] == last {
			m.forget(target)
		}
	})
}

func holdsCertificates(content object.Value) bool {
	return certs.LooksLikeBundle(content.Reveal())
}
