package propagation

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/source"
)

// situation is all that bears on one target.
type situation struct {
	target *informers.Object
	// source is nil alike when it is missing and when it does not consent.
	source *informers.Object
	pull   dialect.Pull
	cyclic bool
}

// decide returns the content that the target should have, unless it must stay as it is.
func decide(s situation) (content object.Content, findings []plan.Finding, fill bool) {
	subject := plan.About(s.target)
	kept := object.Data{}
	if s.pull.Merge {
		kept = s.target.Data.Without(s.target.Rules.PulledKeys...)
	}
	pulled, refusal := pulledData(s, s.target.Data.Without(kept.Keys()...))
	if refusal != nil {
		return content, []plan.Finding{*refusal}, false
	}

	content = s.target.Content().Editable()
	if injection := s.target.Rules.Injection; injection != nil {
		if _, contested := pulled[injection.Key]; contested {
			pulled = pulled.Without(injection.Key)
			findings = append(findings, subject.Warning(plan.KeyConflict,
				"the pull and the CA injection both have the key %q, and only the injection writes it; rename or exclude it in one of them", injection.Key))
		}
		if bundle, injected := s.target.Data[injection.Key]; injected {
			kept[injection.Key] = bundle
		}
	}
	content.Data = kept.With(pulled)
	if s.target.Type == corev1.SecretTypeTLS && s.source.Type == corev1.SecretTypeTLS {
		content.Data = content.Data.WithTLSKeys()
	}
	if s.pull.Merge {
		dialect.StampPulledKeys(content, pulled.Keys())
	}

	if err := content.Data.Fits(content.Type); err != nil {
		return content, append(findings, subject.Warning(plan.TypeMismatch,
			"the data of %s does not fit, since %v; create the target again with the source's type", s.source.Ref(), err)), false
	}
	if s.target.Immutable && !maps.Equal(content.Data, s.target.Data) {
		return content, append(findings, subject.Immutable()), false
	}
	return content, findings, true
}

// pulledData returns what comes over from the source, or why nothing does.
func pulledData(s situation, pulledBefore object.Data) (object.Data, *plan.Finding) {
	subject := plan.About(s.target)
	switch {
	case s.source == nil:
		return nil, new(subject.Unavailable(s.target.Rules.Pulls[0]))
	case s.cyclic:
		return nil, new(subject.Cycle(s.source.Ref()))
	}
	data, err := source.Export(s.source)
	if err != nil {
		return nil, new(subject.Warning(plan.SourceUnusable, "the data stays as it is until %s is mended: %v", s.source.Ref(), err))
	}
	if filter := s.target.Rules.PullKeys; filter != nil {
		if data, err = filter.Apply(data); err != nil {
			return nil, new(subject.Invalid(err))
		}
	}
	return source.KeepBundle(s.source, data, pulledBefore), nil
}
