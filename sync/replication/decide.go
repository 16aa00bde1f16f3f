package replication

import (
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// row is one line of decisionTable.
type row struct {
	when func(*situation) bool
	then func(*situation) decision
}

// decisionTable decides what becomes of a target. The first row that applies is
// taken, so each may assume that the ones above it do not. docs/architecture.md has it in words.
var decisionTable = slices.Concat(rowsThatStay, rowsThatLeave)

var rowsThatStay = []row{
	{(*situation).namespaceIsGone, doNothing},
	{(*situation).namespaceIsInvalid, freezeForNamespace},

	// The target is not a copy of keyferry's.
	{(*situation).isNameOfDeletedSource, keepName},
	{(*situation).isMissingAndWanted, create},
	{(*situation).isMissing, doNothing},
	{(*situation).canBeAdopted, adopt},
	{(*situation).isOrphanThatAsksToBeFilled, releaseOrphan},
	{(*situation).isNotOurs, reportConflicts},

	// It is a copy, and its source wants it.
	{(*situation).isWanted, followSource},

	// It is an unwanted copy that must stay.
	{(*situation).sourceIsUnknown, freezeForUnknownSource},
	{(*situation).sourceHasFault, freezeForSource},
	{(*situation).dialectIsDisabled, freezeForDialect},
	{(*situation).isRefusedByFlag, freezeForFlag},
	{(*situation).keepIsNotRecorded, recordRetention},
	{(*situation).isKept, keep},
	{(*situation).isBeingDeleted, doNothing},
	{(*situation).hasInvalidRule, freezeForOwnRule},
}

// rowsThatLeave is for an unwanted copy that goes after the delay, unless it is held. The counter counts these copies.
var rowsThatLeave = []row{
	{(*situation).sourceIsChanging, planAgain},
	{(*situation).lastWordIsNotRecorded, recordRetention},
	{(*situation).hasNearMiss, freezeForNearMiss},
	{(*situation).mayHoldLostValue, holdForLostValue},
	{(*situation).isHeld, hold},
	{(*situation).hasOwnKeysOrRules, release},
	{(*situation).awaitsSuccessor, waitForSuccessor},
	{(*situation).isWantedByAnother, handOver},
	{(*situation).always, deleteCopy},
}

// decision is what becomes of a target. Without an action it is left as it is.
type decision struct {
	action plan.Action
	why    plan.Why
	// source is the one that the action is taken for.
	source       plan.Subject
	content      object.Content
	desiredState plan.Fingerprint
	// dataFrom is the cached source, if the write brings the target data that it does not have yet.
	dataFrom *informers.Object
	delay    plan.Delay
	// recheck is how long until the decision would differ by time alone.
	recheck  time.Duration
	holding  plan.Holding
	findings []plan.Finding
	events   []plan.Event
	// removal is set if the action ends the object's life as a copy of its source.
	removal plan.Removal
	// prunableAs is set for an unwanted copy that stays until someone acts, and says why it does.
	prunableAs plan.Reason
}

// decide is pure: the same situation always has the same decision.
func decide(s *situation) decision {
	d := decisionTable[rowFor(s)].then(s).with(s.refusals...).with(s.nearMisses...)
	if len(s.nearMisses) > 0 {
		d.recheck = plan.Sooner(d.recheck, plan.NearMissPeriod)
	}
	return d
}

func rowFor(s *situation) int {
	return slices.IndexFunc(decisionTable, func(r row) bool { return r.when(s) })
}

func (s *situation) isLeaving() bool {
	return !slices.ContainsFunc(rowsThatStay, func(r row) bool { return r.when(s) })
}

func noAction(findings ...plan.Finding) decision {
	return decision{findings: findings}
}

func (d decision) with(findings ...plan.Finding) decision {
	d.findings = slices.Concat(d.findings, findings)
	return d
}

// withConflictWarnings tells every other source that claims the target that the winner has it.
func (d decision) withConflictWarnings(s *situation, winner object.Ref) decision {
	var warning plan.Finding
	for _, c := range s.claims {
		if c.source.Ref() == winner {
			continue
		}
		// There may be hundreds of them, for each of thousands of targets.
		if warning.Message == "" {
			warning = plan.Subject{}.Warning(plan.TargetConflict,
				"the name is taken by a copy of %s; narrow one of the two sources, or delete that copy if it is no longer wanted", winner).For(s.target)
		}
		warning.Subject = plan.About(c.source)
		d.findings = append(d.findings, warning)
	}
	return d
}

func (s *situation) always() bool {
	return true
}

func (s *situation) namespaceIsGone() bool {
	return s.namespace == nil || s.namespace.Terminating
}

func (s *situation) namespaceIsInvalid() bool {
	return s.namespace.Admission.Err != nil
}

func (s *situation) isMissingAndWanted() bool {
	return s.isMissing() && len(s.claims) > 0
}

func (s *situation) isMissing() bool {
	return s.existing == nil
}

func (s *situation) isNotOurs() bool {
	return s.marks == nil
}

func (s *situation) isWanted() bool {
	return s.currentClaim() != nil
}

func (s *situation) isUnwanted() bool {
	return s.marks != nil && !s.isWanted() && !s.isBeingDeleted() && !s.sourceIsUnknown() && !s.sourceHasFault()
}

// currentClaim returns the claim of the source that the copy is from, or nil.
func (s *situation) currentClaim() *claim {
	for i, c := range s.claims {
		if s.isCurrentSource(c.source) {
			return &s.claims[i]
		}
	}
	return nil
}

func doNothing(*situation) decision {
	return noAction()
}

func freezeForNamespace(s *situation) decision {
	return noAction(plan.About(s.namespace).Note(plan.Frozen, "the namespace has an invalid annotation").For(s.target))
}

func create(s *situation) decision {
	oldest := s.claims[0]
	return copyFrom(s, oldest.data, oldest.pushes[0], nil)
}

func followSource(s *situation) decision {
	c := s.currentClaim()
	// If the source selects the copy in several dialects, the copy stays in the one that it has.
	push, found := c.pushIn(s.marks.Dialect)
	if !found {
		push = c.pushes[0]
	}
	return copyFrom(s, c.data, push, nil)
}
