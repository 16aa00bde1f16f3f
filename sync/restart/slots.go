package restart

import (
	"context"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/sources"
)

// This file finds out which namespaces roll for a source. A workload holds a slot by its mark, so a new leader finds them all.

// source is one whose change a restart counts for.
type source struct {
	object.Ref
	isServed, wasServed bool
	// nameTag stands for the source in a mark. dataTag stands for its present data, and is
	// empty unless it serves or has served the workload, so that no other mark depends on the source.
	nameTag, dataTag string
	// maxRestarts is its own limit, if it has one.
	maxRestarts *int
}

// sourcesOf returns those that a followed object's data may have come through, nearest first and without their tags.
func (r *restarter) sourcesOf(o *informers.Object, servedBefore []object.Ref) []source {
	var sources []source
	for _, ancestor := range r.graph.Ancestors(o, annotations.MaxSlots) {
		sources = addSource(sources, source{Ref: ancestor.Ref, isServed: ancestor.Serves})
	}
	for _, before := range servedBefore {
		sources = addSource(sources, source{Ref: before, wasServed: true})
	}
	// Nothing is taken from a copy, so only its own namespace can roll for it.
	if o.Rules.Copy != nil {
		return sources[1:]
	}
	return sources
}

func addSource(sources []source, s source) []source {
	i := slices.IndexFunc(sources, func(other source) bool { return other.Ref == s.Ref })
	switch {
	case i >= 0:
		sources[i].isServed = sources[i].isServed || s.isServed
		sources[i].wasServed = sources[i].wasServed || s.wasServed
	case len(sources) < annotations.MaxSlots:
		sources = append(sources, s)
	}
	return sources
}

func (r *restarter) withTags(ctx context.Context, key signingKey, s source) (source, error) {
	s.nameTag = key.slotTag(s.Ref)
	o := r.graph.Objects.Alive(s.Ref)
	if o != nil {
		s.maxRestarts = o.Rules.MaxRestarts
	}
	if !s.isServed && !s.wasServed || o == nil || o.HasTooManyFields() {
		return s, nil
	}
	hash, err := r.hashOf(ctx, key, o, nil)
	s.dataTag = key.dataTag(s.Ref, hash)
	return s, err
}

// rollingWorkload holds a slot.
type rollingWorkload struct {
	record
	rollout rollout
}

// rollingFor returns the workloads that hold a slot of the source, in order.
func (r *restarter) rollingFor(key signingKey, s source, now time.Time) []rollingWorkload {
	var all []rollingWorkload
	for _, marked := range r.store.markedWith(s.nameTag) {
		mark, isStarting := marked.rolloutMark(now)
		w := rollingWorkload{marked, key.verified(marked.workload, mark)}
		if slices.Contains(w.rollout.slots, s.nameTag) && (isStarting || w.rollout.holdsSlots(w.workload.Pods)) {
			all = append(all, w)
		}
	}
	slices.SortFunc(all, func(a, b rollingWorkload) int { return a.workload.Ref().Compare(b.workload.Ref()) })
	return all
}

// addRolling puts the namespaces of those workloads into the source's pools.
func (r *restarter) addRolling(rolling occupancy, s source, workloads []rollingWorkload) {
	// One workload speaks for its namespace, so that a tenant cannot make this slow with many.
	isServed, isUnknown := map[string]bool{}, map[string]bool{}
	for _, w := range workloads {
		namespace := w.workload.Namespace
		if _, isSeen := isServed[namespace]; !isSeen {
			isServed[namespace], isUnknown[namespace] = r.serves(s.Ref, w.record)
		}
		for _, p := range poolsFor(r.Config, s, isServed[namespace], isUnknown[namespace] || slices.Contains(w.rollout.slots, s.dataTag)) {
			rolling.add(p, namespace)
		}
	}
}

// serves reports whether the source selects or consents to an object that the workload's pods use, or that keyferry cannot tell.
// A copy counts before it exists, as when the source has just selected the namespace again.
func (r *restarter) serves(source object.Ref, w record) (isServed, isUnknown bool) {
	cached := r.graph.Objects.Alive(source)
	for local := range w.marks.UsedData.Objects {
		ref := local.In(w.workload.Namespace)
		switch used, unknown := r.graph.Objects.Lookup(ref); {
		case unknown != nil:
			return false, true
		case ref == source,
			used == nil && cached != nil && ref.Kind == source.Kind && r.graph.Selects(cached, ref),
			used != nil && slices.Contains(r.graph.Ancestors(used, annotations.MaxSlots), sources.Ancestor{Ref: source, Serves: true}):
			return true, false
		}
	}
	return false, false
}

func (r *restarter) occupancyOf(key signingKey, sources []source, now time.Time) occupancy {
	rolling := occupancy{}
	for _, s := range sources {
		if len(poolsFor(r.Config, s, s.isServed, s.wasServed)) > 0 {
			r.addRolling(rolling, s, r.rollingFor(key, s, now))
		}
	}
	return rolling
}
