package replication

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// adoption is a source that an existing object may be a copy of.
type adoption struct {
	source *informers.Loaded
	push   annotations.Push
	// predecessor is nil for an object that has keyferry's marks from another object.
	predecessor *annotations.Predecessor
}

func (s *situation) canBeAdopted() bool {
	return s.findAdoption() != nil
}

// findAdoption returns the adoption with the best evidence, or nil. An object without marks is never adopted.
func (s *situation) findAdoption() *adoption {
	if s.marked == nil || s.marks != nil {
		return nil
	}
	possible := s.possibleAdoptions()
	if s.marked.Rules.Clone != nil {
		// Someone made it from a copy's YAML. With other data or an invalid rule, it was meant to be something else.
		possible = slices.DeleteFunc(possible, func(a adoption) bool { return s.hasInvalidRule() || !s.hasContentsOf(a) })
	}
	for _, isEvidence := range []func(adoption) bool{s.isCloneOfCopy, s.isNamedOrEqual, s.isOnlyCandidate} {
		if i := slices.IndexFunc(possible, isEvidence); i >= 0 {
			return &possible[i]
		}
	}
	return nil
}

// possibleAdoptions pairs each claim with the marks that fit it.
func (s *situation) possibleAdoptions() []adoption {
	var possible []adoption
	for _, c := range s.claims {
		if clone := s.marked.Rules.Clone; clone != nil && clone.Source == c.source.Ref() {
			possible = append(possible, adoption{source: c.data, push: c.pushes[0]})
		}
		for _, predecessor := range s.marked.Rules.Predecessors() {
			if push, found := c.pushIn(predecessor.Dialect); found {
				possible = append(possible, adoption{source: c.data, push: push, predecessor: &predecessor})
			}
		}
	}
	return possible
}

func (s *situation) isCloneOfCopy(a adoption) bool {
	rules := s.marked.Rules
	return a.predecessor == nil && (rules.IsCopy() || !rules.HasRules())
}

func (s *situation) isNamedOrEqual(a adoption) bool {
	switch {
	case a.predecessor == nil:
		return false
	case a.predecessor.NamesSource():
		return a.predecessor.Source == a.source.Ref()
	}
	return s.hasContentsOf(a)
}

// hasContentsOf reports whether the adoption would leave the object's type and data as they are.
func (s *situation) hasContentsOf(a adoption) bool {
	p := contentsFor(s, s.presentContent(), a.source, a.push, a.predecessor)
	return p.secretType == s.marked.Type && maps.Equal(p.data(), s.marked.Data)
}

// isOnlyCandidate asks for a source that is no younger than the copy. Otherwise
// a tenant could capture stale copies with a new source of the same name.
func (s *situation) isOnlyCandidate(a adoption) bool {
	return a.predecessor != nil && !a.predecessor.NamesSource() && s.countCandidates() == 1 && !a.source.Created().After(s.marked.Created())
}

// countCandidates counts the sources that a predecessor's copy may have come from, refused and faulty ones too.
func (s *situation) countCandidates() int {
	count := 0
	for _, source := range s.sources {
		pushes := source.Rules.Pushes()
		// Nobody can tell what an invalid rule was meant to select.
		if !source.Rules.HasOwnError(annotations.Pushing) {
			pushes = s.selecting(pushes)
		}
		if s.isUnadoptedCopyFor(claim{source: source, pushes: pushes}) {
			count++
		}
	}
	return count
}

// isUnadoptedCopyFor reports whether the target is a predecessor's copy in one of the claim's dialects.
func (s *situation) isUnadoptedCopyFor(c claim) bool {
	return s.existing != nil && s.marks == nil && slices.ContainsFunc(s.existing.Rules.Predecessors(), func(p annotations.Predecessor) bool {
		_, found := c.pushIn(p.Dialect)
		return found
	})
}

func adopt(s *situation) decision {
	a := s.findAdoption()
	d := copyFrom(s, a.source, a.push, a.predecessor)
	if d.action != plan.Update {
		return d
	}
	d.action = plan.Adopt
	d.why = plan.Because(plan.Adoptable, "the object was made from a copy of this source, and the source selects it")
	if a.predecessor != nil {
		d.why = plan.Because(plan.Adoptable, "%s made this copy, and the source selects it", a.predecessor.Dialect)
	}
	if removed := describeRemoved(s.marked.Content(), d.content); removed != "" {
		d.why = d.why.And("adoption removes %s", removed)
	}
	return d
}

