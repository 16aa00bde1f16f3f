package sync

import (
	"sync"
	"time"

	"github.com/keyferry/keyferry/internal/plan"
)

// Three things can make a planned write wait: a delay that the plan asks for (this file), a cache that does not show the last
// write yet (stalecache.go), and another writer (contention.go). Each is kept in memory only. Losing that makes a delay longer, and never shorter.

// delays times the delays that plans ask for.
type delays struct {
	mu     sync.Mutex
	timers map[plan.CompactKey]timer
}

type timer struct {
	waitsFor string
	started  time.Time
}

// newDelays returns a Delays without timers.
func newDelays() *delays {
	return &delays{timers: map[plan.CompactKey]timer{}}
}

// Observe starts, keeps or drops the key's timer, and returns how much of the delay is left.
func (d *delays) Observe(key plan.CompactKey, delay plan.Delay) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if delay.Duration == 0 {
		delete(d.timers, key)
		return 0
	}
	t, running := d.timers[key]
	if !running || t.waitsFor != delay.For {
		t = timer{waitsFor: delay.For, started: time.Now()}
		d.timers[key] = t
	}
	return max(0, time.Until(t.started.Add(delay.Duration)))
}
