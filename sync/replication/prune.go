package replication

import (
	"context"
	"fmt"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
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
	step := r.step(s, d)
	remove := step.Write
	step.Write = func(ctx context.Context) error {
		if err := r.confirmUnchanged(ctx, s); err != nil {
			return err
		}
		return remove(ctx)
	}
	return []plan.Prunable{{CopyOf: s.sourceSubject(), StaysBecause: staysBecause, Removal: d.removal, Step: step}}
}

// confirmUnchanged fails if the source or the namespace has changed since the copy was listed, which may be a correction.
func (r *replicator) confirmUnchanged(ctx context.Context, s *situation) error {
	if err := r.objects.Confirm(ctx, s.marks.Source, r.objects.Alive(s.marks.Source)); err != nil {
		return err
	}
	if r.stateOf(s.marks.Source).current != s.source.current || r.namespaces.Get(s.namespace.Ref()) != s.namespace {
		return fmt.Errorf("%w: the source or the namespace has changed", object.ErrOutdated)
	}
	return nil
}
