package replication

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// warnedTargets finds the targets whose plans have a Warning. The caches cannot: a source
// may no longer select a target that has no copy, and the Warning for it must go.
type warnedTargets struct {
	mu          sync.Mutex
	byName      map[copyName]sets.Set[string]
	byNamespace map[string]sets.Set[copyName]
}

func (w *warnedTargets) set(target object.Ref, isWarned bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	object.SetMember(w.byName, nameOf(target), target.Namespace, isWarned)
	object.SetMember(w.byNamespace, target.Namespace, nameOf(target), isWarned)
}

func (w *warnedTargets) named(name copyName) []object.Ref {
	w.mu.Lock()
	defer w.mu.Unlock()
	var targets []object.Ref
	for namespace := range w.byName[name] {
		targets = append(targets, name.in(namespace))
	}
	return targets
}

func (w *warnedTargets) in(namespace string) []object.Ref {
	w.mu.Lock()
	defer w.mu.Unlock()
	var targets []object.Ref
	for name := range w.byNamespace[namespace] {
		targets = append(targets, name.in(namespace))
	}
	return targets
}

// recordWarnings reports false if a source or the namespace has changed meanwhile, so that its handler may have run already.
func (r *replicator) recordWarnings(s *situation, d decision) (current bool) {
	// A create gets its Warning later, if it fails.
	isWarned := d.action == plan.Create || slices.ContainsFunc(d.findings, plan.Finding.IsWarning)
	r.warned.set(s.target, isWarned)
	if !isWarned {
		return true
	}
	hasChanged := func(source *informers.Object) bool { return r.objects.Get(source.Ref()) != source }
	return r.namespaces.Get(s.namespace.Ref()) == s.namespace && !slices.ContainsFunc(s.sources, hasChanged)
}
