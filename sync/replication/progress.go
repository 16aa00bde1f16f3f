package replication

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// stagings is what a term knows of each source with waves. Without that knowledge only the first wave is open, so a new leader lets none go early.
type stagings struct {
	mu       sync.Mutex
	bySource map[object.Ref]*staging
}

// staging is one value of a source on its way through the waves.
type staging struct {
	value plan.Fingerprint
	progress
	// refused has the copies that the API server will not let keyferry write.
	refused sets.Set[object.Ref]
	// report is the last plan, which stands until nextSurvey.
	report     plan.Plan
	nextSurvey time.Time
}

var valueOf = informers.MemoizeLoaded(func(o *informers.Loaded) (plan.Fingerprint, error) {
	exported, err := sources.Export(o)
	return plan.FingerprintOfData(exported) ^ plan.FingerprintOf(string(o.UID), o.Rules.Waves.Order()), err
})

// of returns a copy of the source's staging, which starts again if its value or order has changed.
func (r *stagings) of(o *informers.Loaded) staging {
	value, _ := valueOf(o) // A source with a fault has no staging.
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.bySource[o.Ref()]
	if known == nil || known.value != value {
		known = &staging{value: value, progress: progress{doneAt: make([]time.Time, o.Rules.Waves.Count())}, refused: sets.New[object.Ref]()}
		r.bySource[o.Ref()] = known
	}
	found := *known
	found.refused = known.refused.Clone()
	return found
}

// update is only for the job checkWaves, which never runs twice at once for one source.
func (r *stagings) update(ref object.Ref, next progress, report plan.Plan, nextSurvey time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.bySource[ref]
	known.progress, known.report, known.nextSurvey = next, report, nextSurvey
}

func (r *stagings) forget(ref object.Ref) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.bySource, ref)
}

func (r *stagings) noteRefusal(ref, target object.Ref) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.bySource[ref]; known != nil {
		known.refused.Insert(target)
	}
}

func (r *stagings) sources() []object.Ref {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.bySource))
}

// wavesFor says for each claim with waves whether the target's wave is open.
func (r *stagings) wavesFor(s *situation) (isOpen map[object.Ref]bool) {
	for _, c := range s.claims {
		if c.data == nil || c.data.Rules.Waves == nil {
			continue
		}
		if isOpen == nil {
			isOpen = map[object.Ref]bool{}
		}
		isOpen[c.data.Ref()] = c.data.Rules.Waves.Of(s.namespace.Name, s.namespace.Labels) <= r.lastOpen(c.data)
	}
	return isOpen
}

func (r *stagings) lastOpen(o *informers.Loaded) int {
	value, _ := valueOf(o)
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.bySource[o.Ref()]; known != nil && known.value == value {
		return known.lastOpen
	}
	return 0
}
