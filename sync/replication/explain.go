package replication

import (
	"fmt"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// ExplainSelection puts into words why a source is or is not pushed to a namespace. What becomes of the copy is in its plan.
func (r *replicator) ExplainSelection(ref object.Ref, name string) []string {
	source, namespace := r.objects.Alive(ref), r.namespaces.Get(object.NamespaceRef(name))
	if err := r.objects.Coverage().Unknown(name); err != nil {
		return []string{err.Error()}
	}
	switch {
	case source == nil:
		return []string{"the object does not exist, or is being deleted"}
	case source.Rules.IsCopy():
		return []string{"the object is a copy, and nothing is taken from a copy; ask about its source"}
	case rulesFault(source) != nil:
		return []string{"the object is frozen: " + rulesFault(source).Message}
	case namespace == nil:
		// What follows holds for a new namespace of that name.
		return append([]string{"the namespace does not exist"}, r.explainPushes(source, informers.NewNamespace(name))...)
	case namespace.Terminating:
		return []string{"the namespace is being deleted"}
	case namespace.Admission.Err != nil:
		return []string{fmt.Sprint("the namespace has an invalid annotation: ", namespace.Admission.Err)}
	}
	return r.explainPushes(source, namespace)
}

func (r *replicator) explainPushes(source *informers.Object, namespace *informers.Namespace) []string {
	var reasons []string
	for _, push := range source.Rules.Pushes() {
		s := r.newSituation(copyName{source.Ref().Kind, push.Name}.in(namespace.Name), namespace)
		if s.target == source.Ref() {
			reasons = append(reasons, "the object itself is in that namespace")
			continue
		}
		reasons = append(reasons, push.Explain(namespace.Name, namespace.Labels)...)
		c := claim{source: source, pushes: s.selecting([]annotations.Push{push})}
		if refused := s.refusalOf(c); refused != nil && len(c.pushes) > 0 {
			reasons = append(reasons, "but "+refused.Message)
		}
		if slip := r.nearMissFor(s, c); slip != nil {
			reasons = append(reasons, slip.Message)
		}
	}
	for _, push := range source.Rules.DisabledPushes() {
		reasons = append(reasons, fmt.Sprintf("its annotations for %s have no effect, since that dialect is not in --dialects", push.Dialect))
	}
	if len(reasons) == 0 {
		return []string{"the object has no annotation that pushes it, so only a target that asks for it can get it"}
	}
	return reasons
}
