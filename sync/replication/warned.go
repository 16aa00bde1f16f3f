package replication

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// warnedTargets finds the targets whose plans gave a source a Warning. The caches cannot: if a
// source and a namespace change together, neither handler sees that the one selected the other.
type warnedTargets struct {
	mu       sync.Mutex
	bySource map[object.Ref]sets.Set[object.Ref]
}

func (w *warnedTargets) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bySource = map[object.Ref]sets.Set[object.Ref]{}
}

func (w *warnedTargets) add(source, target object.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bySource[source] == nil {
		w.bySource[source] = sets.New[object.Ref]()
	}
	w.bySource[source].Insert(target)
}

// take forgets the source's targets. Those that still have a Warning are added again when they are planned.
func (w *warnedTargets) take(source object.Ref) sets.Set[object.Ref] {
	w.mu.Lock()
	defer w.mu.Unlock()
	targets := w.bySource[source]
	delete(w.bySource, source)
	return targets
}

// recordWarnings reports false if a source that gets a Warning has changed meanwhile, so that its handler may have run already.
func (r *replicator) recordWarnings(s *situation, findings []plan.Finding) (current bool) {
	subjects := sets.New[object.Ref]()
	for _, finding := range findings {
		if !finding.Note {
			subjects.Insert(finding.Subject.Ref)
		}
	}
	current = true
	for _, source := range s.sources {
		if subjects.Has(source.Ref()) {
			r.warned.add(source.Ref(), s.target)
			current = current && r.objects.Get(source.Ref()) == source.Cached()
		}
	}
	return current
}
