package annotations

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// declarations is what a Secret or ConfigMap says, in every dialect. Nothing
// is ever taken out of it. The exported fields apply as they are, and the
// others through the accessors of Rules.
type declarations struct {
	// What the object asks for.
	pushes    []Push
	Retention Retention
	// Waves is nil unless the source orders its targets.
	Waves   *Waves
	Forward Forward
	// MaxRestarts is nil unless the source has a limit of its own. Zero is no limit.
	MaxRestarts *int
	// CopyType is empty unless the source states the type of its copies.
	CopyType  corev1.SecretType
	pulls     []Pull // in order of precedence
	PullKeys  *Filter
	injection *declaredInjection
	issued    *Issued
	// parts is nil unless the object asks for a template, generated values or a keystore.
	parts  *Parts
	KongCA bool
	// KongCAID is the id in the data of such a Secret. It is empty unless it is a UUID, because any other value must not be shown.
	KongCAID string
	KongSNIs []string

	// Reloader says which workloads of that dialect follow the object.
	Reloader ReloaderSource

	// What may leave it.
	Filters  []Filter
	consents []Permit
	// SkipsValidation lets a bad certificate replace a good one.
	SkipsValidation bool

	// IsOwned says that the Secret is keyferry's own. It has no other declarations then.
	IsOwned bool
	// HistoryOf is set if the Secret is the history of that source.
	HistoryOf *object.Ref
	// Copy is keyferry's marks, if they were written on this very object.
	Copy *Marks
	// Clone is keyferry's marks, if the object was made from a copy that is elsewhere.
	Clone *Marks
	// GeneratedIn has the Secrets whose generated values the object may hold, as its mark says.
	GeneratedIn  Origins
	hasGenerated bool
	mirrorToken  string
	leftMarks    Activity
	predecessors []Predecessor
	// finalizers are replikator's.
	finalizers []string

	// size is about how many bytes the parsed annotations hold.
	size int
}

// Rules is what keyferry acts on for a Secret or ConfigMap. Its accessors apply two
// policies to the declarations: a disabled dialect has no effect, and a copy does
// not push, pull, consent or ask for a CA bundle. It is never changed once parsed.
type Rules struct {
	declarations
	diagnostics Diagnostics
}

// inDialect is a declaration that knows which dialect it was written in.
type inDialect interface {
	writtenIn() Dialect
}

func onlyEnabled[T inDialect](enabled Dialects, declared []T) []T {
	disabled := func(item T) bool { return !enabled.Has(item.writtenIn()) }
	if !slices.ContainsFunc(declared, disabled) {
		return declared
	}
	return slices.DeleteFunc(slices.Clone(declared), disabled)
}

// inEffect returns the declarations that both policies let through.
func inEffect[T inDialect](r *Rules, declared []T) []T {
	if len(declared) == 0 || r.IsCopy() {
		return nil
	}
	return onlyEnabled(r.diagnostics.enabled, declared)
}

// IsCopy reports whether keyferry or a predecessor pushed the object.
func (r *Rules) IsCopy() bool {
	return r.Copy != nil || len(r.Predecessors()) > 0
}

// Predecessors returns the marks by which other tools show that they pushed the object.
func (r *Rules) Predecessors() []Predecessor {
	if len(r.predecessors) == 0 || !r.declaresOwnRole() {
		return r.predecessors
	}
	return slices.DeleteFunc(slices.Clone(r.predecessors), func(p Predecessor) bool { return p.marksSourcesToo })
}

// declaresOwnRole reports whether the object is written as a source or a pull target, in any dialect, valid or not.
func (r *Rules) declaresOwnRole() bool {
	return len(r.pushes)+len(r.pulls)+len(r.consents) > 0 ||
		slices.ContainsFunc(r.diagnostics.problems, func(p problem) bool { return p.activity&(Pushing|Pulling|Consenting) != 0 })
}

// IsAdoptable reports whether the object has marks that let a source take it over.
func (r *Rules) IsAdoptable() bool {
	return r.Clone != nil || len(onlyEnabled(r.diagnostics.enabled, r.Predecessors())) > 0
}

// Pushes returns the pushes that are in effect.
func (r *Rules) Pushes() []Push {
	return inEffect(r, r.pushes)
}

// PushesAcrossNamespaces reports whether a push can reach another namespace than the source's own.
func (r *Rules) PushesAcrossNamespaces() bool {
	return slices.ContainsFunc(r.Pushes(), func(push Push) bool { return !push.HasOnlyDot() })
}

// PushesOnceReleased returns the pushes that a copy would have in effect without its marks.
func (r *Rules) PushesOnceReleased() []Push {
	return onlyEnabled(r.diagnostics.enabled, r.pushes)
}

// DisabledPushes returns the pushes that would be in effect if their dialects were enabled.
func (r *Rules) DisabledPushes() []Push {
	if r.IsCopy() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.pushes), func(push Push) bool { return r.diagnostics.enabled.Has(push.Dialect) })
}

// HasWaves reports whether the object is a source whose targets get a new value in waves.
func (r *Rules) HasWaves() bool {
	return r.Waves != nil && !r.IsCopy()
}

