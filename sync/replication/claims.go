package replication

import (
	"fmt"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// situation is all that bears on one target.
type situation struct {
	target    object.Ref
	namespace *informers.Namespace
	// current is the object in the target's place, if any.
	current *informers.Object
	// holder is the source that current is keyferry's copy of, if that still exists.
	holder *informers.Object
	// sources push under the target's name, to whichever namespaces.
	sources []*informers.Object
}

// marks returns the marks of keyferry's copy in the target's place, if there is one.
func (s situation) marks() *dialect.Marks {
	if s.current == nil {
		return nil
	}
	return s.current.Rules.Copy
}

// wanting returns those of the pushes that ask for the target.
func (s situation) wanting(pushes []dialect.Push) []dialect.Push {
	var wanting []dialect.Push
	for _, push := range pushes {
		if push.Name == s.target.Name && push.Selects(s.namespace.Name, s.namespace.Labels) {
			wanting = append(wanting, push)
		}
	}
	return wanting
}

// claim is a source's word that the target shall have its data. Nothing else earns it any.
type claim struct {
	source *informers.Object
	pushes []dialect.Push
}

// in returns the claim's push in that dialect.
func (c claim) in(name dialect.Name) (push dialect.Push, found bool) {
	if i := slices.IndexFunc(c.pushes, func(p dialect.Push) bool { return p.Dialect == name }); i >= 0 {
		return c.pushes[i], true
	}
	return push, false
}

// leftByPredecessor reports whether the target is a copy, not yet adopted, in one of the claim's dialects.
func (s situation) leftByPredecessor(c claim) bool {
	return s.current != nil && s.marks() == nil && slices.ContainsFunc(s.current.Rules.Predecessors, func(p dialect.Predecessor) bool {
		_, spoken := c.in(p.Dialect)
		return spoken
	})
}

// candidates returns the sources that a predecessor's copy may have come from, refused and faulty ones too.
func (s situation) candidates() []*informers.Object {
	return slices.DeleteFunc(slices.Clone(s.sources), func(source *informers.Object) bool {
		pushes := source.Rules.Pushes
		// What an invalid rule was meant to select is unknown.
		if !source.Rules.Concerns(dialect.Pushing) {
			pushes = s.wanting(pushes)
		}
		return !s.leftByPredecessor(claim{source, pushes})
	})
}

// claims returns the claims that may be acted on, oldest first, and the refusals of others.
func (p Policy) claims(s situation) (claims []claim, refusals []plan.Finding) {
	for _, source := range s.sources {
		pushes := s.wanting(source.Rules.Pushes)
		if len(pushes) == 0 || source.Deleting() || source.Ref() == s.target {
			continue
		}
		if _, faulty := faultOf(source); faulty {
			continue
		}
		refusal, byFlag := p.refusal(source.Namespace, s.namespace)
		if refusal == "" {
			claims = append(claims, claim{source, pushes})
			continue
		}
		named := slices.ContainsFunc(pushes, func(push dialect.Push) bool { return push.Names(s.namespace.Name) })
		goingStale := source == s.holder && (byFlag || s.retention().Policy == dialect.Keep) || s.leftByPredecessor(claim{source, pushes})
		refusals = append(refusals, plan.About(source).Warning(plan.PushRefused, "%s", refusal).For(s.target).AsNote(!named && !goingStale))
	}
	slices.SortFunc(claims, func(a, b claim) int { return informers.ByAge(a.source, b.source) })
	return claims, refusals
}

// refusal says why one namespace may not push to another, and how to allow it.
func (p Policy) refusal(from string, to *informers.Namespace) (refusal string, byFlag bool) {
	switch admission := to.Admission; {
	case !p.SourceNamespaces.Matches(from):
		return mayNotPush(from), true
	case admission.Stated && !admission.Accepts(from):
		return fmt.Sprintf("the namespace does not accept copies from %s; to allow them, %s", from, admission.Remedy(to.Name, from)), false
	case !admission.Stated && p.ProtectedNamespaces.Matches(to.Name):
		return "the namespace is protected; to allow copies, " + admission.Remedy(to.Name, from), true
	}
	return "", false
}

func mayNotPush(namespace string) string {
	return fmt.Sprintf("namespace %s may not push; add it to --source-namespaces", namespace)
}
