package replication

import (
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/plan"
)

// This file has the rows of decisionTable for an unwanted copy that must stay.

// stay leaves the copy with its source, so that no other source gets the name.
func stay(s *situation, findings ...plan.Finding) decision {
	return noAction(findings...).withConflictWarnings(s, s.marks.Source)
}

// stayUntilPruned is stay for a copy that keyferry prune may remove.
func stayUntilPruned(s *situation, finding plan.Finding) decision {
	d := stay(s, finding)
	d.prunableAs = finding.Reason
	return d
}

func (s *situation) sourceIsUnknown() bool {
	return s.sourceUnknown != nil
}

// freezeForUnknownSource warns on the copy, because keyferry can send no Event to the source's namespace.
func freezeForUnknownSource(s *situation) decision {
	return stay(s, plan.About(s.marked).Warning(plan.SourceUnavailable,
		"the copy of %s is frozen, since %v; let keyferry read that namespace, or delete the copy", s.marks.Source, s.sourceUnknown))
}

func (s *situation) sourceHasFault() bool {
	return s.sourceIsFaulty || s.source.current != nil && rulesFault(s.source.current) != nil
}

func freezeForSource(s *situation) decision {
	return stay(s, s.sourceSubject().Note(plan.Frozen, "the source cannot be pushed as it is").For(s.target))
}

// dialectIsDisabled and isRefusedByFlag see to it that a change of flags never deletes a copy.
func (s *situation) dialectIsDisabled() bool {
	return s.disabledDialect() != ""
}

// disabledDialect returns a disabled dialect that the source selects the copy in, or that the copy was made in.
func (s *situation) disabledDialect() annotations.Dialect {
	if pushes := s.disabledPushes(); len(pushes) > 0 {
		return pushes[0].Dialect
	}
	if !s.config.Dialects.Has(s.marks.Dialect) {
		return s.marks.Dialect
	}
	return ""
}

// disabledPushes returns the source's pushes that would select the copy if their dialects were enabled.
func (s *situation) disabledPushes() []annotations.Push {
	if s.source.current == nil {
		return nil
	}
	return s.selecting(s.source.current.Rules.DisabledPushes())
}

func freezeForDialect(s *situation) decision {
	// Anyone can write marks. If the Warning went to any source that they name, that would show whether the source exists.
	subject := plan.About(s.marked)
	if s.isSelectedBySource() || len(s.disabledPushes()) > 0 {
		subject = s.sourceSubject()
	}
	return stayUntilPruned(s, subject.Warning(plan.DialectOff,
		"the copy is frozen, since the %.20q dialect is off; add it to --dialects, or delete the copy", s.disabledDialect()).For(s.target))
}

func (s *situation) isRefusedByFlag() bool {
	// It may have been asked for by ".", which no flag refuses.
	if s.isBesideSource() && !s.isSelectedBySource() {
		return false
	}
	refused := s.config.RefusalOfPush(s.marks.Source.Namespace, s.namespace.Name, s.namespace.Admission)
	return refused != nil && !refused.Withdraws
}

func freezeForFlag(s *situation) decision {
	source := s.marks.Source
	switch {
	case s.isSelectedBySource():
		// The refusal is among the findings already.
		d := stay(s)
		d.prunableAs = plan.PushRefused
		return d
	case !s.config.SourceNamespaces.Matches(source.Namespace):
		return stayUntilPruned(s, s.sourceSubject().Warning(plan.PushRefused,
			"the copy is no longer wanted, but is frozen, since namespace %s is not in --source-namespaces; to delete it, run: %s",
			source.Namespace, plan.PruneCommand(source)).For(s.target))
	case s.namespace.Admission.Stated:
		return stayUntilPruned(s, plan.About(s.marked).Warning(plan.PushRefused,
			"the copy is no longer wanted, but is frozen, since its namespace does not accept copies from %s; to delete it, run: %s", source.Namespace, plan.PruneCommand(source)).For(s.target))
	}
	return stayUntilPruned(s, plan.About(s.marked).Warning(plan.PushRefused,
		"the copy is no longer wanted, but is frozen, since its namespace is protected; to delete it, run: %s", plan.PruneCommand(source)).For(s.target))
}

func (s *situation) isSelectedBySource() bool {
	return s.source.current != nil && len(s.selecting(s.source.current.Rules.Pushes())) > 0
}

func (s *situation) keepIsNotRecorded() bool {
	return s.isKept() && s.retention() != s.marks.Retention
}

// unrecordedOrigins returns those of a deleted source, for a copy that was last written by a release and so has no mark for them.
func (s *situation) unrecordedOrigins() annotations.Origins {
	if s.source.last == nil || len(s.existing.Rules.GeneratedIn) > 0 {
		return nil
	}
	return s.source.last.origins
}

// lastWordIsNotRecorded reports whether the source keeps the copy for longer than its marks say.
func (s *situation) lastWordIsNotRecorded() bool {
	stated, recorded := s.retention(), s.marks.Retention
	return stated.Delay.Duration > recorded.Delay.Duration || stated.MissingSourceDelay.Duration > recorded.MissingSourceDelay.Duration || len(s.unrecordedOrigins()) > 0
}

// recordRetention writes Keep or a longer delay on the copy, so that it still applies if the source is deleted.
func recordRetention(s *situation) decision {
	marks := *s.marks
	marks.Retention = s.retention()
	d := stay(s)
	d.action, d.source = plan.Update, s.sourceSubject()
	d.why = plan.Because(plan.RetentionChanged, "the copy is no longer wanted, and its source's deletion policy and delay are recorded on it")
	d.content = s.marked.Content().Editable()
	marks.Write(d.content, s.target)
	if origins := s.unrecordedOrigins(); len(origins) > 0 {
		origins.Write(d.content)
	}
	return d
}

func (s *situation) isKept() bool {
	return s.retention().Policy == annotations.Keep
}

func keep(s *situation) decision {
	kept := s.sourceSubject().Note(plan.Kept, "the copy is no longer wanted, and its deletion policy is Keep").For(s.target)
	kept.SuggestsPrune = true
	return stayUntilPruned(s, kept)
}

func (s *situation) isBeingDeleted() bool {
	return s.existing.Deleting()
}

// hasInvalidRule reports whether the copy has an annotation that was probably meant to have it released.
func (s *situation) hasInvalidRule() bool {
	return s.existing.Rules.ErrOnceReleased() != nil
}

func freezeForOwnRule(s *situation) decision {
	return stay(s, plan.About(s.marked).Invalid(s.marked.Rules.ErrOnceReleased()))
}