// Pulls returns the pulls that are in effect, in order of precedence.
func (r *Rules) Pulls() []Pull {
	return inEffect(r, r.pulls)
}

// Injection returns the request for a CA bundle that is in effect, or nil.
func (r *Rules) Injection() *Injection {
	if r.injection == nil || r.IsCopy() {
		return nil
	}
	return r.injection.in(r.diagnostics.enabled)
}

// Consents returns those in the enabled dialects, and a copy's too, although nothing may be pulled from a copy.
func (r *Rules) Consents() []Permit {
	return onlyEnabled(r.diagnostics.enabled, r.consents)
}

// HasInvalidConsentFor reports whether a consent in the dialect of the pull cannot be read.
func (r *Rules) HasInvalidConsentFor(pull Pull) bool {
	return slices.ContainsFunc(r.diagnostics.problems, func(p problem) bool { return p.dialect == pull.dialect && p.activity&Consenting != 0 })
}

// Finalizers returns a predecessor's finalizers that keyferry may remove.
func (r *Rules) Finalizers() []string {
	if !r.diagnostics.enabled.Has(replikator) {
		return nil
	}
	return r.finalizers
}

// HasRules reports whether the object asks to push, consent or be filled. Unlike the accessors above, it counts a copy's rules too.
func (r *Rules) HasRules() bool {
	return r.AsksToBeFilled() || len(r.PushesOnceReleased()) > 0 || r.HasConsents()
}

// HasConsents reports whether the object lets any target pull or inject from it.
func (r *Rules) HasConsents() bool {
	return len(r.Consents()) > 0
}

// AsksToBeFilled narrows HasRules to the Methods of the object's own data. An optional injection does not count, since it may never take effect.
func (r *Rules) AsksToBeFilled() bool {
	injection := r.injection.in(r.diagnostics.enabled)
	return len(onlyEnabled(r.diagnostics.enabled, r.pulls)) > 0 || r.parts != nil || injection != nil && !injection.Optional
}

// HasIgnoredRules reports whether the object is a copy with rules, valid or not, that a copy cannot have.
func (r *Rules) HasIgnoredRules() bool {
	return r.IsCopy() && (r.HasRules() || r.ErrOnceReleased() != nil)
}

// ErrOnceReleased returns the problems in the rules that a copy cannot have, or nil.
func (r *Rules) ErrOnceReleased() error {
	return r.diagnostics.Err(^Serving)
}

// Ineffective describes the annotations that are valid and can have no effect.
func (r *Rules) Ineffective() []Remark {
	return inEffect(r, r.diagnostics.ineffective)
}

// OnlyConsents reports whether the object's data is of no use until a target asks for it.
func (r *Rules) OnlyConsents() bool {
	return !r.IsCopy() && !r.IsAdoptable() && !r.AsksToBeFilled() && r.issued == nil && !r.KongCA && len(r.Pushes()) == 0
}

// NeedsData reports whether plans are likely to read the object's data, so that the cache should keep it.
func (r *Rules) NeedsData() bool {
	return r.Copy != nil || r.IsAdoptable() || r.HasRules() && !r.IsCopy() || r.issued != nil || r.KongCA || len(r.Finalizers()) > 0 || r.HistoryOf != nil || r.HasWaves() || r.mirrorToken != ""
}

// Diagnostics returns what there is to say about the object's annotations.
func (r *Rules) Diagnostics() *Diagnostics {
	return &r.diagnostics
}

// Err is Diagnostics.Err for the activities that the object takes part in.
func (r *Rules) Err(activity Activity) error {
	return r.diagnostics.Err(activity & r.activities())
}

// HasOwnError is Diagnostics.HasOwnError for the activities that the object takes part in.
func (r *Rules) HasOwnError(activity Activity) bool {
	return r.diagnostics.HasOwnError(activity & r.activities())
}

func (r *Rules) activities() Activity {
	if r.IsCopy() {
		return Serving
	}
	return AnyActivity
}

// contradictions returns the problems that lie between annotations, and that depend on which dialects are enabled.
func (r *Rules) contradictions(hasReplicateTo bool) []problem {
	var problems []problem
	if hasReplicateTo && !slices.ContainsFunc(r.pushes, func(p Push) bool { return !p.isForClusters }) && !r.diagnostics.HasOwnError(Pushing) {
		problems = append(problems, problem{Problem: invalidValue(replicateToKey, match.ErrOnlyExclusions), dialect: native, activity: Pushing})
	}
	pulls := onlyEnabled(r.diagnostics.enabled, r.pulls)
	if i := slices.IndexFunc(pulls, func(p Pull) bool { return p.Source != pulls[0].Source }); i >= 0 && pulls[len(pulls)-1].dialect != native {
		text := fmt.Sprintf("the annotations ask for two sources, %s and %s; remove one", pulls[0].Source.Path(), pulls[i].Source.Path())
		problems = append(problems, problem{Problem: &Problem{Text: text}, dialect: native, activity: Pulling})
	}
	return append(problems, r.Fills().sharedKeys()...)
}
