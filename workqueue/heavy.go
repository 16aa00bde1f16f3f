package workqueue

import (
	"context"
	"errors"
	"sync"
)

// This file keeps one tenant from doing much heavy work at once, such as reading large objects. Whether a key is heavy
// shows only while it is planned. So a key is first tried as a light one, and if that ends in ErrHeavy, again with a permit.

// HeavySize is the number of bytes from which work on an object is heavy. A write holds several times that.
const HeavySize = 256 << 10

// permitsPerTenant is how many heavy keys of one tenant are handled at a time.
const permitsPerTenant = 4

// ErrHeavy ends the first try of a key that needs a permit.
var ErrHeavy = errors.New("the work is heavy, and needs a permit")

type lightKey struct{}

// CheckHeavy is called before heavy work. It never waits, so it is safe under a lock. It returns ErrHeavy in a key's first try, and else nil.
func CheckHeavy(ctx context.Context) error {
	if ctx.Value(lightKey{}) != nil {
		return ErrHeavy
	}
	return nil
}

type permits struct {
	mu       sync.Mutex
	byTenant map[string]*tenantPermits
}

type tenantPermits struct {
	taken chan struct{}
	// keys counts those that have a permit or wait for one.
	keys int
}

// try calls handle, and if that returns ErrHeavy, calls it again once the tenant has a permit to spare.
func (p *permits) try(ctx context.Context, tenant string, handle func(context.Context) error) error {
	if err := handle(context.WithValue(ctx, lightKey{}, true)); !errors.Is(err, ErrHeavy) {
		return err
	}
	taken := p.count(tenant, 1)
	defer p.count(tenant, -1)
	select {
	case taken <- struct{}{}:
		defer func() { <-taken }()
		return handle(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// count changes the number of the tenant's keys, and forgets a tenant that has none.
func (p *permits) count(tenant string, change int) (taken chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byTenant[tenant] == nil {
		p.byTenant[tenant] = &tenantPermits{taken: make(chan struct{}, permitsPerTenant)}
	}
	t := p.byTenant[tenant]
	if t.keys += change; t.keys == 0 {
		delete(p.byTenant, tenant)
	}
	return t.taken
}
