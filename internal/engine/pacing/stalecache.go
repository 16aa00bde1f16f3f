package pacing

import (
	"sync"
	"time"

	"github.com/keyferry/keyferry/internal/engine/plan"
)

// cacheTimeout is how long a write may take to show in the cache before it is made again.
const cacheTimeout = time.Second

// RecentWrites keeps a target from being written twice on one cached version. The second write could only fail.
type RecentWrites struct {
	mu     sync.Mutex
	writes map[plan.CompactKey]write
}

type write struct {
	replacedVersion string
	at              time.Time
}

// NewRecentWrites returns a RecentWrites that knows of none.
func NewRecentWrites() *RecentWrites {
	return &RecentWrites{writes: map[plan.CompactKey]write{}}
}

// Wrote records that a write has replaced that version of the target.
func (r *RecentWrites) Wrote(key plan.CompactKey, version *string) {
	if version == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes[key] = write{replacedVersion: *version, at: time.Now()}
}

// Observe forgets a write that the cache has caught up with. Until then it returns how long the next write must wait.
func (r *RecentWrites) Observe(key plan.CompactKey, version *string) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, found := r.writes[key]
	left := time.Until(last.at.Add(cacheTimeout))
	if found && version != nil && *version == last.replacedVersion && left > 0 {
		return left
	}
	delete(r.writes, key)
	return 0
}
