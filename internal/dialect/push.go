package dialect

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/match"
)

// Push asks for copies in other namespaces.
type Push struct {
	Dialect Name
	// Name is the name of the copies.
	Name string
	// Merge lets a copy keep its type, and the keys that did not come from the source.
	Merge bool

	where       []selection // A namespace must be in each of them.
	except      match.List
	labels      []match.List
	annotations match.List
}

func (p Push) writtenIn() Name { return p.Dialect }

// Selects reports whether the push wants a copy in the namespace.
func (p Push) Selects(namespace string, namespaceLabels labels.Set) bool {
	return !p.except.Excludes(namespace) &&
		!slices.ContainsFunc(p.where, func(s selection) bool { return !s.has(namespace, namespaceLabels) })
}

// SpellsOut reports whether the push has the namespace's plain name in its list.
func (p Push) SpellsOut(namespace string) bool {
	return slices.ContainsFunc(p.where, func(s selection) bool { return s.names.SpellsOut(namespace) })
}

// Within returns the only namespaces that the push can select, if it spells them all out.
func (p Push) Within() (namespaces sets.Set[string], known bool) {
	for _, s := range p.where {
		if names, complete := s.names.Literals(); complete && s.selector == nil {
			return names, true
		}
	}
	return nil, false
}

// CopiesLabel reports whether the source's label goes onto its copies.
func (p Push) CopiesLabel(key string) bool {
	return slices.ContainsFunc(p.labels, func(l match.List) bool { return l.Matches(key) }) && !neverCopied(key)
}

// CopiesAnnotation reports whether the source's annotation goes onto its copies.
func (p Push) CopiesAnnotation(key string) bool {
	return p.annotations.Matches(key) && !neverCopied(key)
}

// selection is the namespaces that a list or a selector picks.
type selection struct {
	names    match.List
	selector labels.Selector
}

func (s selection) has(namespace string, namespaceLabels labels.Set) bool {
	return s.names.Matches(namespace) || s.selector != nil && s.selector.Matches(namespaceLabels)
}

// DeletionPolicy says what becomes of a copy that is no longer wanted.
type DeletionPolicy string

// The deletion policies.
const (
	Delete DeletionPolicy = "Delete"
	Keep   DeletionPolicy = "Keep"
)

// Retention is a deletion policy and delay. Either may be unstated.
type Retention struct {
	Policy   DeletionPolicy
	Delay    time.Duration
	HasDelay bool
}

// Or fills in what r leaves unstated.
func (r Retention) Or(fallback Retention) Retention {
	if r.Policy == "" {
		r.Policy = fallback.Policy
	}
	if !r.HasDelay {
		r.Delay, r.HasDelay = fallback.Delay, fallback.HasDelay
	}
	return r
}
