package workqueue

import (
	"context"
	"time"
)

// stallAfter is how long a key counts as a worker.
const stallAfter = 250 * time.Millisecond

// How many keys may be under way, stalled ones included, in multiples of the workers.
const (
	tenantLimit = 3
	totalLimit  = 6
)

// A lane may exceed tenantLimit and totalLimit by a factor, which is larger the less the lane has hung. So when the writes of some
// lanes hang and use up the limits, a lane with no key under way can still start, and a lane that works can go on.
const (
	idleAllowance    = 3
	workingAllowance = 2
	stalledAllowance = 1
)

func (n *node[Key, Cause]) allowance() int {
	switch n.underWay {
	case 0:
		return idleAllowance
	case n.working:
		return workingAllowance
	}
	return stalledAllowance
}

// A source that has just changed usually has a few targets, and each request for them waits at the API server behind all the writes that are
// under way. So while one of a lane's first keys is working, the lanes that are past theirs yield. With 32 workers, a rotation to thousands
// of namespaces has 28 writes under way, goes down to 2 while another source gets its one copy, and then widens again.
const (
	firstKeys     = 8
	yieldingWidth = 2
)

// A tenant could keep a first key working all the time. So a lane yields for no more than freeYields of its keys, and
// one in keysPerYield after that. A rotation to thousands of namespaces then takes at most about twice as long.
const (
	freeYields   = 32
	keysPerYield = 32
)

func (l *lanes[Key, Cause]) mustYield(lane *node[Key, Cause]) bool {
	return l.firstKeysWorking > 0 && lane.begun >= firstKeys && lane.yielded < freeYields+lane.begun/keysPerYield
}

// keysPerWorker is how many keys a lane starts before it gets one more worker. After a quiet half minute each worker has
// to open a connection, and dozens of TLS handshakes at once would hold up every other request at the API server.
const keysPerWorker = 4

// A lane leaves one worker in workersPerSpare to other lanes: 4 of 32. Another source's first keys then start without waiting
// for a write to end, and the user's request that changes that source has fewer writes ahead of it at the API server.
const workersPerSpare = 8

// width is how many keys the lane may have under way. One that yields has no fewer than the first keys, so that a tenant gains nothing by having many sources.
func (l *lanes[Key, Cause]) width(lane *node[Key, Cause], workers int) int {
	if l.mustYield(lane) {
		return max(l.firstKeysWorking, yieldingWidth)
	}
	return min(workers-workers/workersPerSpare, firstKeys+lane.begun/keysPerWorker)
}

// turn is a key that is under way.
type turn[Key, Cause comparable] struct {
	lane    *node[Key, Cause]
	cause   Cause
	isFirst bool
	stalled bool
	timer   *time.Timer
}

// Await returns when a key may start, and false if ctx ends first. One goroutine calls it, and then takes that key from the workqueue.
func (l *lanes[Key, Cause]) Await(ctx context.Context, workers int) bool {
	for ctx.Err() == nil {
		if l.choose(workers) {
			return true
		}
		select {
		case <-ctx.Done():
		case <-l.changed:
		}
	}
	return false
}

func (l *lanes[Key, Cause]) choose(workers int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.root.working >= workers {
		return false
	}
	l.chosen = leastWorking(l.root.turns, func(tenant *node[Key, Cause]) *node[Key, Cause] {
		hasRoom := func(allowance int) bool {
			return tenant.underWay < allowance*tenantLimit*workers && l.root.underWay < allowance*totalLimit*workers
		}
		if !hasRoom(idleAllowance) {
			return nil
		}
		return leastWorking(tenant.turns, func(lane *node[Key, Cause]) *node[Key, Cause] {
			if lane.underWay < l.width(lane, workers) && hasRoom(lane.allowance()) {
				return lane
			}
			return nil
		})
	})
	return l.chosen != nil
}

// leastWorking returns the lane of the first node that has one to start, and has the fewest keys working.
// It ends at a node with none working, so it passes over no more nodes than there are keys under way.
func leastWorking[Key, Cause comparable](nodes []*node[Key, Cause], laneOf func(*node[Key, Cause]) *node[Key, Cause]) *node[Key, Cause] {
	var best, bestLane *node[Key, Cause]
	for _, n := range nodes {
		if best != nil && n.working >= best.working {
			continue
		}
		if lane := laneOf(n); lane != nil {
			best, bestLane = n, lane
		}
		if best != nil && best.working == 0 {
			break
		}
	}
	return bestLane
}

func (l *lanes[Key, Cause]) begin(key Key, lane *node[Key, Cause]) {
	t := &turn[Key, Cause]{lane: lane, cause: lane.id.cause, isFirst: lane.begun < firstKeys}
	if l.mustYield(lane) {
		lane.yielded++
	}
	lane.begun++
	if t.isFirst {
		l.firstKeysWorking++
	}
	l.underWay[key] = t
	for n := lane; n != nil; n = n.parent {
		n.underWay++
		n.working++
	}
	if lane.id.hanging {
		t.cause = l.hanging[key]
	}
	t.timer = time.AfterFunc(stallAfter, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.stopCounting(t)
	})
}

func (l *lanes[Key, Cause]) stopCounting(t *turn[Key, Cause]) {
	if t.stalled {
		return
	}
	t.stalled = true
	if t.isFirst {
		l.firstKeysWorking--
	}
	for n := t.lane; n != nil; n = n.parent {
		n.working--
	}
	l.wake()
}

// Tenant returns the tenant of a key that is under way.
func (l *lanes[Key, Cause]) Tenant(key Key) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tenantOf(l.underWay[key].cause)
}

// End is called when a key has been handled, before the workqueue is told.
func (l *lanes[Key, Cause]) End(key Key, failed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.underWay[key]
	t.timer.Stop()
	delete(l.underWay, key)
	delete(l.hanging, key)
	if failed && t.stalled {
		l.hanging[key] = t.cause
	}
	l.stopCounting(t)
	for n := t.lane; n != nil; n = n.parent {
		n.underWay--
		if n.parent != nil && n.underWay == 0 && !n.hasWaiting() {
			delete(l.nodes, n.id)
		}
	}
	l.wake()
}
