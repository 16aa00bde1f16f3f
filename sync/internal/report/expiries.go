package report

import (
	"maps"
	"sync"
	"time"

	"github.com/keyferry/keyferry/internal/object"
)

// ExpiryTracker holds the certificate expiries of each key's latest plan.
type ExpiryTracker struct {
	mu       sync.Mutex
	expiries map[QueueKey]map[object.Ref]time.Time
}

// NewExpiryTracker returns an empty tracker.
func NewExpiryTracker() *ExpiryTracker {
	return &ExpiryTracker{expiries: map[QueueKey]map[object.Ref]time.Time{}}
}

// Set replaces the expiries of a key.
func (e *ExpiryTracker) Set(key QueueKey, expiries map[object.Ref]time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(expiries) == 0 {
		delete(e.expiries, key)
		return
	}
	e.expiries[key] = expiries
}

// Expiries returns when the first certificate of each Secret in use expires.
func (e *ExpiryTracker) Expiries() map[object.Ref]time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := map[object.Ref]time.Time{}
	for _, expiries := range e.expiries {
		maps.Copy(all, expiries)
	}
	return all
}
