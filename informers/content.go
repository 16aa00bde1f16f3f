package informers

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/health"
	"github.com/keyferry/keyferry/internal/annotations"
)

// sweepDelay gathers changes, since a sweep looks at every cached object.
const sweepDelay = 5 * time.Second

// shared is what objects with equal content have in common besides that.
type shared struct {
	// rules are those of the first such object.
	rules atomic.Pointer[annotations.Rules]
	// loaded is the one that was loaded last, so that what is derived from it lasts as long as the content.
	loaded atomic.Pointer[Object]
}

func (c *Caches) noteChange() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// sweep drops the content of objects that have changed or gone, until ctx ends.
func (c *Caches) sweep(ctx context.Context) {
	for await(ctx, c.changed) && await(ctx, time.After(sweepDelay)) {
		// While a list is under way, the objects that it has brought are not in the cache yet.
		if !c.areObjectsCurrent() || c.payloads.Sweep(c.digestsInUse()) {
			c.noteChange()
		}
	}
}

func await[T any](ctx context.Context, signal <-chan T) bool {
	select {
	case <-ctx.Done():
		return false
	case <-signal:
		return true
	}
}

func (c *Caches) areObjectsCurrent() bool {
	return !slices.ContainsFunc(factory.Health(c.objects), func(cache *health.Cache) bool { return cache.Ready() != nil })
}

func (c *Caches) digestsInUse() sets.Set[content.Digest] {
	digests := sets.New[content.Digest]()
	for _, o := range c.objects.List() {
		digests.Insert(o.digest)
	}
	return digests
}
