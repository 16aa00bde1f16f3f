package pacing

import (
	"sync"
	"time"

	"github.com/keyferry/keyferry/sync/internal/plan"
)

// A target is contested once it had to be repaired maxRepairs times within repairWindow.
const (
	maxRepairs   = 5
	repairWindow = time.Minute
	// ContestedInterval is how often a contested target is written.
	ContestedInterval = 10 * time.Second
)

// Contention finds the targets that another writer keeps changing, and slows the writes to them.
type Contention struct {
	mu      sync.Mutex
	targets map[plan.Key]*history
}

type history struct {
	// reached is the desired state that the target last had. A write for the same state is a repair.
	reached plan.Fingerprint
	repairs []time.Time // the latest maxRepairs
}

// NewContention returns a Contention that knows of no target.
func NewContention() *Contention {
	return &Contention{targets: map[plan.Key]*history{}}
}

// Observe forgets a target that has no desired state any more, and returns how long a write must wait.
func (c *Contention) Observe(key plan.Key, desired plan.Fingerprint) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if desired == 0 {
		delete(c.targets, key)
		return 0
	}
	h := c.targets[key]
	if h.contestedFor() == 0 {
		return 0
	}
	return max(0, time.Until(h.repairs[len(h.repairs)-1].Add(ContestedInterval)))
}

// Reached records that the target has the desired state, by a write or without one.
func (c *Contention) Reached(key plan.Key, desired plan.Fingerprint, wrote bool) {
	if desired == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.targets[key]
	if h == nil {
		h = &history{}
		c.targets[key] = h
	}
	if wrote && h.reached == desired {
		h.repairs = append(h.repairs, time.Now())
		h.repairs = h.repairs[max(0, len(h.repairs)-maxRepairs):]
	}
	h.reached = desired
}

// ContestedFor returns how much longer the target counts as contested.
func (c *Contention) ContestedFor(key plan.Key) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.targets[key].contestedFor()
}

func (h *history) contestedFor() time.Duration {
	if h == nil || len(h.repairs) < maxRepairs {
		return 0
	}
	return max(0, time.Until(h.repairs[0].Add(repairWindow)))
}
