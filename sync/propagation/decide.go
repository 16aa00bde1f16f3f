package propagation

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/loaded"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/source"
)

// situation is all that bears on one target.
type situation struct {
	target *loaded.Object
	// source is nil both when it is missing and when it does not consent.
	source  *loaded.Object
	pull    dialect.Pull
	inCycle bool
}

// decision is what becomes of a target.
type decision struct {
	// content is nil if the target stays as it is.
	content  *object.Content
	findings []plan.Finding
}

func decide(s situation) decision {
	subject := plan.About(s.target)
	kept := object.Data{}
	if s.pull.Merge {
		kept = s.target.Data.Without(s.target.Rules.PulledKeys()...)
	}
	pulled, refusal := pulledData(s, s.target.Data.Without(kept.Keys()...))
	if refusal != nil {
		return decision{findings: []plan.Finding{*refusal}}
	}

	var d decision
	if injection := s.target.Rules.Injection(); injection != nil {
		if _, conflicts := pulled[injection.Key]; conflicts {
			pulled = pulled.Without(injection.Key)
			d.findings = append(d.findings, subject.Warning(plan.KeyConflict,
				"the pull and the CA injection both have the key %q, and only the injection writes it; rename or exclude it in one of them", injection.Key))
		}
		if bundle, injected := s.target.Data[injection.Key]; injected {
			kept[injection.Key] = bundle
		}
	}
	content := s.target.Content().Editable()
	content.Data = kept.With(pulled)
	if s.target.Type == corev1.SecretTypeTLS && s.source.Type == corev1.SecretTypeTLS {
		content.Data = content.Data.WithTLSKeys()
	}
	if s.pull.Merge {
		dialect.WritePulledKeys(content, pulled.Keys())
	}

	switch err := content.Data.Fits(content.Type); {
	case err != nil:
		d.findings = append(d.findings, subject.Warning(plan.TypeMismatch,
			"the data of %s does not fit, since %v; create the target again with the source's type", s.source.Ref(), err))
	case s.target.Immutable && !maps.Equal(content.Data, s.target.Data):
		d.findings = append(d.findings, subject.Immutable())
	default:
		d.content = &content
	}
	return d
}

// pulledData returns what comes over from the source, or why nothing does.
func pulledData(s situation, pulledBefore object.Data) (object.Data, *plan.Finding) {
	subject := plan.About(s.target)
	switch {
	case s.source == nil:
		return nil, new(subject.Unavailable(s.target.Rules.Pulls()[0]))
	case s.inCycle:
		return nil, new(subject.Cycle(s.source.Ref()))
	}
	data, err := source.Export(s.source)
	if err != nil {
		return nil, new(subject.Warning(plan.SourceUnusable, "the data stays as it is until %s is fixed: %v", s.source.Ref(), err))
	}
	if filter := s.target.Rules.PullKeys; filter != nil {
		data, err = filter.Apply(data)
		if err != nil {
			return nil, new(subject.Invalid(err))
		}
	}
	return source.KeepBundle(s.source, data, pulledBefore), nil
}
