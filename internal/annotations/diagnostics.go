package annotations

import (
	"errors"
	"slices"
	"strings"
)

// Scope is a set of activities. An invalid annotation freezes the activities that it governs.
type Scope uint16

// The scopes.
const (
	// Pushing is making, updating and deleting a source's copies.
	Pushing Scope = 1 << iota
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

	AnyScope = ^Scope(0)
)

// problem is an annotation that is invalid.
type problem struct {
	dialect Dialect
	scope   Scope
	// unknownKey makes the problem freeze every scope, because nobody can tell what
	// the key was meant to restrict. The scope is then that of the most similar key.
	unknownKey bool
	text       string
}

func (p problem) writtenIn() Dialect { return p.dialect }

// messages is what the parser found to say about an object's annotations, in every dialect.
type messages struct {
	problems []problem
	// used has the predecessors' dialects in which the object asks for something.
	used        []Dialect
	unsupported []string
	// outdated describes annotations of an older replikator.
	outdated []string
	// ineffective describes annotations that are valid and can have no effect.
	ineffective []remark
}

// remark is a sentence about the annotations of one dialect.
type remark struct {
	dialect Dialect
	text    string
}

func (r remark) writtenIn() Dialect { return r.dialect }

// Diagnostics is what there is to say about an object's annotations, given the dialects that are enabled.
type Diagnostics struct {
	messages
	enabled Dialects
}

// Problems describes those that freeze any activity of the scope.
func (d *Diagnostics) Problems(scope Scope) []string {
	var texts []string
	for _, p := range onlyEnabled(d.enabled, d.problems) {
		if p.scope&scope != 0 || p.unknownKey && scope != 0 {
			texts = append(texts, p.text)
		}
	}
	return texts
}

// Err returns the Problems as one error, or nil.
func (d *Diagnostics) Err(scope Scope) error {
	texts := d.Problems(scope)
	if len(texts) == 0 {
		return nil
	}
	// A suggestion ends in a question mark, which needs no semicolon after it.
	return errors.New(strings.ReplaceAll(strings.Join(texts, "; "), "?; ", "? "))
}

// Freezes reports whether Err would return a problem.
func (d *Diagnostics) Freezes(scope Scope) bool {
	return len(d.Problems(scope)) > 0
}

// HasOwnError reports whether an annotation that belongs to the scope is invalid.
// The queue for that scope reports the problem, even if the object has no valid rule for it.
func (d *Diagnostics) HasOwnError(scope Scope) bool {
	return slices.ContainsFunc(onlyEnabled(d.enabled, d.problems), func(p problem) bool { return p.scope&scope != 0 })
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
func (d *Diagnostics) Unsupported() []string {
	return d.unsupported
}

// Outdated describes the annotations that have no effect although their author clearly expects one.
func (d *Diagnostics) Outdated() []string {
	if !d.enabled.Has(replikator) {
		return nil
	}
	return d.outdated
}
