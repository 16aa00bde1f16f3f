package events

import (
	"sync"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Counts has a number for each key, as a gauge shows it. The zero Counts is empty.
type Counts struct {
	mu    sync.Mutex
	byKey map[plan.QueueKey]int
}

// Set replaces the count of a key.
func (c *Counts) Set(key plan.QueueKey, count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if count == 0 {
		delete(c.byKey, key)
		return
	}
	if c.byKey == nil {
		c.byKey = map[plan.QueueKey]int{}
	}
	c.byKey[key] = count
}

// ByObject adds up the counts of each object's keys.
func (c *Counts) ByObject() map[object.Ref]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	sums := map[object.Ref]int{}
	for key, count := range c.byKey {
		sums[key.Key.Key().Ref] += count
	}
	return sums
}
