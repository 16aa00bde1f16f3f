package dataplane

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers/namespaced"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/workqueue"
)

// brake counts the unwanted entities of the whole gateway. It looks at every Secret
// once per listing, and in between only at those that have changed.
type brake struct {
	maxDeletes int
	isOn       atomic.Bool

	// counting is held during a count, and guards what it yields.
	counting sync.Mutex
	unwanted map[object.Ref]int
	total    int

	// mu is never held during a count, so that the event handlers do not wait for one.
	mu sync.Mutex
	// changed is nil if every Secret must be looked at.
	changed sets.Set[object.Ref]
}

// everythingChanged has the next count look at every Secret.
func (b *brake) everythingChanged() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changed = nil
}

func (b *brake) secretChanged(secret object.Ref) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed != nil {
		b.changed.Insert(secret)
	}
}

func (b *brake) takeChanged() sets.Set[object.Ref] {
	b.mu.Lock()
	defer b.mu.Unlock()
	changed := b.changed
	b.changed = sets.New[object.Ref]()
	return changed
}

// holds reports whether the last count found the Secret's entities held.
func (b *brake) holds(secret object.Ref) bool {
	b.counting.Lock()
	defer b.counting.Unlock()
	return b.isOn.Load() && b.unwanted[secret] > 0
}

// countUnwanted brings the brake up to date. If that turns it on or off, it returns the Secrets to plan again.
func (f *feeder) countUnwanted(ctx context.Context) ([]object.Ref, error) {
	b := &f.brake
	b.counting.Lock()
	defer b.counting.Unlock()
	changed := b.takeChanged()
	if changed == nil {
		changed = sets.New(f.mirror.secrets()...)
		b.unwanted, b.total = map[object.Ref]int{}, 0
	}
	for secret := range changed {
		s, err := f.observe(workqueue.Unthrottled(ctx), secret)
		if err != nil {
			b.everythingChanged()
			return nil, err
		}
		b.total -= b.unwanted[secret]
		delete(b.unwanted, secret)
		count := len(decide(s).unwanted)
		// Nobody can tell whether a namespace that has begun to refuse keyferry still wants its certificates.
		if unknown, _ := errors.AsType[namespaced.UnknownError](s.unknown); unknown.IsListed {
			count = len(s.entities)
		}
		if count > 0 && !s.statesDelete {
			b.unwanted[secret] = count
			b.total += count
		}
	}
	isOn := b.total > b.maxDeletes
	if b.isOn.Swap(isOn) == isOn {
		return nil, nil
	}
	return slices.Collect(maps.Keys(b.unwanted)), nil
}
