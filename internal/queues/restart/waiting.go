package restart

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/object"
)

const (
	// heldAfter is how many times the delay may pass without a new rollout before the source gets a Warning.
	heldAfter = 6
	// admissionPause lets the workloads that were admitted take their places, or show that they need none.
	admissionPause = 250 * time.Millisecond
	// namedHolders is how many of them a Warning names.
	namedHolders = 5
)

// waitingLines has the workloads that wait for a place. When one comes free, only the next namespace is planned again, and not all.
type waitingLines struct {
	mu sync.Mutex
	// bySource has the workloads by their namespace.
	bySource   map[object.Ref]map[string]sets.Set[object.Ref]
	byWorkload map[object.Ref]line
	sources    map[placeTag]object.Ref
}

// move puts the workload in that line, or with nil in none. It returns the sources of the line that it was in, and of the one that it is in.
func (l *waitingLines) move(ref object.Ref, to *line) (sources []object.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if from, waits := l.byWorkload[ref]; waits {
		l.remove(ref, from)
		sources = append(sources, from.source)
	}
	if to == nil {
		return sources
	}
	if l.bySource[to.source] == nil {
		l.bySource[to.source] = map[string]sets.Set[object.Ref]{}
	}
	if l.bySource[to.source][ref.Namespace] == nil {
		l.bySource[to.source][ref.Namespace] = sets.New[object.Ref]()
	}
	l.bySource[to.source][ref.Namespace].Insert(ref)
	l.byWorkload[ref], l.sources[to.tag] = *to, to.source
	return append(sources, to.source)
}

func (l *waitingLines) remove(ref object.Ref, from line) {
	delete(l.byWorkload, ref)
	namespaces := l.bySource[from.source]
	if namespaces[ref.Namespace].Delete(ref).Len() == 0 {
		delete(namespaces, ref.Namespace)
	}
	if len(namespaces) == 0 {
		delete(l.bySource, from.source)
		delete(l.sources, from.tag)
	}
}

// sourceOf returns false if nothing waits for that source.
func (l *waitingLines) sourceOf(tag placeTag) (object.Ref, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	source, waits := l.sources[tag]
	return source, waits
}

// admit takes out of the line the namespaces that roll already, and as many others as there are free places. It also returns how many are left.
func (l *waitingLines) admit(source object.Ref, rolling sets.Set[string], free int) (admitted []object.Ref, namespacesLeft int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	take := func(namespace string) {
		for ref := range l.bySource[source][namespace] {
			l.remove(ref, l.byWorkload[ref])
			admitted = append(admitted, ref)
		}
	}
	for namespace := range rolling {
		take(namespace)
	}
	for namespace := range l.bySource[source] {
		if free <= 0 {
			break
		}
		take(namespace)
		free--
	}
	return admitted, len(l.bySource[source])
}

func (r *restarter) planAdmission(ctx context.Context, source object.Ref) (plan.Plan, error) {
	key, err := r.key(ctx)
	if err != nil {
		return plan.Plan{}, err
	}
	rolling := r.holdersOf(key, placeTag(key.placeTag(source)))
	free := r.MaxRestarts - len(rolling.namespaces())
	admitted, left := r.waiting.admit(source, rolling.namespaces(), free)
	p := plan.Plan{Next: plan.Work{}}
	for _, ref := range admitted {
		p.Next.Add(ref, laneOf(ref))
	}
	if left == 0 {
		return p, nil
	}
	if free > 0 {
		p.Recheck = admissionPause
		return p, nil
	}

	if untilHeld := time.Until(rolling.lastStart().Add(heldAfter * r.Delay)); untilHeld > 0 {
		p.Recheck = untilHeld
	} else {
		p.Findings = []plan.Finding{r.heldWarning(source, rolling, left)}
	}
	// If a restart is refused, no event says that its place has come free.
	if rolling.hasReservation() {
		p.Recheck = admissionPause
	}
	return p, nil
}

func (r *restarter) heldWarning(source object.Ref, rolling holders, waitingNamespaces int) plan.Finding {
	subject := plan.AboutName(source)
	if o := r.objects.Get(source); o != nil {
		subject = plan.About(o)
	}
	var names []string
	for _, ref := range slices.SortedFunc(maps.Keys(rolling), object.Ref.Compare)[:min(len(rolling), namedHolders)] {
		names = append(names, ref.String())
	}
	return subject.Warning(plan.RestartsHeld,
		"the restarts in %d more of its namespaces are held, since rollouts that have not finished have all the places of --max-restarts=%d, such as %s; "+
			"if the new data is at fault, correct it, and these restart first; if not, repair or delete those workloads",
		waitingNamespaces, r.MaxRestarts, strings.Join(names, ", "))
}
