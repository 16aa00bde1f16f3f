package replication

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/namespaced"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/workqueue"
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

	unwantedCopies, leavingCopies sets.Set[object.Ref]
	successors                    map[object.Ref]successor
	lists                         listWitnesses
	// leavingIn counts the leaving copies of each namespace.
	leavingIn map[string]int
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

// changes is what has happened since a counter was last brought up to date.
type changes struct {
	copies sets.Set[object.Ref]
	// namespaces says that a namespace has come or gone.
	namespaces bool
}

// counters has a counter for each source with unwanted copies. Its lock is never
// held during a count, so that the event handlers do not wait for one.
type counters struct {
	mu       sync.Mutex
	bySource map[object.Ref]*counter
	changes  map[object.Ref]changes
}

func (c *counters) has(source object.Ref) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bySource[source] != nil
}

// copyChanged reports whether the source has a counter.
func (c *counters) copyChanged(source, replica object.Ref) bool {
	return c.addChange(source, func(pending *changes) { pending.copies.Insert(replica) })
}

// namespacesChanged returns the sources that have a counter.
func (c *counters) namespacesChanged() []object.Ref {
	c.mu.Lock()
	sources := slices.Collect(maps.Keys(c.bySource))
	c.mu.Unlock()
	return slices.DeleteFunc(sources, func(source object.Ref) bool {
		return !c.addChange(source, func(pending *changes) { pending.namespaces = true })
	})
}

func (c *counters) addChange(source object.Ref, add func(*changes)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySource[source] == nil {
		return false
	}
	pending, found := c.changes[source]
	if !found {
		pending.copies = sets.New[object.Ref]()
	}
	add(&pending)
	c.changes[source] = pending
	return true
}

func (c *counters) takeChanges(source object.Ref) changes {
	c.mu.Lock()
	defer c.mu.Unlock()
	pending := c.changes[source]
	delete(c.changes, source)
	return pending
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
	delete(c.changes, source)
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
	pending, state, coverage := r.counters.takeChanges(source), r.stateOf(source), r.objects.Coverage()
	previous, wasCounted := c.copyCount, c.counted
	if !c.counted || state != c.source || coverage != c.coverage {
		c.unwantedCopies, c.leavingCopies = sets.New[object.Ref](), sets.New[object.Ref]()
		c.successors, c.lists, c.absence = map[object.Ref]successor{}, listWitnesses{}, &absence{}
		c.leavingIn, c.sourceWait = map[string]int{}, longestDuration
		pending = changes{copies: sets.New[object.Ref](), namespaces: true}
		for _, replica := range r.copiesBySource.Get(source) {
			pending.copies.Insert(replica.Ref())
		}
	}

	if !c.counted || state != c.source {
		c.started = time.Now()
	}
	c.counted = false
	for ref := range pending.copies {
		s, err := r.observeCaches(workqueue.Unthrottled(ctx), ref)
		if err != nil {
			return err
		}
		c.classify(source, s)
	}
	c.counted, c.coverage = true, coverage

	c.source, c.unwanted, c.leaving = state, len(c.unwantedCopies), len(c.leavingCopies)
	if pending.namespaces {
		c.emptyList = r.findEmptyList(state.current, c.lists)
	}
	c.namespaces, c.unseen = len(c.leavingIn), len(coverage.Unreadable())
	c.hold = holdFor(r.config, c.copyCount)
	c.successor = c.firstSuccessor()
	if wasCounted && (c.hold != previous.hold || c.successor != previous.successor) {
		c.mustWake = true
	}
	return nil
}

func (c *counter) classify(source object.Ref, s *situation) {
	c.unwantedCopies.Delete(s.target)
	if namespace := s.target.Namespace; c.leavingCopies.Has(s.target) {
		c.leavingCopies.Delete(s.target)
		if c.leavingIn[namespace]--; c.leavingIn[namespace] == 0 {
			delete(c.leavingIn, namespace)
		}
	}
	delete(c.successors, s.target)
	if !s.isUnwanted() || s.marks.Source != source {
		return
	}
	c.unwantedCopies.Insert(s.target)
	if !s.isLeaving() {
		return
	}
	c.leavingCopies.Insert(s.target)
	c.leavingIn[s.target.Namespace]++
	c.sourceWait = min(c.sourceWait, s.retention().MissingSourceDelay.Duration)
	if len(s.existing.Rules.PushesOnceReleased()) > 0 && !s.hasNearMiss() {
		c.successors[s.target] = successor{copy: s.existing, delay: s.deletionDelay().Duration}
	}
}

func (c *counter) firstSuccessor() successor {
	if len(c.successors) == 0 {
		return successor{}
	}
	return c.successors[slices.MinFunc(slices.Collect(maps.Keys(c.successors)), object.Ref.Compare)]
}
