package replication

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// This file has the rows of decisionTable for an unwanted copy that goes.

// whyUnwanted says why the copy's source has no claim on it.
func (s *situation) whyUnwanted() plan.Why {
	switch {
	case s.currentSource == nil:
		return plan.Because(plan.SourceDeleted, "the source was deleted")
	case s.isSelectedBySource():
		return plan.Because(plan.NotAccepted, "the namespace no longer accepts copies from %s", s.marks.Source.Namespace)
	case len(s.currentSource.Rules.Pushes()) == 0:
		return plan.Because(plan.NotSelected, "the source no longer asks for copies")
	}
	return plan.Because(plan.NotSelected, "the source no longer selects the namespace, or gives its copies another name")
}

// deletionDelay is how long the copy must have been unwanted before it goes.
func (s *situation) deletionDelay() plan.Delay {
	retention := s.retention().Or(dialect.Retention{Delay: s.policy.DeletionDelay, HasDelay: true})
	return plan.Delay{Duration: retention.Delay, For: string(s.marked.UID)}
}

func (s *situation) hasOwnKeysOrRules() bool {
	return len(ownKeys(s.marked.Data, s.marks, nil)) > 0 || s.marked.Rules.AsksToBeFilled()
}

// release turns a copy into an ordinary object, because its user has added to it.
// It loses the marks and, unless it is to be filled instead, the source's keys.
func release(s *situation) decision {
	d := decision{action: plan.Update, source: s.sourceSubject(), delay: s.deletionDelay(), content: s.marked.Content().Editable()}
	s.marks.Erase(d.content)
	if s.marked.Rules.AsksToBeFilled() {
		d.why = s.whyUnwanted().And("the copy has rules of its own, so it is released and keeps its data")
		return d
	}

	d.why = s.whyUnwanted().And("the copy has keys of its own, so it is released and loses only the source's keys")
	d.content.Data = ownKeys(d.content.Data, s.marks, nil)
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

func (s *situation) isWantedByAnother() bool {
	return len(s.claims) > 0
}

// handOver overwrites the copy with another source's data. Unlike a delete and a create, that leaves no gap.
func handOver(s *situation) decision {
	oldest := s.claims[0]
	d := copyFrom(s, oldest.source, oldest.pushes[0], nil)
	d.why = s.whyUnwanted().And("the copy was from %s, and this source takes it over", s.marks.Source)
	d.delay = s.deletionDelay()
	return d
}

func deleteCopy(s *situation) decision {
	return decision{action: plan.Delete, why: s.whyUnwanted(), source: s.sourceSubject(), delay: s.deletionDelay()}
}
