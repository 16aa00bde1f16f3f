// Package brake counts what is about to be deleted, so that one mistake deletes at most --max-deletes.
package brake

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
)

// Share is what one object adds to a count. Objects of the same Group count once together, as the copies in one namespace do.
// An object with the zero Share is not about to be deleted.
type Share struct {
	Group  string
	Weight int
}

// Counter looks at every object once, and after that only at those that have changed. The zero Counter is ready to use.
// Changed and ChangedAll may be called at any time, and never wait for a count. The caller must keep the other methods from running at once.
type Counter struct {
	mu sync.Mutex
	// changed is nil if every object must be looked at.
	changed sets.Set[object.Ref]

	shares  map[object.Ref]Share
	members map[Share]int
	total   int
}

// Changed has the next Recount look at the object again.
func (c *Counter) Changed(ref object.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed != nil {
		c.changed.Insert(ref)
	}
}

// ChangedAll has the next Recount start afresh.
func (c *Counter) ChangedAll() {
	c.takeChanged(nil)
}

func (c *Counter) takeChanged(next sets.Set[object.Ref]) (changed sets.Set[object.Ref]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed, c.changed = c.changed, next
	return changed
}

// Recount brings the count up to date. It calls all only if it starts afresh, which it also does after an error.
func (c *Counter) Recount(all func() []object.Ref, look func(object.Ref) (Share, error)) error {
	changed := c.takeChanged(sets.New[object.Ref]())
	if changed == nil {
		changed, c.shares, c.members, c.total = sets.New(all()...), map[object.Ref]Share{}, map[Share]int{}, 0
	}
	for ref := range changed {
		share, err := look(ref)
		if err != nil {
			c.ChangedAll()
			return err
		}
		c.remove(ref)
		c.add(ref, share)
	}
	return nil
}

func (c *Counter) add(ref object.Ref, share Share) {
	if share.Weight == 0 {
		return
	}
	c.shares[ref] = share
	if c.members[share]++; c.members[share] == 1 {
		c.total += share.Weight
	}
}

func (c *Counter) remove(ref object.Ref) {
	share := c.shares[ref]
	delete(c.shares, ref)
	if c.members[share]--; c.members[share] <= 0 {
		delete(c.members, share)
		c.total -= share.Weight
	}
}

// Total is what the last Recount found, to be compared with --max-deletes.
func (c *Counter) Total() int {
	return c.total
}

// Leaving has the objects that the last Recount found about to be deleted. It must not be changed.
func (c *Counter) Leaving() map[object.Ref]Share {
	return c.shares
}
