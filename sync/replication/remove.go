package replication

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/plan"
)

// This file has the rows of decisionTable for an unwanted copy that goes.

// sourceIsChanging reports whether an event for the source is on its way.
func (s *situation) sourceIsChanging() bool {
	return s.countIsOutdated || s.source.awaitsHandler()
}

func planAgain(*situation) decision {
	return decision{recheck: handlerLag}
}

func (s *situation) hasNearMiss() bool {
	return s.sourceHasNearMiss
}

// freezeForNearMiss is among these rows so that the brake counts the copy. The misses of many copies can end one by one, and each would otherwise pass it alone.
func freezeForNearMiss(s *situation) decision {
	d := stay(s)
	d.prunableAs = plan.NearMiss
	return d
}

// whyUnwanted says why the copy's source has no claim on it.
func (s *situation) whyUnwanted() plan.Why {
	switch {
	case s.source.current == nil:
		return plan.Because(plan.SourceDeleted, "the source was deleted")
	case s.isSelectedBySource():
		return plan.Because(plan.NotAccepted, "the namespace no longer accepts copies from %s", s.marks.Source.Namespace)
	case len(s.source.current.Rules.Pushes()) == 0:
		return plan.Because(plan.NotSelected, "the source no longer asks for copies")
	}
	return plan.Because(plan.NotSelected, "the source no longer selects the namespace, or gives its copies another name")
}

// deletionDelay is how long the copy must have been unwanted before it goes.
func (s *situation) deletionDelay() plan.Delay {
	retention, sourceIsMissing := s.retention(), s.source.current == nil
	delay := plan.Delay{Duration: delayFor(s.config, retention, sourceIsMissing), For: string(s.existing.UID) + " " + s.marks.Source.Path()}
	// The time that a copy has waited for a missing source does not count towards the other delay.
	if sourceIsMissing && retention.MissingSourceDelay.Stated {
		delay.For += " is missing"
	}
	return delay
}

func delayFor(cfg *config.Config, retention annotations.Retention, sourceIsMissing bool) time.Duration {
	switch {
	case sourceIsMissing && retention.MissingSourceDelay.Stated:
		return retention.MissingSourceDelay.Duration
	case retention.Delay.Stated:
		return retention.Delay.Duration
	}
	return cfg.DeletionDelay
}

func (s *situation) hasOwnKeysOrRules() bool {
	rules := s.marked.Rules
	return len(ownKeys(s.marked.Content(), s.marks, nil)) > 0 || rules.AsksToBeFilled() || len(rules.PushesOnceReleased()) > 0
}

// release turns a copy into an ordinary object, because its user has added to it.
// It loses the marks and, unless it has rules of its own, the source's keys.
func release(s *situation) decision {
	d := decision{action: plan.Update, removal: plan.Release, source: s.sourceSubject(), delay: s.deletionDelay(), content: s.marked.Content().Editable()}
	rules := s.marked.Rules
	// With a predecessor's marks it would still count as a copy, and its rules would have no effect.
	if rules.HasRules() {
		rules.ErasePredecessorMarks(d.content)
	}
	if len(rules.PushesOnceReleased()) > 0 {
		// It keeps the labels that it got from the source, because its own copies may need them.
		annotations.EraseMarks(d.content)
		d.why = s.whyUnwanted().And("the copy has push rules of its own, so it is released and becomes a source")
		return d
	}
	annotations.EraseMarksAndListed(d.content)
	if rules.AsksToBeFilled() {
		d.why = s.whyUnwanted().And("the copy has rules of its own, so it is released and keeps its data")
		return d
	}

	d.why = s.whyUnwanted().And("the copy has keys of its own, so it is released and loses only the source's keys")
	d.content.Data = ownKeys(s.marked.Content(), s.marks, nil)
	if d.content.Type == corev1.SecretTypeTLS {
		d.content.Data = d.content.Data.WithTLSKeys()
	}
	const stuck = "the copy is no longer wanted and has keys of its own, but the others cannot be taken out, since %v; save its keys and delete it"
	if err := d.content.Data.Fits(d.content.Type); err != nil {
		return noAction(plan.About(s.marked).Warning(plan.TypeMismatch, stuck, err))
	}
	if s.marked.Immutable {
		return noAction(plan.About(s.marked).Warning(plan.ImmutableTarget, stuck, "it is immutable"))
	}
	return d
}

// awaitsSuccessor reports whether another copy is about to become a source that wants this one, as when a source is moved.
func (s *situation) awaitsSuccessor() bool {
	// A copy's user can lengthen its delay, and must not lengthen that of the others with it.
	return s.successorClaim() != nil && s.count.successor.delay <= s.deletionDelay().Duration
}

// successorClaim returns the claim that the successor will have on the target, or nil.
func (s *situation) successorClaim() *claim {
	if s.successor == nil {
		return nil
	}
	c := claim{source: s.successor.Cached(), data: s.successor, pushes: s.selecting(s.successor.Rules.PushesOnceReleased())}
	if len(c.pushes) == 0 || findFault(c.data) != nil || s.refusalOf(c) != nil {
		return nil
	}
	return &c
}

func waitForSuccessor(s *situation) decision {
	d := stay(s, s.sourceSubject().Note(plan.Waiting, "%s is about to become a source, and will then take the copy over", s.successor.Ref()).For(s.target))
	// The delay runs meanwhile.
	d.delay = s.deletionDelay()
	return d
}

func (s *situation) isWantedByAnother() bool {
	return len(s.claims) > 0
}

func handOver(s *situation) decision {
	return handOverTo(s, s.claims[0])
}

// handOverTo overwrites the copy with another source's data. Unlike a delete and a create, that leaves no gap.
func handOverTo(s *situation, c claim) decision {
	d := copyFrom(s, c.data, c.pushes[0], nil)
	d.why = s.whyUnwanted().And("the copy was from %s, and this source takes it over", s.marks.Source)
	d.removal, d.delay = plan.HandOver, s.deletionDelay()
	return d
}

func deleteCopy(s *situation) decision {
	return decision{action: plan.Delete, removal: plan.Deletion, why: s.whyUnwanted(), source: s.sourceSubject(), delay: s.deletionDelay()}
}
