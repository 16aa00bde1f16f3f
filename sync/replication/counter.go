package replication

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/namespaced"
	"github.com/keyferry/keyferry/internal/brake"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// A counter counts the unwanted copies of one source. It looks at all the copies once
// per version of the source. After that it looks only at those that have changed.
// It is made from the caches, so a restart loses nothing.
type counter struct {
	mu sync.Mutex
	copyCount
	// counted is false until all the copies have been looked at.
	counted bool
	// coverage is that of the caches when the count began. With another, the copies of a whole namespace may have come or gone.
	coverage *namespaced.Coverage
	// closed says that the counter has left the registry, and is told of no more changes.
	closed bool
	// mustWake says that the leaving copies were planned on a count that now gives other decisions.
	mustWake bool

	leavingCopies  brake.Counter
	unwantedCopies sets.Set[object.Ref]
	successors     map[object.Ref]successor
	lists          listWitnesses
	// namespacesChanged says that a namespace has come or gone since the last count.
	namespacesChanged atomic.Bool
}

// copyCount is the result of a counter.
type copyCount struct {
	source sourceState
	// unwanted counts the copies that the source has no claim on.
	unwanted int
	// leaving counts those of them that go after the delay, unless they are held.
	leaving int
	// namespaces counts those that have a leaving copy. The brake goes by this, so a tenant who forges many copies adds only one.
	namespaces int
	// unseen is how many more there could be, among the namespaces that keyferry cannot read.
	unseen int
	// sourceWait is the shortest missing-source-delay of the leaving copies, and started is when this state of the source was first counted.
	sourceWait time.Duration
	started    time.Time
	emptyList  emptyList
	hold       plan.Reason
	successor  successor
	// absence is for a source that is missing.
	absence *absence
}

const longestDuration = time.Duration(math.MaxInt64)

// successor is a leaving copy with push rules of its own, which is about to become a source.
type successor struct {
	copy  *informers.Object
	delay time.Duration
}

// counters has a counter for each source with unwanted copies. Its lock is never
// held during a count, so that the event handlers do not wait for one.
type counters struct {
	mu       sync.Mutex
	bySource map[object.Ref]*counter
}

// get returns nil for a source without a counter.
func (c *counters) get(source object.Ref) *counter {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bySource[source]
}

// copyChanged reports whether the source has a counter.
func (c *counters) copyChanged(source, replica object.Ref) bool {
	found := c.get(source)
	if found != nil {
		found.leavingCopies.Changed(replica)
	}
	return found != nil
}

// namespacesChanged returns the sources that have a counter.
func (c *counters) namespacesChanged() []object.Ref {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, found := range c.bySource {
		found.namespacesChanged.Store(true)
	}
	return slices.Collect(maps.Keys(c.bySource))
}

// lock returns the source's counter, locked. It starts one if there is none.
func (c *counters) lock(source object.Ref) *counter {
	for {
		found := c.getOrStart(source)
		found.mu.Lock()
		if !found.closed {
			return found
		}
		found.mu.Unlock()
	}
}

func (c *counters) getOrStart(source object.Ref) *counter {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySource[source] == nil {
		c.bySource[source] = &counter{}
	}
	return c.bySource[source]
}

// close ends a counter that the caller has locked.
func (c *counters) close(source object.Ref, locked *counter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	locked.closed = true
	delete(c.bySource, source)
}

// countFor returns the current count of the source's copies.
func (r *replicator) countFor(ctx context.Context, source object.Ref) (copyCount, error) {
	c := r.counters.lock(source)
	defer c.mu.Unlock()
	err := r.update(ctx, source, c)
	return c.copyCount, err
}

// update brings a locked counter up to date.
func (r *replicator) update(ctx context.Context, source object.Ref, c *counter) error {
	state, coverage := r.stateOf(source), r.objects.Coverage()
	previous, wasCounted := c.copyCount, c.counted
	if state != c.source || coverage != c.coverage {
		c.leavingCopies.ChangedAll()
	}
	if !c.counted || state != c.source {
		c.started = time.Now()
	}
	err := c.leavingCopies.Recount(func() (copies []object.Ref) {
		c.unwantedCopies, c.successors, c.lists = sets.New[object.Ref](), map[object.Ref]successor{}, listWitnesses{}
		c.absence, c.sourceWait = &absence{}, longestDuration
		c.namespacesChanged.Store(true)
		for _, replica := range r.copiesBySource.Get(source) {
			copies = append(copies, replica.Ref())
		}
		return copies
	}, func(replica object.Ref) (brake.Share, error) {
		s, err := r.observeCaches(ctx, replica)
		if err != nil {
			return brake.Share{}, err
		}
		return c.classify(source, s), nil
	})
	if err != nil {
		return err
	}
	c.counted, c.coverage = true, coverage
	c.source, c.unwanted, c.leaving = state, len(c.unwantedCopies), len(c.leavingCopies.Leaving())
	if c.namespacesChanged.Swap(false) {
		c.emptyList = r.findEmptyList(state.current, c.lists)
	}
	c.namespaces, c.unseen = c.leavingCopies.Total(), len(coverage.Unreadable())
	c.hold = holdFor(r.config, c.copyCount)
	c.successor = c.firstSuccessor()
	if wasCounted && (c.hold != previous.hold || c.successor != previous.successor) {
		c.mustWake = true
	}
	return nil
}

// classify records what one copy is to the source, and returns its share in the brake's count.
func (c *counter) classify(source object.Ref, s *situation) brake.Share {
	c.unwantedCopies.Delete(s.target)
	delete(c.successors, s.target)
	if !s.isUnwanted() || s.marks.Source != source {
		return brake.Share{}
	}
	c.unwantedCopies.Insert(s.target)
	if !s.isLeaving() {
		return brake.Share{}
	}
	c.sourceWait = min(c.sourceWait, s.retention().MissingSourceDelay.Duration)
	if len(s.existing.Rules.PushesOnceReleased()) > 0 && !s.hasNearMiss() {
		c.successors[s.target] = successor{copy: s.existing, delay: s.deletionDelay().Duration}
	}
	return brake.Share{Group: s.target.Namespace, Weight: 1}
}

func (c *counter) firstSuccessor() successor {
	if len(c.successors) == 0 {
		return successor{}
	}
	return c.successors[slices.MinFunc(slices.Collect(maps.Keys(c.successors)), object.Ref.Compare)]
}
