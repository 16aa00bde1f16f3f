package replication

import (
	"github.com/keyferry/keyferry/internal/engine/plan"
)

// decidePruning decides what keyferry prune does with a copy that the daemon leaves in place.
func decidePruning(s *situation) decision {
	switch {
	case s.mayStillBeWanted(), s.isBeingDeleted(), s.hasInvalidRule():
		return noAction()
	case s.hasOwnKeysOrRules():
		return release(s)
	case s.awaitsSuccessor():
		// Prune releases the successor first.
		return handOverTo(s, *s.successorClaim())
	case s.isWantedByAnother():
		return handOver(s)
	}
	return deleteCopy(s)
}

// mayStillBeWanted reports whether the source asks for the copy, and only a flag is in the way.
// So prune deletes nothing more if it is given other flags than the daemon has.
func (s *situation) mayStillBeWanted() bool {
	source := s.source.current
	if source == nil {
		return false
	}
	if admission := s.namespace.Admission; admission.Stated && !admission.Accepts(source.Namespace) && !s.isBesideSource() {
		return false
	}
	return s.isSelectedBySource() || len(s.disabledPushes()) > 0 || source.Rules.Diagnostics().HasErrorInDisabledDialect()
}

func (r *replicator) prunable(s *situation, staysBecause plan.Reason) []plan.Prunable {
	d := decidePruning(s)
	if d.action == "" {
		return nil
	}
	return []plan.Prunable{{CopyOf: s.sourceSubject(), StaysBecause: staysBecause, Removal: d.removal, Step: r.step(s, d)}}
}
