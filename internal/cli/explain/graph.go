package explain

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/sync/clusters"
	"github.com/keyferry/keyferry/sync/rotation"
)

// recorder keeps what each key's latest plan says about the way of data.
type recorder struct {
	records map[plan.QueueKey]record
}

type record struct {
	sources           []object.Ref
	items             []status.Item
	changed           time.Time
	keepsDroppedRoots bool
}

// planned replaces what is kept for a key.
func (r *recorder) planned(key plan.QueueKey, p plan.Plan) {
	delete(r.records, key)
	if items := status.ItemsOf(key.Queue, p); len(items)+len(p.Sources) > 0 {
		r.records[key] = record{sources: p.Sources, items: items, changed: p.TargetChanged, keepsDroppedRoots: p.KeepsDroppedRoots}
	}
}

// LinkState is one source and one target. docs/commands.md describes its JSON.
type LinkState struct {
	Source  object.Ref   `json:"source"`
	Target  object.Ref   `json:"target"`
	Queue   string       `json:"queue"`
	Outcome plan.Outcome `json:"outcome"`
	Reason  plan.Reason  `json:"reason,omitempty"`
	// Depth is 1 for a link of the object itself, and one more for each that lies between.
	Depth int `json:"depth"`

	// Since is when the rollout began, if the outcome is rolling.
	Since time.Time `json:"since,omitzero"`
	// Changed is when the target last changed, if that is known.
	Changed time.Time `json:"changed,omitzero"`

	// KeepsDroppedRoots is that of the plan.
	KeepsDroppedRoots bool `json:"-"`

	// isConnected says that the target has the source's data or asks for it. It is false where the source would push,
	// and an object of someone else's, or a refusal, keeps the copy from being made.
	isConnected bool
	items       []status.Item
}

// IsConnected reports whether the target has the source's data or asks for it.
func (l LinkState) IsConnected() bool {
	return l.isConnected
}

// delivers reports whether the target has, or is about to get, the source's present data.
func (l LinkState) delivers() bool {
	return l.Outcome == status.InSync || l.Outcome == plan.Rolling || l.Reason == plan.LaterWave || status.Item{Outcome: l.Outcome}.IsPending() && l.Outcome != plan.Outcome(plan.Delete)
}

// links returns those of a key's plan.
func (r record) links(key plan.QueueKey) []LinkState {
	own := key.Key.Key().Ref
	type ends struct{ source, target object.Ref }
	byEnds := map[ends][]status.Item{}
	// Such an item says how the key's object fares with all its sources.
	var general []status.Item
	for _, item := range r.items {
		// A history is no target, and a cluster is not a second link to its copy.
		if item.Queue == rotation.Queue || item.Queue == clusters.Queue {
			continue
		}
		// A workload's items name the source at the far end of its chain.
		if item.Target == own && !own.HoldsData() && len(r.sources) > 0 && !slices.Contains(r.sources, item.Object) {
			general = append(general, item)
			continue
		}
		if item.Object.HoldsData() && item.Target != (object.Ref{}) && item.Target != item.Object {
			byEnds[ends{item.Object, item.Target}] = append(byEnds[ends{item.Object, item.Target}], item)
		}
		if isStep(item) || item.Outcome == plan.Rolling || !item.Object.HoldsData() || item.Object == own {
			general = append(general, item)
		}
	}

	var links []LinkState
	for _, source := range slices.Compact(slices.SortedFunc(slices.Values(r.sources), object.Ref.Compare)) {
		items := byEnds[ends{source, own}]
		delete(byEnds, ends{source, own})
		link := newLink(key.Queue, source, own, slices.Concat(items, general), true)
		link.Changed, link.KeepsDroppedRoots = r.changed, r.keepsDroppedRoots
		links = append(links, link)
	}
	for e, items := range byEnds {
		links = append(links, newLink(key.Queue, e.source, e.target, items, slices.ContainsFunc(items, isAboutToBeWritten)))
	}
	return links
}

func isAboutToBeWritten(item status.Item) bool {
	return isStep(item) || item.Reason == plan.LaterWave
}

func isStep(item status.Item) bool {
	return item.IsPending() || item.Outcome == status.InSync
}

// newLink takes its outcome from a step if there is one, and else from the gravest finding.
func newLink(queue string, source, target object.Ref, items []status.Item, isConnected bool) LinkState {
	link := LinkState{Source: source, Target: target, Queue: queue, Outcome: plan.Note, Reason: plan.Frozen, isConnected: isConnected, items: items}
	rank := func(item status.Item) int {
		return slices.Index([]plan.Outcome{plan.Held, plan.Blocked, plan.Unknown, plan.Rolling, plan.Note}, item.Outcome)
	}
	if len(items) > 0 {
		first := slices.MinFunc(items, func(a, b status.Item) int { return rank(a) - rank(b) })
		link.Outcome, link.Reason, link.Since = first.Outcome, first.Reason, first.Since
	}
	return link
}

// graph has every link under both its ends.
type graph struct {
	bySource, byTarget map[object.Ref][]*LinkState
	// about has the findings that concern an object, and none of its targets.
	about map[object.Ref][]status.Item
}

func (r *recorder) graph() graph {
	g := graph{bySource: map[object.Ref][]*LinkState{}, byTarget: map[object.Ref][]*LinkState{}, about: map[object.Ref][]status.Item{}}
	for key, record := range r.records {
		for _, link := range record.links(key) {
			g.bySource[link.Source] = append(g.bySource[link.Source], &link)
			g.byTarget[link.Target] = append(g.byTarget[link.Target], &link)
		}
		for _, item := range record.items {
			switch {
			case item.Target == (object.Ref{}) || item.Target == item.Object:
				g.about[item.Object] = append(g.about[item.Object], item)
			// What a cluster reports is shown with its copy on the hub.
			case item.Queue == clusters.Queue:
				g.about[item.Target] = append(g.about[item.Target], item)
			}
		}
		delete(r.records, key)
	}
	return g
}

// walk returns the links from an object, each followed by those from its far end. It goes on from each object only once.
func walk(from object.Ref, linksOf map[object.Ref][]*LinkState, farEnd func(LinkState) object.Ref, goesOn func(LinkState) bool) []LinkState {
	found, seen := []LinkState{}, sets.New(from)
	var visit func(ref object.Ref, depth int)
	visit = func(ref object.Ref, depth int) {
		slices.SortFunc(linksOf[ref], func(a, b *LinkState) int {
			return cmp.Or(farEnd(*a).Compare(farEnd(*b)), cmp.Compare(a.Queue, b.Queue))
		})
		for _, link := range linksOf[ref] {
			found = append(found, *link)
			found[len(found)-1].Depth = depth
			if next := farEnd(*link); goesOn(*link) && !seen.Has(next) {
				seen.Insert(next)
				visit(next, depth+1)
			}
		}
	}
	visit(from, 1)
	return found
}

func sourceOf(l LinkState) object.Ref { return l.Source }
func targetOf(l LinkState) object.Ref { return l.Target }
