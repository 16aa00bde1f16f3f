package replication

import (
	"context"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// claim is a source with those of its pushes that select the target. Only a claim
// brings data to a target: copying keyferry's marks onto an object does not.
type claim struct {
	source *informers.Object
	pushes []annotations.Push
	// data is the source with its data. It is set only if that could be written to the target.
	data *informers.Loaded
	// wait is set with data, if it is not yet the target's turn for that.
	wait *sources.Wait
}

// pushIn returns the claim's push in that dialect.
func (c claim) pushIn(name annotations.Dialect) (annotations.Push, bool) {
	i := slices.IndexFunc(c.pushes, func(p annotations.Push) bool { return p.Dialect == name })
	if i < 0 {
		return annotations.Push{}, false
	}
	return c.pushes[i], true
}

// findClaims sorts the sources that select the target into claims and refusals.
func (r *replicator) findClaims(ctx context.Context, s *situation) error {
	for _, source := range s.sources {
		c := claim{source: source, pushes: s.selecting(source.Rules.Pushes())}
		if len(c.pushes) == 0 && !s.isCurrentSource(source) || source.Deleting() || source.Ref() == s.target {
			continue
		}
		fault, err := r.faultOf(ctx, source)
		if err != nil {
			return err
		}
		if fault != nil {
			s.sourceIsFaulty = s.sourceIsFaulty || s.isCurrentSource(source)
			continue
		}
		switch slip, refused := r.nearMissFor(s, c), s.refusalOf(c); {
		case slip != nil:
			s.nearMisses = append(s.nearMisses, *slip)
			s.sourceHasNearMiss = s.sourceHasNearMiss || s.isCurrentSource(source)
		case len(c.pushes) == 0:
		case refused != nil:
			s.refusals = append(s.refusals, s.reportRefusal(c, refused))
		default:
			s.claims = append(s.claims, c)
		}
	}
	return nil
}

// nearMissFor returns the Warning for a slip, in the source's lists or in the namespace's accept-from, but for which
// the source would get the other answer. The claim has no pushes if the source does not select its own copy.
func (r *replicator) nearMissFor(s *situation, c claim) *plan.Finding {
	from, admission := c.source.Namespace, s.namespace.Admission
	pushes := c.pushes
	if len(pushes) == 0 {
		pushes = c.source.Rules.Pushes()
	} else if slip := admission.NearMiss(from, r.census); slip != nil && from != s.namespace.Name {
		return new(plan.About(s.namespace).NearMiss(slip, s.target))
	} else if s.refusalOf(c) != nil {
		return nil
	}
	var found *plan.Finding
	for _, push := range pushes {
		slip := push.NearMiss(s.target, s.namespace.Labels, r.census)
		switch {
		case slip != nil && push.Name == s.target.Name:
			found = new(plan.About(c.source).NearMiss(slip, s.target))
		case len(c.pushes) > 0:
			// Another dialect selects the namespace beyond doubt.
			return nil
		}
	}
	return found
}

// refusalOf returns nil if the claim is allowed. A copy that "." asks for crosses no boundary, so nothing refuses it.
func (s *situation) refusalOf(c claim) *config.Refusal {
	if s.isReserved {
		return &config.Refusal{Message: "that name is reserved there for one of keyferry's own Secrets"}
	}
	if c.source.Namespace == s.target.Namespace && slices.ContainsFunc(c.pushes, func(push annotations.Push) bool { return push.HasDot }) {
		return nil
	}
	return s.config.RefusalOfPush(c.source.Namespace, s.namespace.Name, s.namespace.Admission)
}

// reportRefusal returns a Warning if the source's owner clearly expects a copy there, and else a note.
func (s *situation) reportRefusal(c claim, refused *config.Refusal) plan.Finding {
	spelledOut := slices.ContainsFunc(c.pushes, func(push annotations.Push) bool { return push.SpellsOut(s.namespace.Name) })
	copyStays := s.isCurrentSource(c.source) && (!refused.Withdraws || s.retention().Policy == annotations.Keep)
	expected := spelledOut || copyStays || s.isUnadoptedCopyFor(c)
	return plan.About(c.source).Warning(plan.PushRefused, "%s", refused.Message).For(s.target).AsNote(!expected)
}
