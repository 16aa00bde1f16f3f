package dataplane

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/keyferry/keyferry/informers/namespaced"
	"github.com/keyferry/keyferry/internal/brake"
	"github.com/keyferry/keyferry/internal/object"
)

// gatewayBrake counts the unwanted entities of the whole gateway, by their Secrets. Each listing of Kong starts the count afresh.
type gatewayBrake struct {
	brake.Counter
	maxDeletes int
	isOn       atomic.Bool
	// counting is held during a count, and guards what it yields.
	counting sync.Mutex
}

// holds reports whether the last count found the Secret's entities held.
func (b *gatewayBrake) holds(secret object.Ref) bool {
	b.counting.Lock()
	defer b.counting.Unlock()
	return b.isOn.Load() && b.Leaving()[secret].Weight > 0
}

// countUnwanted brings the brake up to date. If that turns it on or off, it returns the Secrets to plan again.
func (f *feeder) countUnwanted(ctx context.Context) ([]object.Ref, error) {
	b := &f.brake
	b.counting.Lock()
	defer b.counting.Unlock()
	err := b.Recount(f.mirror.secrets, func(secret object.Ref) (brake.Share, error) {
		s, err := f.observe(ctx, secret)
		if err != nil || s.statesDelete {
			return brake.Share{}, err
		}
		count := len(decide(s).unwanted)
		// Nobody can tell whether a namespace that has begun to refuse keyferry still wants its certificates.
		if unknown, _ := errors.AsType[namespaced.UnknownError](s.unknown); unknown.IsListed {
			count = len(s.entities)
		}
		return brake.Share{Group: secret.Path(), Weight: count}, nil
	})
	isOn := b.Total() > b.maxDeletes
	if err != nil || b.isOn.Swap(isOn) == isOn {
		return nil, err
	}
	return slices.Collect(maps.Keys(b.Leaving())), nil
}
