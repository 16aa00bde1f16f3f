package flow

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
)

// PullSource returns the object that the target pulls from, and the pull that it allows.
// The object is nil both when it is missing and when it does not consent.
func (g Graph) PullSource(target *informers.Object) (*informers.Object, dialect.Pull) {
	for _, pull := range target.Rules.Pulls() {
		source := g.objects.Alive(pull.Source)
		if source == nil {
			break
		}
		if g.allows(source, pull, target.Ref()) {
			return source, pull
		}
		// The next dialect may replace the data where this one merges, so a mistake must not lead to it.
		if source.Rules.HasInvalidConsentFor(pull) || g.grantsFor(pull.Source).IsInvalidFor(pull) {
			break
		}
	}
	return nil, dialect.Pull{}
}

// CASource is PullSource for one source of the target's bundle.
func (g Graph) CASource(target object.Ref, from dialect.CASource) *informers.Object {
	if source := g.objects.Alive(from.Source); source != nil && g.allows(source, from.Pull, target) {
		return source
	}
	return nil
}

// AllowsOnlyInjection reports whether allow-inject or grant-inject covers an injection from the source.
func (g Graph) AllowsOnlyInjection(source *informers.Object, from dialect.CASource, target object.Ref) bool {
	return source.Rules.AllowsOnlyInjection(from.Pull, target) || g.grantsFor(from.Source).AllowsOnlyInjection(from.Pull, target)
}

// Refusal returns the Warning for a target whose pull is not allowed. It says that
// the source is a copy only to a target that the consent names.
func (g Graph) Refusal(target plan.Subject, pull dialect.Pull) plan.Finding {
	if source := g.objects.Alive(pull.Source); source != nil && source.Rules.IsCopy() && g.consents(source, pull, target.Ref) {
		return target.SourceIsCopy(pull.Source)
	}
	if err := g.scope.Unknown(pull.Source.Namespace); err != nil {
		return target.OutOfScope(pull.Source, err)
	}
	return target.Unavailable(pull.Source, pull.ConsentFor(target.Ref, g.scope == nil))
}

func (g Graph) allows(source *informers.Object, pull dialect.Pull, target object.Ref) bool {
	return !source.Rules.IsCopy() && g.consents(source, pull, target)
}

func (g Graph) consents(source *informers.Object, pull dialect.Pull, target object.Ref) bool {
	return source.Rules.ConsentsTo(pull, target, g.labelsOf(target.Namespace)) || !source.IsControlled() && g.grantsFor(pull.Source).Allows(pull, target)
}

func (g Graph) labelsOf(name string) labels.Set {
	if namespace := g.namespaces.Get(object.NamespaceRef(name)); namespace != nil {
		return namespace.Labels
	}
	return nil
}

func (g Graph) grantsFor(source object.Ref) dialect.Grants {
	if namespace := g.namespaces.Get(object.NamespaceRef(source.Namespace)); namespace != nil {
		return namespace.Grants
	}
	return dialect.Grants{}
}
