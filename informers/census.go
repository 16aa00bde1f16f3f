package informers

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
)

// maxAnswers bounds what a Census remembers.
const maxAnswers = 1000

// Census tells which namespaces and labels exist, so that a slip can be told from a name that is meant. It is an annotations.Census.
// An answer that takes a pass over all the namespaces is remembered until one of them changes, since each of thousands of targets may ask.
type Census struct {
	namespaces Cache[*Namespace]
	changes    atomic.Uint64

	mu      sync.Mutex
	answers map[any]answer
}

// answer holds for as long as the Census has that count of changes.
type answer struct {
	isYes   bool
	changes uint64
}

// Census returns the one Census. The first call must come before Start.
func (c *Caches) Census() *Census {
	if c.census == nil {
		census := &Census{namespaces: c.NamespacesIfPermitted(), answers: map[any]answer{}}
		// An index function runs under the store's lock at each change. A handler would count the change only after a plan could have seen it.
		factory.NewSubset(census.namespaces, "census", func(*Namespace) bool {
			census.changes.Add(1)
			return false
		})
		c.census = census
	}
	return c.census
}

// HasName reports whether a namespace has that name.
func (c *Census) HasName(name string) bool {
	return c.namespaces.Get(object.NamespaceRef(name)) != nil
}

// HasMatch reports whether the name of any namespace passes the test.
func (c *Census) HasMatch(question any, test func(name string) bool) bool {
	return c.answer(question, func(n *Namespace) bool { return test(n.Name) })
}

// HasLabel reports whether any namespace has the label with that value.
func (c *Census) HasLabel(key, value string) bool {
	return c.answer([2]string{key, value}, func(n *Namespace) bool { return n.Labels[key] == value })
}

// answer holds no lock during the pass over the namespaces, or one tenant's costly pattern would hold up the plans of all.
func (c *Census) answer(question any, test func(*Namespace) bool) bool {
	changes := c.changes.Load()
	c.mu.Lock()
	last, isKnown := c.answers[question]
	c.mu.Unlock()
	if isKnown && last.changes == changes {
		return last.isYes
	}
	isYes := slices.ContainsFunc(c.namespaces.List(), test)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.answers) == maxAnswers {
		clear(c.answers)
	}
	c.answers[question] = answer{isYes, changes}
	return isYes
}
