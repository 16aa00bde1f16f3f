package propagation

import (
	"errors"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/data/source"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/loaded"
	"github.com/keyferry/keyferry/internal/watch/payload"
)

// situation is all that bears on one target.
type situation struct {
	// refusal says why the pull is not followed. Nothing else is set then.
	refusal *plan.Finding

	target, source *loaded.Object
	pull           dialect.Pull
	inCycle        bool
}

// decision is what becomes of a target.
type decision struct {
	// content is nil if the target stays as it is.
	content  *object.Content
	findings []plan.Finding
	// overwrites is the Warning to send if the content is written.
	overwrites []plan.Event
}

func decide(s situation) decision {
	if s.refusal != nil {
		return decision{findings: []plan.Finding{*s.refusal}}
	}
	subject := plan.About(s.target)
	kept := object.Data{}
	if s.pull.Merge {
		kept = s.target.Data.Without(dialect.PulledKeys(s.target.Content())...)
	}
	pulled, refusal := pulledData(s, s.target.Data.Without(kept.Keys()...))
	if refusal != nil {
		return decision{findings: []plan.Finding{*refusal}}
	}

	d := decision{findings: notesOn(s, pulled)}
	for _, key := range s.target.Rules.Injection().Keys() {
		if _, conflicts := pulled[key]; conflicts {
			pulled = pulled.Without(key)
			d.findings = append(d.findings, subject.Warning(plan.KeyConflict,
				"the pull and the CA injection both have the key %q, and only the injection writes it; rename or exclude it in one of them", key))
		}
		if bundle, injected := s.target.Data[key]; injected {
			kept[key] = bundle
		}
	}
	d.overwrites = source.OverwriteWarning(subject, s.source.Ref(), kept, pulled)
	content := s.target.Content().Editable()
	content.Data = kept.With(pulled)
	if s.target.Type == corev1.SecretTypeTLS && s.source.Type == corev1.SecretTypeTLS {
		content.Data = content.Data.WithTLSKeys()
	}
	if s.pull.Merge {
		dialect.WritePulledKeys(content, pulled.Keys())
	}

	switch err, tooLarge := content.Data.Fits(content.Type), payload.CheckSize(content); {
	case tooLarge != nil:
		d.findings = append(d.findings, subject.TooLarge(tooLarge))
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
	if s.inCycle {
		return nil, new(subject.Cycle(s.source.Ref()))
	}
	data, err := source.Export(s.source)
	if err != nil {
		return nil, new(subject.Warning(plan.SourceUnusable, "the data stays as it is until %s is fixed: %v", s.source.Ref(), err).
			AsNote(errors.Is(err, source.ErrUnfilled)))
	}
	if filter := s.target.Rules.PullKeys; filter != nil {
		if err := filter.Check(data); err != nil {
			return nil, new(subject.Invalid(err))
		}
		data, err = filter.Apply(data)
		if err != nil {
			return nil, new(subject.Invalid(err))
		}
	}
	return source.KeepBundle(s.source, s.target.Rules.PullKeys, data, pulledBefore), nil
}

// notesOn returns what may surprise the owner of a target that is filled as it asks.
func notesOn(s situation, pulled object.Data) []plan.Finding {
	var notes []plan.Finding
	subject := plan.About(s.target)
	if filter := s.target.Rules.PullKeys; filter != nil {
		exported, _ := source.Export(s.source)
		if missing := filter.DescribeMissing(exported); missing != "" {
			notes = append(notes, subject.Note(plan.KeyMissing, "%s", missing))
		}
	}
	hasBuiltInType := strings.HasPrefix(string(s.source.Type), "kubernetes.io/")
	losesType := s.target.Type == corev1.SecretTypeOpaque && s.target.Rules.CopyType == ""
	if hasBuiltInType && losesType && pulled.Fits(s.source.Type) == nil {
		notes = append(notes, subject.Note(plan.TypeMismatch,
			"the target is Opaque, so whatever needs a Secret of type %s cannot use it; create it again with that type, or push it on with keyferry.io/replicate-type", s.source.Type))
	}
	return notes
}
