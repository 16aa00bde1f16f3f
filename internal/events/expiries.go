package events

import (
	"sync"
	"time"
	"unique"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// ExpiryTracker holds the certificate expiries of each key's latest plan.
type ExpiryTracker struct {
	mu       sync.Mutex
	expiries map[plan.QueueKey][]unique.Handle[expiry]
}

// expiry is the same for all the targets of a Secret.
type expiry struct {
	secret object.Ref
	unix   int64
}

// NewExpiryTracker returns an empty tracker.
func NewExpiryTracker() *ExpiryTracker {
	return &ExpiryTracker{expiries: map[plan.QueueKey][]unique.Handle[expiry]{}}
}

// SetExpiries replaces the expiries of a key.
func (e *ExpiryTracker) SetExpiries(key plan.QueueKey, expiries map[object.Ref]time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.expiries, key)
	for secret, when := range expiries {
		e.expiries[key] = append(e.expiries[key], unique.Make(expiry{secret, when.Unix()}))
	}
}

// Expiries returns when the first certificate of each source in use expires.
func (e *ExpiryTracker) Expiries() map[object.Ref]time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := plan.Expiries{}
	for _, handles := range e.expiries {
		for _, handle := range handles {
			all.Add(handle.Value().secret, time.Unix(handle.Value().unix, 0))
		}
	}
	return all
}
