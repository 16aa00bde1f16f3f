package workqueue

import (
	"slices"
	"sync"
)

// This file decides which key of a queue is handled next, and when. Keys wait in lanes, first in,
// first out. Tenants share the workers evenly, and so do the lanes of one tenant. A key that takes
// long stops counting as a worker, so that writes which hang hold up nobody else.

// lanes is the order of one of client-go's workqueues.
type lanes[Key, Cause comparable] struct {
	tenantOf func(Cause) string

	mu sync.Mutex
	// announced has the cause for the coming Push, which sees only the key.
	announced map[Key]Cause
	// hanging has the keys whose last try stalled and failed. They all wait in one lane, whatever their cause.
	hanging  map[Key]Cause
	underWay map[Key]*turn[Key, Cause]

	root    node[Key, Cause]
	nodes   map[nodeID[Cause]]*node[Key, Cause]
	waiting int
	// firstKeysWorking counts the working keys that are among the firstKeys of their lanes.
	firstKeysWorking int
	// chosen is the lane that the coming Pop takes from.
	chosen *node[Key, Cause]
	// changed wakes Await.
	changed chan struct{}
}

// node is a lane, a tenant with its lanes, or the root with its tenants.
type node[Key, Cause comparable] struct {
	id     nodeID[Cause]
	parent *node[Key, Cause]
	// keys wait in a lane. turns has the children in which keys wait, in the order in which they are served.
	keys  []Key
	turns []*node[Key, Cause]
	// underWay counts the keys that are being handled, and working those of them that have not stalled.
	underWay, working int
	// begun counts the keys that a lane has started, and yielded those of them that it started while it had to yield. A lane ends when it has nothing left to do.
	begun, yielded int
}

type nodeID[Cause comparable] struct {
	tenant          string
	cause           Cause
	isLane, hanging bool
}

// newLanes returns empty lanes.
func newLanes[Key, Cause comparable](tenantOf func(Cause) string) *lanes[Key, Cause] {
	return &lanes[Key, Cause]{
		tenantOf:  tenantOf,
		announced: map[Key]Cause{},
		hanging:   map[Key]Cause{},
		underWay:  map[Key]*turn[Key, Cause]{},
		nodes:     map[nodeID[Cause]]*node[Key, Cause]{},
		changed:   make(chan struct{}, 1),
	}
}

// Announce says which lane the key is to wait in when it is next added.
func (l *lanes[Key, Cause]) Announce(key Key, cause Cause) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.announced[key] = cause
}

// KeepLane has a key that is under way come back to the same lane.
func (l *lanes[Key, Cause]) KeepLane(key Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, isAnnounced := l.announced[key]
	if t := l.underWay[key]; t != nil && !isAnnounced {
		l.announced[key] = t.cause
	}
}

// Touch leaves a key that is added again where it is.
func (l *lanes[Key, Cause]) Touch(key Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.announced, key)
}

// Push is called by the workqueue.
func (l *lanes[Key, Cause]) Push(key Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cause := l.announced[key]
	delete(l.announced, key)
	id := nodeID[Cause]{tenant: l.tenantOf(cause), cause: cause, isLane: true}
	if _, hangs := l.hanging[key]; hangs {
		id = nodeID[Cause]{hanging: true, isLane: true}
	}
	lane := l.nodes[id]
	if lane == nil {
		lane = l.child(l.child(&l.root, nodeID[Cause]{tenant: id.tenant, hanging: id.hanging}), id)
	}
	for _, n := range []*node[Key, Cause]{lane.parent, lane} {
		if !n.hasWaiting() {
			n.parent.turns = append(n.parent.turns, n)
		}
	}
	lane.keys = append(lane.keys, key)
	l.waiting++
	l.wake()
}

func (l *lanes[Key, Cause]) child(parent *node[Key, Cause], id nodeID[Cause]) *node[Key, Cause] {
	if l.nodes[id] == nil {
		l.nodes[id] = &node[Key, Cause]{id: id, parent: parent}
	}
	return l.nodes[id]
}

// Len is called by the workqueue.
func (l *lanes[Key, Cause]) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waiting
}

// Pop is called by the workqueue. It takes from the lane that Await has chosen, and else from any.
func (l *lanes[Key, Cause]) Pop() Key {
	l.mu.Lock()
	defer l.mu.Unlock()
	lane := l.chosen
	if lane == nil {
		lane = l.root.turns[0].turns[0]
	}
	l.chosen = nil
	key := lane.keys[0]
	lane.keys = lane.keys[1:]
	l.waiting--
	lane.goToBack()
	lane.parent.goToBack()
	l.begin(key, lane)
	return key
}

func (n *node[Key, Cause]) hasWaiting() bool {
	return len(n.keys)+len(n.turns) > 0
}

// goToBack ends the node's turn. It was among the first few, so moving those is quick.
func (n *node[Key, Cause]) goToBack() {
	turns := n.parent.turns
	copy(turns[1:], turns[:slices.Index(turns, n)])
	n.parent.turns = turns[1:]
	if n.hasWaiting() {
		n.parent.turns = append(n.parent.turns, n)
	}
}

func (l *lanes[Key, Cause]) wake() {
	select {
	case l.changed <- struct{}{}:
	default:
	}
}
