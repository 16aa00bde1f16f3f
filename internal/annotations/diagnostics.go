package annotations

import (
	"errors"
	"slices"
	"strings"
)

// Activity is a set of activities. An invalid annotation freezes the activities that it governs.
type Activity uint16

// The activities.
const (
	// Pushing is making, updating and deleting a source's copies.
	Pushing Activity = 1 << iota
	// Exporting is taking data out of a source, by push, pull or injection.
	Exporting
	// Consenting is allowing other objects to pull or inject from a source.
	Consenting
	// Pulling is filling a pull target.
	Pulling
	// Injecting is filling a CA bundle.
	Injecting
	// Serving is putting certificates into a Route or the gateway.
	Serving
	// Retaining is how long unwanted copies stay. Its annotations are in Pushing too.
	Retaining
	// Granting is a Namespace's consent for the sources in it.
	Granting
	// Attaching is adding pull secrets to a ServiceAccount.
	Attaching
	// Restarting is rolling a workload.
	Restarting
	// Issuing is giving a Service its certificate.
	Issuing
	// Building is filling a target from a template, a generator or a keystore.
	Building

	AnyActivity = ^Activity(0)
)

// Problem says why an annotation is invalid.
type Problem struct {
	// Key is the annotation at fault. It is empty if the fault lies in Label, or between several annotations.
	Key, Label string
	// IsInValue says that another value would cure it. If not, the key itself is misspelt or misplaced.
	IsInValue bool
	// NeedsLabels says that the annotation is invalid only because of --namespaces.
	NeedsLabels bool
	Text        string
}

func (p *Problem) Error() string { return p.Text }

// KeyOf returns the annotation that an error is about, or "".
func KeyOf(err error) string {
	if p, isProblem := errors.AsType[*Problem](err); isProblem {
		return p.Key
	}
	return ""
}

// invalidValue returns the Problem for an error of an annotation's parser, which reads on from the key: "is empty; ...".
func invalidValue(key string, err error) *Problem {
	return &Problem{Key: key, IsInValue: true, NeedsLabels: errors.Is(err, errLabelsUnknown), Text: key + " " + err.Error()}
}

// problem is a Problem with what it freezes.
type problem struct {
	*Problem
	dialect  Dialect
	activity Activity
	// unknownKey makes the problem freeze every activity, because nobody can tell what
	// the key was meant to restrict. The activity is then that of the most similar key.
	unknownKey bool
}

func (p problem) writtenIn() Dialect { return p.dialect }

// messages is what the parser found to say about an object's annotations, in every dialect.
type messages struct {
	problems []problem
	// used has the predecessors' dialects in which the object asks for something.
	used        []Dialect
	unsupported []Remark
	// outdated describes annotations of an older replikator.
	outdated []Remark
	// ineffective describes annotations that are valid and can have no effect.
	ineffective []Remark
}

// Remark is a sentence about an annotation that is valid.
type Remark struct {
	// Key is the annotation. It is empty for a remark on a label, or on several annotations.
	Key, Text string

	dialect Dialect
}

func (r Remark) writtenIn() Dialect { return r.dialect }

// Diagnostics is what there is to say about an object's annotations, given the dialects that are enabled.
type Diagnostics struct {
	messages
	enabled Dialects
}

// Problems returns the problems that freeze the activity.
func (d *Diagnostics) Problems(activity Activity) []*Problem {
	var problems []*Problem
	for _, p := range onlyEnabled(d.enabled, d.problems) {
		if p.activity&activity != 0 || p.unknownKey && activity != 0 {
			problems = append(problems, p.Problem)
		}
	}
	return problems
}

// Err returns the Problems as one Problem, at the key of the first, or nil.
func (d *Diagnostics) Err(activity Activity) error {
	problems := d.Problems(activity)
	if len(problems) == 0 {
		return nil
	}
	texts := make([]string, len(problems))
	for i, p := range problems {
		texts[i] = p.Text
	}
	needsLabels := !slices.ContainsFunc(problems, func(p *Problem) bool { return !p.NeedsLabels })
	// A suggestion ends in a question mark, which needs no semicolon after it.
	return &Problem{Key: problems[0].Key, NeedsLabels: needsLabels, Text: strings.ReplaceAll(strings.Join(texts, "; "), "?; ", "? ")}
}

// Freezes reports whether Err would return a problem.
func (d *Diagnostics) Freezes(activity Activity) bool {
	return len(d.Problems(activity)) > 0
}

// HasOwnError reports whether an annotation that belongs to the activity is invalid.
// The queue for that activity reports the problem, even if the object has no valid rule for it.
func (d *Diagnostics) HasOwnError(activity Activity) bool {
	return slices.ContainsFunc(onlyEnabled(d.enabled, d.problems), func(p problem) bool { return p.activity&activity != 0 })
}

// HasErrorInDisabledDialect reports whether an annotation would be invalid if its dialect were enabled.
func (d *Diagnostics) HasErrorInDisabledDialect() bool {
	return len(onlyEnabled(d.enabled, d.problems)) < len(d.problems)
}

// DisabledDialects returns the dialects that the object uses and that are not enabled.
func (d *Diagnostics) DisabledDialects() []Dialect {
	return slices.DeleteFunc(slices.Clone(d.used), d.enabled.Has)
}

// Unsupported describes the annotations that keyferry does not implement.
func (d *Diagnostics) Unsupported() []Remark {
	return d.unsupported
}

// Ineffective describes the annotations that are valid and can have no effect.
func (d *Diagnostics) Ineffective() []Remark {
	return onlyEnabled(d.enabled, d.ineffective)
}

// Outdated describes the annotations that have no effect although their author clearly expects one.
func (d *Diagnostics) Outdated() []Remark {
	if !d.enabled.Has(replikator) {
		return nil
	}
	return d.outdated
}
