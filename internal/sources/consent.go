package sources

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// follow asks the link's source for its consent.
func (g Graph) follow(target object.Ref, link annotations.Link) Edge {
	edge, source := Edge{Link: link}, g.Objects.Alive(link.Source)
	// Whoever may push a copy into a namespace must not choose what others take from there.
	if source == nil || source.Rules.IsCopy() {
		return edge
	}
	if link.Consent == annotations.OfOperator || link.Consent == annotations.OfSelection && g.selects(source, target) {
		edge.From = source
	}
	for _, pull := range link.Pulls {
		if g.consents(source, pull, target) {
			edge.From, edge.Pull = source, pull
			edge.ReliesOnPull = !source.Rules.AllowsOnlyInjection(pull, target) && !g.grantsFor(link.Source).AllowsOnlyInjection(pull, target)
			break
		}
		// The next dialect may replace the data where this one merges, so a mistake must not lead to it.
		if source.Rules.HasInvalidConsentFor(pull) || g.grantsFor(link.Source).IsInvalidFor(pull) {
			break
		}
	}
	return edge
}

// refusal returns the Warning for a link that is not allowed. It says that the source is a copy only to a target that the consent names.
func (g Graph) refusal(target plan.Subject, link annotations.Link) plan.Finding {
	source, unknown := g.Objects.LookupAlive(link.Source)
	if unknown != nil {
		return target.SourceUnknown(link.Source, unknown)
	}
	if link.Consent == annotations.OfOperator {
		return target.Warning(plan.SourceUnavailable,
			"the service CA, %s, does not exist or is a copy; create it, or set --ca-namespace and --ca-secret", link.Source)
	}
	pull := link.Pulls[0]
	if source != nil && source.Rules.IsCopy() && g.consents(source, pull, target.Ref) {
		return target.SourceIsCopy(link.Source)
	}
	return target.Unavailable(link.Source, pull.ConsentFor(target.Ref, g.Objects.Coverage().IsWholeCluster()))
}

func (g Graph) selects(source *informers.Object, target object.Ref) bool {
	return slices.ContainsFunc(source.Rules.Pushes(), func(push annotations.Push) bool {
		return push.Name == target.Name && push.Selects(target.Namespace, g.labelsOf(target.Namespace))
	})
}

func (g Graph) consents(source *informers.Object, pull annotations.Pull, target object.Ref) bool {
	return source.Rules.ConsentsTo(pull, target, g.labelsOf(target.Namespace)) || !source.IsControlled() && g.grantsFor(pull.Source).Allows(pull, target)
}

func (g Graph) labelsOf(name string) labels.Set {
	if namespace := g.Namespaces.Get(object.NamespaceRef(name)); namespace != nil {
		return namespace.Labels
	}
	return nil
}

func (g Graph) grantsFor(source object.Ref) annotations.Grants {
	if namespace := g.Namespaces.Get(object.NamespaceRef(source.Namespace)); namespace != nil {
		return namespace.Grants
	}
	return annotations.Grants{}
}
