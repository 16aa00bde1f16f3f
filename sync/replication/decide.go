package replication

import (
	"slices"
	"time"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// decision is what becomes of a target. Without an action it is left alone.
type decision struct {
	action   plan.Action
	source   plan.Subject
	content  object.Content
	intent   plan.Intent
	delay    time.Duration
	findings []plan.Finding
}

func leave(findings ...plan.Finding) decision {
	return decision{findings: findings}
}

// decide is pure: the same situation always has the same decision.
func (p Policy) decide(s situation) decision {
	if s.namespace == nil || s.namespace.Terminating {
		return leave()
	}
	if s.namespace.Admission.Invalid != nil {
		return leave(plan.About(s.namespace).Note(plan.Frozen, "the namespace has an invalid annotation").For(s.target))
	}
	claims, refusals := p.claims(s)
	var d decision
	switch {
	case s.current == nil:
		d = decideFreeName(s, claims)
	case s.marks() != nil:
		d = p.decideCopy(s, claims)
	default:
		d = decideForeign(s, claims)
	}
	d.findings = append(d.findings, refusals...)
	return d
}

func decideFreeName(s situation, claims []claim) decision {
	if len(claims) == 0 {
		return leave()
	}
	return award(s, claims, 0, copyOf(s, claims[0].source, claims[0].pushes[0], nil))
}

func (p Policy) decideCopy(s situation, claims []claim) decision {
	marks := s.marks()
	held := slices.IndexFunc(claims, func(c claim) bool { return c.source == s.holder })
	if held < 0 {
		return p.decideUnwanted(s, claims)
	}
	// Of several dialects that want it, a copy stays in the one that it has.
	push, found := claims[held].in(marks.Dialect)
	if !found {
		push = claims[held].pushes[0]
	}
	return award(s, claims, held, copyOf(s, s.holder, push, nil))
}

// award gives the target to one claim, and tells the others.
func award(s situation, claims []claim, winner int, d decision) decision {
	d.findings = append(d.findings, takenBy(s, slices.Concat(claims[:winner], claims[winner+1:]), claims[winner].source.Ref())...)
	return d
}

func takenBy(s situation, losers []claim, winner object.Ref) []plan.Finding {
	var findings []plan.Finding
	for _, c := range losers {
		findings = append(findings, plan.About(c.source).Warning(plan.TargetConflict,
			"the name is taken by a copy of %s; narrow one of the two sources, or delete that copy if it is no longer wanted", winner).For(s.target))
	}
	return findings
}
