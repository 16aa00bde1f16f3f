package sync

import (
	"slices"
	"sync"
	"time"

	"github.com/keyferry/keyferry/internal/plan"
)

// A target is contested once it had to be repaired maxRepairs times within repairWindow.
const (
	maxRepairs   = 5
	repairWindow = time.Minute
	// contestedInterval is how often a contested target is written.
	contestedInterval = 10 * time.Second
)

// contention finds the targets that another writer keeps changing, and slows the writes to them.
type contention struct {
	mu sync.Mutex
	// reached is the desired state that each target last had. A write for the same state is a repair.
	reached map[plan.CompactKey]plan.Fingerprint
	// repairs has the latest maxRepairs.
	repairs map[plan.CompactKey][]time.Time
}

// newContention returns a Contention that knows of no target.
func newContention() *contention {
	return &contention{reached: map[plan.CompactKey]plan.Fingerprint{}, repairs: map[plan.CompactKey][]time.Time{}}
}

// Observe forgets a target that has no desired state any more, and returns how long a write must wait.
func (c *contention) Observe(key plan.CompactKey, desired plan.Fingerprint) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if desired == 0 {
		delete(c.reached, key)
		delete(c.repairs, key)
	}
	repairs := c.repairs[key]
	if contestedFor(repairs) == 0 {
		return 0
	}
	return max(0, time.Until(repairs[len(repairs)-1].Add(contestedInterval)))
}

// Reached records that the target has the desired state, by a write or without one.
func (c *contention) Reached(key plan.CompactKey, desired plan.Fingerprint, wrote bool) {
	if desired == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if wrote && c.reached[key] == desired {
		earlier := c.repairs[key]
		earlier = earlier[max(0, len(earlier)+1-maxRepairs):]
		c.repairs[key] = slices.Concat(earlier, []time.Time{time.Now()})
	}
	c.reached[key] = desired
}

// ContestedFor returns how much longer the target counts as contested.
func (c *contention) ContestedFor(key plan.CompactKey) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return contestedFor(c.repairs[key])
}

func contestedFor(repairs []time.Time) time.Duration {
	if len(repairs) < maxRepairs {
		return 0
	}
	return max(0, time.Until(repairs[0].Add(repairWindow)))
}
