package replication

import (
	"slices"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/sync/internal/loaded"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// This file has the rows of decisionTable for an unwanted copy that must stay.

// stay leaves the copy with its source, so that no other source gets the name.
func stay(s *situation, findings ...plan.Finding) decision {
	return noAction(findings...).withConflictWarnings(s, s.marks.Source)
}

// warningSubject is the source, or the copy if there is no source left to have the Warning.
func (s *situation) warningSubject() plan.Subject {
	if s.currentSource == nil {
		return plan.About(s.marked)
	}
	return plan.About(s.currentSource)
}

func (s *situation) sourceHasFault() bool {
	if s.currentSource != nil && rulesFault(s.currentSource) != nil {
		return true
	}
	return slices.ContainsFunc(s.sources, func(source *loaded.Object) bool { return s.isCurrentSource(source) && faultOf(source) != nil })
}

func freezeForSource(s *situation) decision {
	return stay(s, s.sourceSubject().Note(plan.Frozen, "the source has a Warning").For(s.target))
}

// isRefusedByFlag and dialectIsDisabled see to it that a change of flags never deletes a copy.
func (s *situation) isRefusedByFlag() bool {
	refused := s.policy.refusal(s.marks.Source.Namespace, s.namespace)
	return refused != nil && refused.byFlag
}

func freezeForFlag(s *situation) decision {
	if s.isSelectedBySource() {
		// The refusal is among the findings already.
		return stay(s)
	}
	refused := s.policy.refusal(s.marks.Source.Namespace, s.namespace)
	return stay(s, s.warningSubject().Warning(plan.PushRefused, "the copy is frozen, since %s", refused.message).For(s.target))
}

func (s *situation) isSelectedBySource() bool {
	return s.currentSource != nil && len(s.selecting(s.currentSource.Rules.Pushes())) > 0
}

func (s *situation) dialectIsDisabled() bool {
	return s.disabledDialect() != ""
}

// disabledDialect returns a disabled dialect that the source selects the copy in, or that the copy was made in.
func (s *situation) disabledDialect() dialect.Name {
	if s.currentSource != nil {
		if pushes := s.selecting(s.currentSource.Rules.DisabledPushes()); len(pushes) > 0 {
			return pushes[0].Dialect
		}
	}
	if !s.policy.Dialects.Has(s.marks.Dialect) {
		return s.marks.Dialect
	}
	return ""
}

func freezeForDialect(s *situation) decision {
	return stay(s, s.warningSubject().Warning(plan.DialectOff,
		"the copy is frozen, since the %.20q dialect is off; add it to --dialects, or delete the copy", s.disabledDialect()).For(s.target))
}

// retentionIsNotRecorded reports whether the source lets the copy stay longer than its marks say.
func (s *situation) retentionIsNotRecorded() bool {
	stated, recorded := s.retention(), s.marks.Retention
	return stated.Policy == dialect.Keep && stated != recorded || stated.Delay > recorded.Delay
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
	return d
}

func (s *situation) isKept() bool {
	return s.retention().Policy == dialect.Keep
}

func keep(s *situation) decision {
	return stay(s, s.sourceSubject().Note(plan.Kept, "the copy is no longer wanted, and its deletion policy is Keep").For(s.target))
}

func (s *situation) isBeingDeleted() bool {
	return s.marked.Deleting()
}
