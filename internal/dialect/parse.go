package dialect

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// noRules is shared by all the objects that keyferry has nothing to do with.
var noRules = &Rules{}

// Parse reads the rules of a Secret or ConfigMap. What is invalid is recorded in them.
func (s Set) Parse(kind object.Kind, meta *metav1.ObjectMeta) *Rules {
	if !speaksAnyDialect(meta) {
		return noRules
	}
	r := s.newReader(kind, meta)
	for _, d := range dialects {
		r.speak(d.name)
		d.read(r)
	}
	r.speak(native)
	r.discountStamps()
	readKong(r)
	readMarks(r)
	r.combinePushes()
	r.combinePulls()
	if injection := r.rules.Injection; injection != nil {
		injection.Key, injection.Overlap = cmp.Or(r.options.injectionKey, object.CAKey), r.options.overlap
	}
	r.silenceCopy()
	return r.rules
}

func speaksAnyDialect(meta *metav1.ObjectMeta) bool {
	for _, keys := range []map[string]string{meta.Annotations, meta.Labels} {
		for key := range keys {
			if belongsToDialect(key) {
				return true
			}
		}
	}
	return meta.Labels[managedByLabel] == string(replikator) || slices.ContainsFunc(meta.Finalizers, belongsToDialect)
}

// discountStamps keeps a former source or pull target that has moved on to another dialect from passing for a copy.
func (r *reader) discountStamps() {
	rules := r.rules
	i := slices.IndexFunc(rules.Predecessors, func(p Predecessor) bool { return p.stampsAll })
	if i >= 0 && (len(rules.Pushes)+len(rules.Pulls) > 0 || rules.Concerns(Pushing|Pulling)) {
		rules.PulledKeys = rules.Predecessors[i].Keys
		rules.Predecessors = slices.Delete(rules.Predecessors, i, i+1)
	}
}

// combinePushes applies the native annotations that hold for every dialect.
func (r *reader) combinePushes() {
	except := r.options.replicateTo
	if _, listed := r.meta.Annotations[replicateToKey]; listed && len(r.rules.Pushes)+len(r.rules.Dormant) == 0 && !r.rules.Concerns(Pushing) {
		r.invalid(Pushing, replicateToKey, match.ErrOnlyExclusions)
	}
	for i := range r.rules.Pushes {
		push := &r.rules.Pushes[i]
		push.except = except
		push.labels = append(push.labels, r.options.copyLabels)
		// An annotation that embeds the whole object would carry filtered keys past the filter.
		if !push.annotations.HasInclusions() || len(r.rules.Filters) > 0 {
			push.annotations = r.options.copyAnnotations
		}
	}
	for i := range r.rules.Dormant {
		r.rules.Dormant[i].except = except
	}
}

func (r *reader) combinePulls() {
	pulls := r.rules.Pulls
	if i := slices.IndexFunc(pulls, func(p Pull) bool { return p.Source != pulls[0].Source }); i >= 0 {
		r.invalid(Pulling, "the annotations", fmt.Errorf("ask for two sources, %s and %s; remove one", pulls[0].Source.Path(), pulls[i].Source.Path()))
	}
}

// silenceCopy keeps a copy from being pushed on, pulled from or filled.
func (r *reader) silenceCopy() {
	rules := r.rules
	if !rules.IsCopy() {
		return
	}
	rules.AsksOnCopy = rules.Asks() || rules.Concerns(^Serving)
	rules.AsksToBeFilled = len(rules.Pulls) > 0 || rules.Injection != nil
	rules.Pushes, rules.Dormant, rules.Pulls, rules.consents, rules.Injection = nil, nil, nil, nil, nil
	rules.problems = slices.DeleteFunc(rules.problems, func(p problem) bool { return p.scope != Serving })
}

// options is the native annotations that combine with any dialect.
type options struct {
	replicateTo, copyLabels, copyAnnotations match.List
	injectionKey                             string
	overlap                                  bool
}

// reader collects one object's rules, one dialect after the other. It keeps a
// dialect that is off from having any effect, so no parser needs to ask.
type reader struct {
	self     object.Ref
	meta     *metav1.ObjectMeta
	dialects Set
	rules    *Rules
	options  options

	dialect  Name
	honoured bool
}

func (s Set) newReader(kind object.Kind, meta *metav1.ObjectMeta) *reader {
	r := &reader{self: object.Ref{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}, meta: meta, dialects: s, rules: &Rules{}}
	r.speak(native)
	return r
}

func (r *reader) speak(name Name) {
	r.dialect, r.honoured = name, r.dialects.Has(name)
}

func (r *reader) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		_, present := r.meta.Annotations[key]
		return present
	})
}

// read parses an annotation, and reports whether it is there and valid.
func read[T any](r *reader, scope Scope, key string, parse func(string) (T, error)) (value T, ok bool) {
	text, present := r.meta.Annotations[key]
	if !present {
		return value, false
	}
	parsed, err := parse(text)
	if err != nil {
		r.invalid(scope, key, err)
		return value, false
	}
	return parsed, true
}

// takesEffect is called when the current dialect asks for something.
func (r *reader) takesEffect() bool {
	if !r.honoured && !slices.Contains(r.rules.Off, r.dialect) {
		r.rules.Off = append(r.rules.Off, r.dialect)
	}
	return r.honoured
}

func (r *reader) invalid(scope Scope, key string, err error) {
	// A key filter holds even in a dialect that is off.
	if scope == Exporting || r.takesEffect() {
		r.rules.problems = append(r.rules.problems, problem{scope: scope, text: key + " " + err.Error()})
	}
}

func (r *reader) unsupported(key, instead string) {
	r.rules.Unsupported = append(r.rules.Unsupported, fmt.Sprintf("%s is not implemented; %s", key, instead))
}

func (r *reader) push(push Push) {
	push.Dialect, push.Name = r.dialect, cmp.Or(push.Name, r.self.Name)
	if r.takesEffect() {
		r.rules.Pushes = append(r.rules.Pushes, push)
	} else {
		r.rules.Dormant = append(r.rules.Dormant, push)
	}
}

func (r *reader) pull(pull Pull) {
	if pull.dialect = r.dialect; r.takesEffect() {
		r.rules.Pulls = append(r.rules.Pulls, pull)
	}
}

func (r *reader) consent(c consent) {
	if c.dialect = r.dialect; r.takesEffect() {
		r.rules.consents = append(r.rules.consents, c)
	}
}

func (r *reader) injection() *Injection {
	if r.rules.Injection == nil {
		r.rules.Injection = &Injection{}
	}
	return r.rules.Injection
}

// filter puts each filter before those read earlier: the native one renames, so it runs last.
func (r *reader) filter(key string, parse func(string) (match.KeyFilter, error)) {
	if keys, ok := read(r, Exporting, key, parse); ok {
		r.rules.Filters = slices.Insert(r.rules.Filters, 0, Filter{annotation: key, keys: keys})
	}
}

func (r *reader) predecessor(p Predecessor) {
	p.Dialect, p.Honoured = r.dialect, r.honoured
	r.rules.Predecessors = append(r.rules.Predecessors, p)
}
