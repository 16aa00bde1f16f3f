package replication

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// retention is what the source states, and else what it stated when it last wrote the copy.
func (s situation) retention() dialect.Retention {
	if s.holder == nil {
		return s.marks().Retention
	}
	return s.holder.Rules.Retention.Or(s.marks().Retention)
}

// origin addresses the copy's source, which may be gone.
func (s situation) origin() plan.Subject {
	if s.holder == nil {
		return plan.Subject{Ref: s.marks().Source}
	}
	return plan.About(s.holder)
}

// decideUnwanted is for a copy whose source has no claim on it. The claims are those of rivals.
func (p Policy) decideUnwanted(s situation, rivals []claim) decision {
	d, stays := p.decideToStay(s)
	if stays {
		d.findings = append(d.findings, takenBy(s, rivals, s.marks().Source)...)
		return d
	}
	if s.current.Deleting() {
		return leave()
	}

	own := ownKeys(s.current.Data, s.marks(), nil)
	switch {
	case len(own) > 0 || s.current.Rules.AsksToBeFilled:
		d = release(s)
	case len(rivals) > 0:
		// Handing over in place leaves no gap.
		d = award(s, rivals, 0, copyOf(s, rivals[0].source, rivals[0].pushes[0], nil))
	default:
		d = decision{action: plan.Delete, source: s.origin()}
	}
	d.intent = plan.IntentOf("unwanted", string(s.current.UID))
	d.delay = s.retention().Or(dialect.Retention{Delay: p.DeletionDelay, HasDelay: true}).Delay
	return d
}

// decideToStay covers all that keeps an unwanted copy from going.
func (p Policy) decideToStay(s situation) (d decision, stays bool) {
	marks := s.marks()
	// A Warning goes to the source, or to the copy where no source is left to read it.
	addressee := plan.About(s.current)
	var wanted, dormant []dialect.Push
	if s.holder != nil {
		addressee, wanted, dormant = plan.About(s.holder), s.wanting(s.holder.Rules.Pushes), s.wanting(s.holder.Rules.Dormant)
		if _, faulty := faultOf(s.holder); faulty {
			return leave(addressee.Note(plan.Frozen, "the source has a Warning").For(s.target)), true
		}
	}

	// Flags never delete.
	if refusal, byFlag := p.refusal(marks.Source.Namespace, s.namespace); byFlag {
		if len(wanted) > 0 {
			return leave(), true // the refused claim is reported
		}
		return leave(addressee.Warning(plan.PushRefused, "the copy is frozen, since %s", refusal).For(s.target)), true
	}
	dormant = append(dormant, dialect.Push{Dialect: marks.Dialect})
	if i := slices.IndexFunc(dormant, func(push dialect.Push) bool { return !p.Dialects.Has(push.Dialect) }); i >= 0 {
		return leave(addressee.Warning(plan.DialectOff,
			"the copy is frozen, since the %.20q dialect is off; add it to --dialects, or delete the copy", dormant[i].Dialect).For(s.target)), true
	}

	retention := s.retention()
	if retention.Policy != dialect.Delete && retention != marks.Retention || retention.Delay > marks.Retention.Delay {
		// The copy must remember a stay that its source granted, in case that source goes.
		renewed := *marks
		renewed.Retention = retention
		content := s.current.Content().Editable()
		renewed.Stamp(content, s.target)
		return decision{action: plan.Update, source: s.origin(), content: content}, true
	}
	if retention.Policy == dialect.Keep {
		return leave(s.origin().Note(plan.Kept, "the copy is no longer wanted, and its deletion policy is Keep").For(s.target)), true
	}
	return d, false
}

// release hands back a copy that its user has made their own in part: it loses
// the marks and, unless it is about to be filled instead, the source's keys.
func release(s situation) decision {
	content := s.current.Content().Editable()
	s.marks().Erase(content)
	if !s.current.Rules.AsksToBeFilled {
		content.Data = ownKeys(content.Data, s.marks(), nil)
		if content.Type == corev1.SecretTypeTLS {
			content.Data = content.Data.WithTLSKeys()
		}
		const message = "the copy is no longer wanted and has keys of its own, but the others cannot be taken out, since %v; save its keys and delete it"
		if err := content.Data.Fits(content.Type); err != nil {
			return leave(plan.About(s.current).Warning(plan.TypeMismatch, message, err))
		}
		if s.current.Immutable {
			return leave(plan.About(s.current).Warning(plan.ImmutableTarget, message, "it is immutable"))
		}
	}
	return decision{action: plan.Update, source: s.origin(), content: content}
}
