package workqueue

import "sync"

// lanes is the order of a Queue: first in, first out within a cause, and the
// causes take turns. A fan-out to thousands of targets holds up nobody else.
type lanes[Key, Cause comparable] struct {
	// client-go calls Touch, Push, Len and Pop under its own lock, so only
	// announced, which Add writes from outside, needs one.
	mu        sync.Mutex
	announced map[Key]Cause

	waiting map[Cause][]Key
	turns   []Cause
	length  int
}

func newLanes[Key, Cause comparable]() *lanes[Key, Cause] {
	return &lanes[Key, Cause]{announced: map[Key]Cause{}, waiting: map[Cause][]Key{}}
}

// announce tells the coming Push, which sees only the key, what its cause is.
func (l *lanes[Key, Cause]) announce(key Key, cause Cause) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.announced[key] = cause
}

func (l *lanes[Key, Cause]) takeCause(key Key) Cause {
	l.mu.Lock()
	defer l.mu.Unlock()
	cause := l.announced[key]
	delete(l.announced, key)
	return cause
}

// Touch leaves a key that is added again where it is.
func (l *lanes[Key, Cause]) Touch(key Key) {
	l.takeCause(key)
}

func (l *lanes[Key, Cause]) Push(key Key) {
	cause := l.takeCause(key)
	if len(l.waiting[cause]) == 0 {
		l.turns = append(l.turns, cause)
	}
	l.waiting[cause] = append(l.waiting[cause], key)
	l.length++
}

func (l *lanes[Key, Cause]) Len() int {
	return l.length
}

func (l *lanes[Key, Cause]) Pop() Key {
	cause := l.turns[0]
	lane := l.waiting[cause]
	l.turns = l.turns[1:]
	if len(lane) > 1 {
		l.waiting[cause] = lane[1:]
		l.turns = append(l.turns, cause)
	} else {
		delete(l.waiting, cause)
	}
	l.length--
	return lane[0]
}
