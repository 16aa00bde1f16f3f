package dialect

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Rules is what the annotations of a Secret or ConfigMap say. It is never changed once read.
type Rules struct {
	// What the object asks for.
	Pushes    []Push
	Retention Retention
	Pulls     []Pull // all from one source, in order of precedence
	PullKeys  *Filter
	Injection *Injection
	KongCA    bool
	KongSNIs  []string

	// What may leave it.
	Filters  []Filter
	consents []consent

	// What was done to it.
	Copy         *Marks // keyferry's marks, where they belong to this place
	Clone        *Marks // keyferry's marks, brought along from another place
	Predecessors []Predecessor
	PulledKeys   []string
	Finalizers   []string // a predecessor's, which keyferry may remove

	// Dormant holds the pushes of dialects that are off.
	Dormant []Push
	// AsksOnCopy says that a copy carries rules, which are ignored. AsksToBeFilled
	// narrows that to a pull or an injection.
	AsksOnCopy, AsksToBeFilled bool

	Remarks
}

// IsCopy reports whether keyferry or a predecessor pushed the object.
func (r *Rules) IsCopy() bool {
	return r.Copy != nil || len(r.Predecessors) > 0
}

// Asks reports whether the object is a source or wants to be filled.
func (r *Rules) Asks() bool {
	return len(r.Pushes)+len(r.Pulls)+len(r.consents) > 0 || r.Injection != nil
}

// NeedsData reports whether plans will read or write the object's payload.
func (r *Rules) NeedsData() bool {
	return r.Asks() || r.Copy != nil || r.Clone != nil || r.KongCA || len(r.Finalizers) > 0 ||
		slices.ContainsFunc(r.Predecessors, func(p Predecessor) bool { return p.Honoured })
}

// Allows reports whether the source consents to a pull, in the dialect of that pull.
func (r *Rules) Allows(pull Pull, target object.Ref, namespaceLabels labels.Set) bool {
	return slices.ContainsFunc(r.consents, func(c consent) bool {
		return c.dialect == pull.dialect && c.allows(target, namespaceLabels)
	})
}

// Push asks for copies in other namespaces.
type Push struct {
	Dialect Name
	// Name is the name of the copies.
	Name string
	// Merge leaves a copy its type and the keys that did not come from the source.
	Merge bool

	where       []selection // a namespace must be in each
	except      match.List
	labels      []match.List
	annotations match.List
}

// Selects reports whether the push wants a copy in the namespace.
func (p Push) Selects(namespace string, namespaceLabels labels.Set) bool {
	return !p.except.Excludes(namespace) &&
		!slices.ContainsFunc(p.where, func(s selection) bool { return !s.has(namespace, namespaceLabels) })
}

// Names reports whether the push spells the namespace out.
func (p Push) Names(namespace string) bool {
	return slices.ContainsFunc(p.where, func(s selection) bool { return s.names.Names(namespace) })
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

// Pull asks for another object's data.
type Pull struct {
	Source object.Ref
	// Merge leaves the target its own keys.
	Merge bool
	// Consent is the annotations with which the source would allow this pull.
	Consent string

	dialect Name
}

type consent struct {
	dialect Name
	allows  func(target object.Ref, namespaceLabels labels.Set) bool
}

// Injection asks for a CA bundle.
type Injection struct {
	ServiceCA bool
	From      []CASource
	Key       string
	// Overlap keeps rotated certificates until they expire.
	Overlap bool
}

// CASource is one key of an object that must consent.
type CASource struct {
	Pull
	Key string
}

// Filter is a key filter that names its annotation when it fails.
type Filter struct {
	annotation string
	keys       match.KeyFilter
}

// Apply returns what passes the filter.
func (f Filter) Apply(data object.Data) (object.Data, error) {
	passed, err := f.keys.Apply(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", f.annotation, err)
	}
	return passed, nil
}

// Predecessor is another tool's marks on a copy that it pushed.
type Predecessor struct {
	Dialect  Name
	Honoured bool
	// Source is zero where the marks name none.
	Source object.Ref
	// Keys is what the tool wrote into a merged copy.
	Keys []string

	copiedLabels, copiedAnnotations bool
	marks                           []string
	// stampsAll is for a tool that leaves the same marks on sources and pull targets.
	stampsAll bool
}

// Scope is the activities that an annotation governs.
type Scope uint8

// The scopes.
const (
	Pushing Scope = 1 << iota
	Exporting
	Consenting
	Pulling
	Injecting
	Serving
)

// Remarks is what there is to say about an object's annotations.
type Remarks struct {
	problems []problem
	// Off lists the dialects that the object speaks and that are not honoured.
	Off []Name
	// Unsupported describes annotations that keyferry does not implement.
	// Outdated is for those whose author clearly expects it to.
	Unsupported, Outdated []string
}

type problem struct {
	scope Scope
	// pervasive is for an unknown key: nobody can tell what it was meant to restrict.
	pervasive bool
	text      string
}

// Concerns reports whether an annotation of that scope is invalid.
func (r *Remarks) Concerns(scope Scope) bool {
	return slices.ContainsFunc(r.problems, func(p problem) bool { return p.scope&scope != 0 })
}

// Freezes reports whether Invalid has anything for that scope.
func (r *Remarks) Freezes(scope Scope) bool {
	return r.Invalid(scope) != nil
}

// Invalid returns the problems that freeze the scope, or nil.
func (r *Remarks) Invalid(scope Scope) error {
	var texts []string
	for _, p := range r.problems {
		if p.pervasive || p.scope&scope != 0 {
			texts = append(texts, p.text)
		}
	}
	if len(texts) == 0 {
		return nil
	}
	return errors.New(strings.Join(texts, "; "))
}
