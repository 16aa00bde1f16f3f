package replication

import (
	"context"
	"fmt"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/plan"
)

// claim is a source with those of its pushes that select the target. Only a claim
// brings data to a target: copying keyferry's marks onto an object does not.
type claim struct {
	source *informers.Object
	pushes []annotations.Push
	// data is the source with its data. It is set only if that could be written to the target.
	data *informers.Loaded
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
		switch refused := s.refusalOf(c); {
		case fault != nil:
			s.sourceIsFaulty = s.sourceIsFaulty || s.isCurrentSource(source)
		case len(c.pushes) == 0:
		case refused != nil:
			s.refusals = append(s.refusals, s.reportRefusal(c, refused))
		default:
			s.claims = append(s.claims, c)
		}
	}
	return nil
}

// refusalOf returns nil if the claim is allowed. A copy that "." asks for crosses no boundary, so nothing refuses it.
func (s *situation) refusalOf(c claim) *refusal {
	if s.isReserved {
		return &refusal{message: "that name is reserved there for keyferry's own key"}
	}
	if c.source.Namespace == s.target.Namespace && slices.ContainsFunc(c.pushes, func(push annotations.Push) bool { return push.HasDot }) {
		return nil
	}
	return refusalOfPush(s.config, c.source.Namespace, s.namespace)
}

// reportRefusal returns a Warning if the source's owner clearly expects a copy there, and else a note.
func (s *situation) reportRefusal(c claim, refused *refusal) plan.Finding {
	spelledOut := slices.ContainsFunc(c.pushes, func(push annotations.Push) bool { return push.SpellsOut(s.namespace.Name) })
	copyStays := s.isCurrentSource(c.source) && (refused.byFlag || s.retention().Policy == annotations.Keep)
	expected := spelledOut || copyStays || s.isUnadoptedCopyFor(c)
	return plan.About(c.source).Warning(plan.PushRefused, "%s", refused.message).For(s.target).AsNote(!expected)
}

// refusal says why one namespace may not push to another, and how to allow it.
type refusal struct {
	message string
	// byFlag says that the operator's flags refuse, and not the namespace's own accept-from.
	byFlag bool
}

// refusalOfPush returns nil if the push is allowed.
func refusalOfPush(cfg *config.Config, from string, to *informers.Namespace) *refusal {
	switch admission := to.Admission; {
	case !cfg.SourceNamespaces.Matches(from):
		return &refusal{message: plan.MayNotPush(from), byFlag: true}
	case admission.Stated && !admission.Accepts(from):
		return &refusal{message: fmt.Sprintf("the namespace does not accept copies from %s; to allow them, %s", from, admission.Remedy(to.Name, from))}
	case !admission.Stated && cfg.ProtectedNamespaces.Matches(to.Name):
		return &refusal{message: "the namespace is protected by --protected-namespaces; to allow copies, " + admission.Remedy(to.Name, from), byFlag: true}
	}
	return nil
}
