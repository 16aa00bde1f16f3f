package content

import "github.com/keyferry/keyferry/internal/object"

// largeValue is the size from which a value is counted once, however many entries have it.
const largeValue = 256

// cost is the memory that an entry takes.
type cost struct {
	// own is in bytes, and leaves the large values out.
	own   int
	large []object.Value
}

// ledger adds up the costs of some entries.
type ledger struct {
	size  int
	users map[object.Value]int
}

func newLedger() ledger {
	return ledger{users: map[object.Value]int{}}
}

func (l *ledger) growthBy(c cost) int {
	growth := c.own
	for _, value := range c.large {
		if l.users[value] == 0 {
			growth += len(value.Reveal())
		}
	}
	return growth
}

func (l *ledger) add(c cost) {
	l.size += c.own
	for _, value := range c.large {
		if l.users[value] == 0 {
			l.size += len(value.Reveal())
		}
		l.users[value]++
	}
}

func (l *ledger) remove(c cost) {
	l.size -= c.own
	for _, value := range c.large {
		l.users[value]--
		if l.users[value] == 0 {
			l.size -= len(value.Reveal())
			delete(l.users, value)
		}
	}
}
