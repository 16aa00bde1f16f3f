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
	if link.Consent == annotations.OfOperator || link.Consent == annotations.OfSelection && g.Selects(source, target) {
		edge.From = source
	}
	for _, pull := range link.Pulls {
		answer := g.ask(source, pull, target)
		if answer.From != nil || answer.NearMiss != nil {
			answer.Link = link
			return answer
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
	if source != nil && source.Rules.IsCopy() && g.ask(source, pull, target.Ref).From != nil {
		return target.SourceIsCopy(link.Source)
	}
	home := g.namespace(link.Source.Namespace)
	return target.Unavailable(link.Source, pull.ConsentFor(target.Ref, home == nil || !home.Admission.Unread))
}

// Selects reports whether a push of the source names the target, which need not exist.
func (g Graph) Selects(source *informers.Object, target object.Ref) bool {
	return slices.ContainsFunc(source.Rules.Pushes(), func(push annotations.Push) bool {
		return push.Name == target.Name && push.Selects(target.Namespace, labelsOf(g.namespace(target.Namespace)))
	})
}

// PermitsOf returns the consents of a source, and the grants that its Namespace, which may be nil, has for it.
func PermitsOf(source *informers.Object, home *informers.Namespace) []annotations.Permit {
	if home == nil || source.IsControlled() {
		return source.Rules.Consents()
	}
	return slices.Concat(source.Rules.Consents(), home.Grants.For(source.Ref()))
}

// ask returns an edge that has From if a permit of the source allows the pull.
func (g Graph) ask(source *informers.Object, pull annotations.Pull, target object.Ref) (edge Edge) {
	home, there := g.namespace(source.Namespace), g.namespace(target.Namespace)
	for _, permit := range PermitsOf(source, home) {
		if !permit.Fits(pull) || !permit.Has(target, labelsOf(there)) {
			continue
		}
		subject, restsOn := plan.About(source), (*informers.Namespace)(nil)
		if permit.IsGrant {
			subject, restsOn = plan.About(home), home
		} else if permit.HasSelector() {
			restsOn = there
		}
		if slip := permit.NearMiss(target, labelsOf(there), g.Census); slip != nil {
			edge.NearMiss = new(subject.NearMiss(slip, target))
			continue
		}
		// A consent to inject is the better one to go by, since it lets less out.
		if edge.From == nil || permit.IsForCertificates && edge.ReliesOnPull {
			edge.From, edge.Pull, edge.Permit, edge.RestsOn, edge.ReliesOnPull = source, pull, permit, restsOn, !permit.IsForCertificates
		}
	}
	if edge.From != nil {
		edge.NearMiss = nil
	}
	return edge
}

func labelsOf(namespace *informers.Namespace) labels.Set {
	if namespace == nil {
		return nil
	}
	return namespace.Labels
}

func (g Graph) grantsFor(source object.Ref) annotations.Grants {
	if namespace := g.namespace(source.Namespace); namespace != nil {
		return namespace.Grants
	}
	return annotations.Grants{}
}

func (g Graph) namespace(name string) *informers.Namespace {
	return g.Namespaces.Get(object.NamespaceRef(name))
}
