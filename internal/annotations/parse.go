package annotations

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// noRules is shared by all the objects that keyferry has nothing to do with.
var noRules = &Rules{}

// Parser reads annotations. Its fields are the flags that bear on what they mean.
type Parser struct {
	Dialects Dialects
	// LacksNamespaceLabels makes each selector invalid. Without labels, one such as "env!=prod" would select every namespace.
	LacksNamespaceLabels bool
	// ServiceCA is the Secret that inject-ca links to.
	ServiceCA object.Ref
	// Owned has the names of keyferry's own Secrets, whose annotations have no effect.
	Owned []object.Ref
	// Issues says that the queue servingcert is on. Without it, an issued Secret is one like any other.
	Issues bool
	// RefusesClusters says that the queue clusters is off, which makes replicate-to-clusters invalid.
	RefusesClusters bool
}

// Parse reads what a Secret or ConfigMap says in every dialect, valid or not.
// Those that are enabled play no part in that. The accessors of Rules apply them afterwards.
func (p Parser) Parse(kind object.Kind, meta *metav1.ObjectMeta) *Rules {
	if !usesAnyDialect(kind, meta) && !p.Dialects.needsReloaderRules(meta) && !p.Dialects.needsOpenShiftRules(meta) {
		return noRules
	}
	r := newReader(kind, meta)
	r.parser = p
	r.checkKeys()
	for _, d := range dialects {
		r.dialect = d.name
		d.read(r)
	}
	r.dialect = native
	readKong(r)
	readMarks(r)
	readIssuedMark(r)
	readOrigins(r)
	readMirrorMark(r)
	r.addOptionsToPushes()
	r.addKeystoreToFilters()

	rules := &Rules{declarations: r.declared, diagnostics: Diagnostics{messages: r.messages, enabled: p.Dialects}}
	rules.diagnostics.problems = append(rules.diagnostics.problems, rules.contradictions(r.has(replicateToKey))...)
	rules.leftMarks = rules.findLeftMarks(meta.Annotations)
	return rules
}

func usesAnyDialect(kind object.Kind, meta *metav1.ObjectMeta) bool {
	for key := range meta.Annotations {
		if belongsToDialect(key) || misspeltIn(key, kind) != "" {
			return true
		}
	}
	for key := range meta.Labels {
		if belongsToDialect(key) || annotationMeantBy(key, kind) != "" {
			return true
		}
	}
	return meta.Labels[managedByLabel] == string(replikator) || slices.ContainsFunc(meta.Finalizers, belongsToDialect)
}

// pushOptions is the native annotations that apply to a push in any dialect.
type pushOptions struct {
	replicateTo, copyLabels, copyAnnotations match.List
}

func (r *reader) addOptionsToPushes() {
	for i := range r.declared.pushes {
		push := &r.declared.pushes[i]
		if !push.isForClusters {
			push.except = []NamespaceList{{Annotation: replicateToKey, names: r.options.replicateTo}}
		}
		push.labels, push.annotations = r.options.copyLabels, r.options.copyAnnotations
		// An annotation that embeds the whole object would carry filtered keys past the filter.
		push.copiesAllAnnotations = push.copiesAllAnnotations && len(r.declared.Filters) == 0
	}

	r.addNeverCopied(copyLabelsKey, r.options.copyLabels)
	r.addNeverCopied(copyAnnotationsKey, r.options.copyAnnotations)
}

func (r *reader) addKeystoreToFilters() {
	if parts := r.declared.parts; parts != nil && parts.Keystore != nil {
		for i, filter := range r.declared.Filters {
			r.declared.Filters[i] = filter.ForKeystores(parts.Keystore.Key)
		}
	}
}

func (r *reader) addNeverCopied(annotation string, listed match.List) {
	names, _ := listed.Literals()
	if keys := slices.DeleteFunc(slices.Collect(names.All()), func(key string) bool { return !neverCopied(key) }); len(keys) > 0 {
		r.addRemark(annotation, fmt.Sprintf("%s names keys that are never copied: %.500s", annotation, strings.Join(keys, ", ")))
	}
}

// reader collects what one object says, one dialect after the other.
type reader struct {
	self object.Ref
	meta *metav1.ObjectMeta
	// dialect is the one that is being read. All that is recorded is tagged with it.
	dialect Dialect
	parser  Parser

	declared declarations
	messages messages
	options  pushOptions
}

