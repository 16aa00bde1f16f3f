package workqueue

import (
	"context"
	"sync"
)

// This file keeps one tenant from doing much heavy work at once, such as reading large objects.
// Whether a key is heavy shows only while it is planned, so its ticket travels in the context.

// HeavySize is the number of bytes from which work on an object is heavy. A write holds several times that.
const HeavySize = 256 << 10

// permits is how many heavy keys of one tenant are handled at a time.
const permits = 4

// throttle is ready to use as it is.
type throttle struct {
	mu      sync.Mutex
	tenants map[string]*room
}

type room struct {
	permits chan struct{}
	// tickets counts those who have a permit or wait for one.
	tickets int
}

// ticket is used by one goroutine.
type ticket struct {
	throttle  *throttle
	tenant    string
	room      *room
	hasPermit bool
}

type ticketKey struct{}

// Begin returns the context for one key of the tenant. Calling end gives up any permit that Throttle took.
func (t *throttle) Begin(ctx context.Context, tenant string) (_ context.Context, end func()) {
	issued := &ticket{throttle: t, tenant: tenant}
	return context.WithValue(ctx, ticketKey{}, issued), issued.end
}

// Unthrottled is for work under a lock, which those who have a permit may be waiting for.
func Unthrottled(ctx context.Context) context.Context {
	return context.WithValue(ctx, ticketKey{}, (*ticket)(nil))
}

// Throttle returns when the key may do heavy work. Outside a key it returns at once.
func Throttle(ctx context.Context) error {
	held, _ := ctx.Value(ticketKey{}).(*ticket)
	if held == nil || held.hasPermit {
		return nil
	}
	if held.room == nil {
		held.room = held.throttle.enter(held.tenant)
	}
	select {
	case held.room.permits <- struct{}{}:
		held.hasPermit = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *throttle) enter(tenant string) *room {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tenants == nil {
		t.tenants = map[string]*room{}
	}
	if t.tenants[tenant] == nil {
		t.tenants[tenant] = &room{permits: make(chan struct{}, permits)}
	}
	t.tenants[tenant].tickets++
	return t.tenants[tenant]
}

func (t *ticket) end() {
	if t.room == nil {
		return
	}
	if t.hasPermit {
		<-t.room.permits
	}
	t.throttle.mu.Lock()
	defer t.throttle.mu.Unlock()
	t.room.tickets--
	if t.room.tickets == 0 {
		delete(t.throttle.tenants, t.tenant)
	}
}
