package sync

import (
	"slices"
	"sync"
	"time"

	"github.com/keyferry/keyferry/internal/plan"
)

// cacheTimeout is how long a write may take to show in the cache before it is made again.
const cacheTimeout = time.Second

// recentWrites keeps a target from being written twice on one cached version. The second write could only fail.
type recentWrites struct {
	mu     sync.Mutex
	writes map[plan.CompactKey]write
}

type write struct {
	// staleVersions are those that the cache may show before the result.
	staleVersions []string
	at            time.Time
}

// newRecentWrites returns a recentWrites that knows of none.
func newRecentWrites() *recentWrites {
	return &recentWrites{writes: map[plan.CompactKey]write{}}
}

// Wrote records a write to that version of the target.
func (r *recentWrites) Wrote(key plan.CompactKey, version *string, action plan.Action) {
	if version == nil {
		return
	}
	stale := []string{*version}
	// The cache shows the deletion first.
	if action == plan.Replace {
		stale = append(stale, "")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes[key] = write{staleVersions: stale, at: time.Now()}
}

// Observe forgets a write that the cache has caught up with. Until then it returns how long the next write must wait.
func (r *recentWrites) Observe(key plan.CompactKey, version *string) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, found := r.writes[key]
	left := time.Until(last.at.Add(cacheTimeout))
	if found && version != nil && slices.Contains(last.staleVersions, *version) && left > 0 {
		return left
	}
	delete(r.writes, key)
	return 0
}