func describeRemoved(before, after object.Content) string {
	var parts []string
	add := func(noun string, removed sets.Set[string]) {
		if len(removed) > 0 {
			parts = append(parts, noun+" "+strings.Join(sets.List(removed), ", "))
		}
	}
	add("the labels", sets.KeySet(before.Labels).Difference(sets.KeySet(after.Labels)))
	add("the annotations", sets.KeySet(before.Annotations).Difference(sets.KeySet(after.Annotations)))
	add("the keys", sets.KeySet(before.Data).Difference(sets.KeySet(after.Data)))
	return strings.Join(parts, " and ")
}

// isOrphan reports whether the target is a copy by an enabled predecessor that no source wants.
func (s *situation) isOrphan() bool {
	predecessors := s.existing.Rules.Predecessors()
	isUnadopted := s.marks == nil && len(predecessors) > 0 && s.config.Dialects.Has(predecessors[0].Dialect)
	return isUnadopted && s.sourceUnknown == nil && len(s.claims)+s.countCandidates() == 0
}

// isOrphanThatAsksToBeFilled leaves out a copy that may have got the annotation from its source, as kubed's do.
func (s *situation) isOrphanThatAsksToBeFilled() bool {
	inherited := s.origin != nil && s.origin.Rules.AsksToBeFilled()
	return s.existing.Rules.AsksToBeFilled() && s.isOrphan() && !inherited && !s.hasInvalidRule()
}

func releaseOrphan(s *situation) decision {
	d := decision{action: plan.Update, source: plan.About(s.marked), content: s.marked.Content().Editable()}
	d.why = plan.Because(plan.HasOwnRules, "no source wants this copy by %s, and it asks to be filled, so that tool's marks are removed", s.marked.Rules.Predecessors()[0].Dialect)
	s.marked.Rules.ErasePredecessorMarks(d.content)
	return d
}

// reportConflicts leaves an object that keyferry does not own alone, and tells the sources that want its name.
func reportConflicts(s *situation) decision {
	var findings []plan.Finding
	for _, c := range s.claims {
		findings = append(findings, conflictOf(s, c).For(s.target))
	}
	if s.isOrphan() {
		findings = append(findings, plan.About(s.existing).Note(plan.Orphaned,
			"%s made this copy, and no source wants it; delete it if nothing uses it", s.existing.Rules.Predecessors()[0].Dialect))
	}
	return noAction(findings...)
}

// conflictOf says why a claim does not get the name that the existing object has.
func conflictOf(s *situation, c claim) plan.Finding {
	subject, rules := plan.About(c.source), s.existing.Rules
	if pulls := rules.Pulls(); len(pulls) > 0 && pulls[0].Source == c.source.Ref() {
		return subject.Note(plan.TargetConflict, "the object of that name pulls from this source, so it is not made a copy")
	}
	if rules.Clone != nil && rules.Clone.Source == c.source.Ref() {
		return subject.Warning(plan.TargetConflict,
			"the object of that name was made from a copy, but has other data or rules of its own; delete it to get the copy, or leave its namespace out")
	}
	if len(rules.Predecessors()) == 0 {
		return subject.Warning(plan.TargetConflict,
			"an object that keyferry does not own has that name; delete it to get the copy, or leave its namespace out")
	}
	predecessor := rules.Predecessors()[0]
	switch _, sameDialect := c.pushIn(predecessor.Dialect); {
	case !sameDialect:
		return subject.Warning(plan.AdoptionBlocked,
			"%[1]s made the object of that name; to adopt it, give the source %[1]s's annotations and have %[1]s in --dialects, or else delete it", predecessor.Dialect)
	case predecessor.NamesSource():
		return subject.Warning(plan.AdoptionBlocked,
			"%s copied the object of that name from %s; delete it to get this source's copy", predecessor.Dialect, predecessor.Source)
	}
	return subject.Warning(plan.AdoptionBlocked,
		"%s's copy has other data and names no source, and this source is newer than the copy or is not the only one of its name; delete it to get this source's copy",
		predecessor.Dialect)
}
