package replication

import (
	"maps"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// decideForeign is for an object that is not keyferry's copy. It is taken up only
// if it bears marks that fit a claim: keyferry's from another place, or a predecessor's.
func decideForeign(s situation, claims []claim) decision {
	rules := s.current.Rules
	for i, c := range claims {
		if rules.Clone != nil && rules.Clone.Source == c.source.Ref() && !rules.Asks() {
			return award(s, claims, i, copyOf(s, c.source, c.pushes[0], nil))
		}
	}
	// Equal content is the stronger evidence, so it is tried for all before age is for any.
	for _, proves := range []evidence{namedOrEqual, onlyCandidate} {
		for i, c := range claims {
			for _, predecessor := range rules.Predecessors {
				push, spoken := c.in(predecessor.Dialect)
				if !spoken {
					continue
				}
				if d := copyOf(s, c.source, push, &predecessor); proves(s, c.source, predecessor, d) {
					return award(s, claims, i, d)
				}
			}
		}
	}

	var findings []plan.Finding
	for _, c := range claims {
		findings = append(findings, obstacle(s, c).For(s.target))
	}
	if len(rules.Predecessors) > 0 && rules.Predecessors[0].Honoured && len(claims)+len(s.candidates()) == 0 {
		findings = append(findings, plan.About(s.current).Note(plan.Orphaned,
			"%s made this copy, and no source wants it; delete it if nothing uses it", rules.Predecessors[0].Dialect))
	}
	return leave(findings...)
}

// evidence reports whether a predecessor's copy, which adopting would make into d, came from the source.
type evidence func(s situation, source *informers.Object, predecessor dialect.Predecessor, d decision) bool

func namesSource(predecessor dialect.Predecessor) bool {
	return predecessor.Source != object.Ref{}
}

func namedOrEqual(s situation, source *informers.Object, predecessor dialect.Predecessor, d decision) bool {
	if namesSource(predecessor) {
		return predecessor.Source == source.Ref()
	}
	return d.action == plan.Adopt && maps.Equal(d.content.Data, s.current.Data)
}

// onlyCandidate keeps a tenant from capturing stale copies with a new source of the same name.
func onlyCandidate(s situation, source *informers.Object, predecessor dialect.Predecessor, _ decision) bool {
	return !namesSource(predecessor) && len(s.candidates()) == 1 && !source.Created().After(s.current.Created())
}

// obstacle says why a claim does not get the foreign object's place.
func obstacle(s situation, c claim) plan.Finding {
	subject, rules := plan.About(c.source), s.current.Rules
	if len(rules.Pulls) > 0 && rules.Pulls[0].Source == c.source.Ref() {
		return subject.Note(plan.TargetConflict, "the object of that name pulls from this source, and stays its user's")
	}
	if len(rules.Predecessors) == 0 {
		return subject.Warning(plan.TargetConflict,
			"an object that keyferry does not own has that name; delete it to get the copy, or leave its namespace out")
	}
	predecessor := rules.Predecessors[0]
	switch _, spoken := c.in(predecessor.Dialect); {
	case !spoken:
		return subject.Warning(plan.AdoptionBlocked,
			"%[1]s made the object of that name; to adopt it, give the source %[1]s's annotations and have %[1]s in --dialects, or else delete it", predecessor.Dialect)
	case namesSource(predecessor):
		return subject.Warning(plan.AdoptionBlocked,
			"%s copied the object of that name from %s; delete it to get this source's copy", predecessor.Dialect, predecessor.Source)
	}
	return subject.Warning(plan.AdoptionBlocked,
		"%s's copy has other content and names no source, and this source is younger than it or has a rival; delete it to get this source's copy", predecessor.Dialect)
}