func newReader(kind object.Kind, meta *metav1.ObjectMeta) *reader {
	return &reader{self: object.Ref{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}, meta: meta, dialect: native}
}

// has reports whether the object has any of the annotations.
func (r *reader) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		_, present := r.meta.Annotations[key]
		return present
	})
}

// read parses an annotation, and reports whether it is there and valid.
// An invalid one is recorded as a problem of that activity.
func read[T any](r *reader, activity Activity, key string, parse func(string) (T, error)) (value T, ok bool) {
	text, present := r.meta.Annotations[key]
	if !present {
		return value, false
	}
	parsed, err := parse(text)
	if err == nil && r.parser.LacksNamespaceLabels && dependsOnLabels(parsed) {
		err = errLabelsUnknown
	}
	if err == nil {
		err = r.reserve(sizeOf(parsed, text))
	}
	if err != nil {
		r.addProblem(activity, key, err)
		return value, false
	}
	return parsed, true
}

// addUse records that the object asks for something in the current dialect.
func (r *reader) addUse() {
	if r.dialect != native && !slices.Contains(r.messages.used, r.dialect) {
		r.messages.used = append(r.messages.used, r.dialect)
	}
}

func (r *reader) addProblem(activity Activity, key string, err error) {
	r.record(activity, invalidValue(key, err))
}

func (r *reader) addLabelProblem(activity Activity, label string, err error) {
	r.record(activity, &Problem{Label: label, Text: "the label " + label + " " + err.Error()})
}

func (r *reader) record(activity Activity, found *Problem) {
	p := problem{Problem: found, dialect: r.dialect, activity: activity}
	// A key filter applies even if its dialect is disabled, and so does a problem with it.
	if activity == Exporting {
		p.dialect = native
	} else {
		r.addUse()
	}
	r.messages.problems = append(r.messages.problems, p)
}

// addUnsupported records that keyferry does not implement an annotation.
func (r *reader) addUnsupported(key, instead string) {
	r.addUnsupportedUse(key, key, instead)
}

// addUnsupportedUse is for one use of an annotation, such as "replicate-to beside replicate-from".
func (r *reader) addUnsupportedUse(key, feature, instead string) {
	r.messages.unsupported = append(r.messages.unsupported, Remark{Key: key, Text: fmt.Sprintf("%s is not implemented; %s", feature, instead)})
}

// addIneffective records that the annotation, if the object has it, has no effect.
func (r *reader) addIneffective(key, condition string) {
	if r.has(key) {
		r.addRemark(key, key+" has no effect "+condition)
	}
}

func (r *reader) addRemark(key, text string) {
	r.messages.ineffective = append(r.messages.ineffective, Remark{Key: key, Text: text, dialect: r.dialect})
}

func (r *reader) addPush(push Push) {
	r.addUse()
	push.Dialect = r.dialect
	push.Name = cmp.Or(push.Name, r.self.Name)
	r.declared.pushes = append(r.declared.pushes, push)
}

func (r *reader) addPull(pull Pull) {
	r.addUse()
	pull.dialect = r.dialect
	r.declared.pulls = append(r.declared.pulls, pull)
}

func (r *reader) addConsent(c Permit) {
	r.addUse()
	c.Dialect = r.dialect
	r.declared.consents = append(r.declared.consents, c)
}

func (r *reader) addServiceCARequest() {
	r.addUse()
	r.injection().serviceCA = r.parser.ServiceCA
	r.injection().serviceCAIn = append(r.injection().serviceCAIn, r.dialect)
}

func (r *reader) injection() *declaredInjection {
	if r.declared.injection == nil {
		r.declared.injection = &declaredInjection{}
	}
	return r.declared.injection
}

// addFilter puts each filter before those that were read earlier. The native one renames keys, so it must run last.
func (r *reader) addFilter(key string, parse func(string) (match.KeyFilter, error)) {
	if keys, ok := read(r, Exporting, key, parse); ok {
		r.declared.Filters = slices.Insert(r.declared.Filters, 0, Filter{annotation: key, keys: keys})
	}
}

func (r *reader) addPredecessor(p Predecessor) {
	p.Dialect = r.dialect
	r.declared.predecessors = append(r.declared.predecessors, p)
}
