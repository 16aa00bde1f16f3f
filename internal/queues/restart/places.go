package restart

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/kinds/workload"
)

// This file counts the namespaces that roll for a source. A workload holds a place by its mark, so a new leader finds them all.

// reservedFor is longer than a patch can be under way.
const reservedFor = 2 * time.Minute

// placeTag is how a mark names a source.
type placeTag string

func (t placeTag) String() string { return string(t) }

// line is a source, for the workloads that roll or wait for it.
type line struct {
	source object.Ref
	tag    placeTag
}

// place is one that a restart needs.
type place struct {
	line
	// isTaken is false if the source refuses the workload's object. The restart then waits for a free place, and leaves it free.
	isTaken bool
}

// placesFor returns a place for every source that the changed data may have come through, nearest first.
func (r *restarter) placesFor(key signingKey, changed []object.Ref) []place {
	if r.MaxRestarts == 0 {
		return nil
	}
	var needed []place
	for _, ref := range changed {
		for _, ancestor := range r.graph.Ancestors(ref, dialect.MaxPlaces) {
			// Nothing is taken from a copy, so only its own namespace can roll for it.
			if o := r.objects.Get(ancestor.Ref); o == nil || o.Rules.Copy == nil {
				needed = append(needed, place{line{ancestor.Ref, placeTag(key.placeTag(ancestor.Ref))}, !ancestor.Refuses})
			}
		}
	}
	return needed
}

// tagsToHold returns the places that the workload has once it is restarted. If it was unhealthy beforehand,
// an unfinished rollout says nothing about the data, so it takes no new ones.
func tagsToHold(s situation, needed []place) []string {
	tags := sets.New(s.key.rolloutOf(s.workload).Places...)
	wasRolling := len(tags) > 0
	for _, p := range needed {
		if p.isTaken && (wasRolling || s.workload.Pods.IsHealthy) && len(tags) < dialect.MaxPlaces {
			tags.Insert(string(p.tag))
		}
	}
	return sets.List(tags)
}

// places has the restarts that the cache does not show yet.
type places struct {
	mu       sync.Mutex
	reserved map[object.Ref]reservation
}

type reservation struct {
	tags []string
	// version is the one that the patch replaces.
	version string
	made    time.Time
}

func (p *places) release(ref object.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.reserved, ref)
}

// holders has the workloads that roll for one source.
type holders map[object.Ref]holder

type holder struct {
	since time.Time
	// isReserved is true until the cache shows the restart.
	isReserved bool
}

func (h holders) lastStart() (last time.Time) {
	for _, holder := range h {
		if holder.since.After(last) {
			last = holder.since
		}
	}
	return last
}

func (h holders) hasReservation() bool {
	for _, holder := range h {
		if holder.isReserved {
			return true
		}
	}
	return false
}

func (h holders) namespaces() sets.Set[string] {
	namespaces := sets.New[string]()
	for ref := range h {
		namespaces.Insert(ref.Namespace)
	}
	return namespaces
}

func (r *restarter) holdersOf(key signingKey, tag placeTag) holders {
	r.places.mu.Lock()
	defer r.places.mu.Unlock()
	return r.lockedHoldersOf(key, tag)
}

// lockedHoldersOf reads the reservations first, so that a restart that reaches the cache meanwhile is not missed.
func (r *restarter) lockedHoldersOf(key signingKey, tag placeTag) holders {
	found := holders{}
	for ref, reserved := range r.places.reserved {
		switch w := r.workloads.Get(ref); {
		case w == nil || w.ResourceVersion != reserved.version || time.Since(reserved.made) > reservedFor:
			delete(r.places.reserved, ref)
		case slices.Contains(reserved.tags, string(tag)):
			found[ref] = holder{since: reserved.made, isReserved: true}
		}
	}
	for _, w := range r.workloadsByPlace.Get(tag) {
		if rollout := key.rolloutOf(w); len(rollout.Places) > 0 && !found[w.Ref()].isReserved {
			found[w.Ref()] = holder{since: rollout.Started}
		}
	}
	return found
}

// firstFull returns a place that the workload needs and cannot have, or nil. It prefers the farthest source, which is the one to correct.
func (r *restarter) firstFull(key signingKey, w *workload.Workload, needed []place) *place {
	r.places.mu.Lock()
	defer r.places.mu.Unlock()
	return r.lockedFirstFull(key, w, needed)
}

func (r *restarter) lockedFirstFull(key signingKey, w *workload.Workload, needed []place) *place {
	for _, p := range slices.Backward(needed) {
		if rolling := r.lockedHoldersOf(key, p.tag).namespaces(); len(rolling) >= r.MaxRestarts && !rolling.Has(w.Namespace) {
			return &p
		}
	}
	return nil
}

// reserve takes the places, unless another worker has filled one that is needed since the plan was made.
func (r *restarter) reserve(key signingKey, w *workload.Workload, needed []place, tags []string) bool {
	r.places.mu.Lock()
	defer r.places.mu.Unlock()
	if r.lockedFirstFull(key, w, needed) != nil {
		return false
	}
	if len(tags) > 0 {
		r.places.reserved[w.Ref()] = reservation{tags: tags, version: w.ResourceVersion, made: time.Now()}
	}
	return true
}
