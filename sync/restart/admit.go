package restart

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
)

// This file says who may restart now. It is pure.

// pool has a slot for each namespace that may roll at a time. A source has two pools: one for the namespaces that it serves, and one for
// the namespaces that only name it. So a tenant who names a source holds up none of its real users, and learns nothing about them.
type pool struct {
	source   object.Ref
	isServed bool
	// limit is the number of slots, and isOwnLimit says that the source has stated it.
	limit      int
	isOwnLimit bool
}

// poolsFor returns the pools in which a workload's restart takes a slot. A workload counts in both if the source served it its present
// data and has stopped since. Otherwise a source could rotate, drop half its namespaces, and have twice the limit rolling.
func poolsFor(cfg *config.Config, s source, isServed, wasServed bool) []pool {
	var pools []pool
	if isServed || wasServed {
		pools = append(pools, pool{source: s.Ref, isServed: true, limit: *cmp.Or(s.maxRestarts, &cfg.MaxRestarts), isOwnLimit: s.maxRestarts != nil})
	}
	if !isServed {
		// The source's own limit would tell a namespace that only names it that it exists.
		pools = append(pools, pool{source: s.Ref, limit: cfg.MaxRestarts})
	}
	return slices.DeleteFunc(pools, func(p pool) bool { return p.limit == 0 })
}

// setting names what sets the limit.
func (p pool) setting() string {
	if p.isOwnLimit {
		return fmt.Sprint("keyferry.io/max-restarts=", p.limit)
	}
	return fmt.Sprint("--max-restarts=", p.limit)
}

// occupancy has the namespaces with an unfinished rollout in each pool.
type occupancy map[pool]sets.Set[string]

func (o occupancy) add(p pool, namespace string) {
	if o[p] == nil {
		o[p] = sets.New[string]()
	}
	o[p].Insert(namespace)
}

func (o occupancy) hasRoom(p pool, namespace string) bool {
	return len(o[p]) < p.limit || o[p].Has(namespace)
}

// request is a restart that is due.
type request struct {
	namespace string
	// pools are those of the sources that have changed, nearest first.
	pools []pool
	// isStuckCorrection says that the workload still rolls for one of those sources, long after that one has changed again.
	isStuckCorrection bool
}

// admit returns nil if the restart may begin, and else a pool that is full. It takes all its slots at once or none.
//
// A workload that is rolling and needs a further slot lets its rollout finish, and so gives up the slots that it has. Only a
// stuck one goes ahead with its correction. Two bad values could otherwise block each other's cure, and its new pods get all new data anyway.
func admit(r request, rolling occupancy) *pool {
	if r.isStuckCorrection {
		return nil
	}
	// The farthest source is the one to correct.
	for _, p := range slices.Backward(r.pools) {
		if !rolling.hasRoom(p, r.namespace) {
			return &p
		}
	}
	return nil
}
