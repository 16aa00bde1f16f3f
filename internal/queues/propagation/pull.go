package propagation

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/data/fill"
	"github.com/keyferry/keyferry/internal/data/source"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/loaded"
)

// pull takes the keys of another object as they are.
var pull = fill.Producer{Writer: dialect.PullWriter, Check: checkPull, Produce: producePull}

func checkPull(target plan.Subject, input source.Input) *plan.Finding {
	exported, err := source.Export(input.Object)
	if err != nil {
		return new(target.Warning(plan.SourceUnusable, "the data stays as it is until %s is fixed: %v", input.Source, err).AsNote(errors.Is(err, source.ErrUnfilled)))
	}
	if _, err := filtered(exported, input.Filter); err != nil {
		return new(target.Invalid(err))
	}
	return nil
}

func filtered(data object.Data, filter *dialect.Filter) (object.Data, error) {
	if filter == nil {
		return data, nil
	}
	if err := filter.Check(data); err != nil {
		return nil, err
	}
	return filter.Apply(data)
}

func producePull(r fill.Request) (fill.Result, error) {
	input, target := r.Inputs[0], plan.About(r.Target)
	exported, _ := source.Export(input.Object)
	data, _ := filtered(exported, input.Filter)
	result := fill.Result{
		Data: source.KeepBundle(input.Object, input.Filter, data, r.Previous),
		Name: "the data of " + input.Source.String(),
		Why:  "the target's data differs from the source's",
		Events: []plan.Event{
			target.Event(plan.NormalEvent, plan.PropagatedDataFrom, "Filled from %s", input.Source),
			plan.About(input.Object).Event(plan.NormalEvent, plan.PropagatedDataTo, "Filled %s", target.Ref),
		},
	}
	if input.Filter != nil {
		if missing := input.Filter.DescribeMissing(exported); missing != "" {
			result.Findings = append(result.Findings, target.Note(plan.KeyMissing, "%s", missing))
		}
	}
	if sourceType := input.Object.Type; losesType(r.Target, sourceType) && result.Data.Fits(sourceType) == nil {
		result.Findings = append(result.Findings, target.Note(plan.TypeMismatch,
			"the target is Opaque, so whatever needs a Secret of type %s cannot use it; create it again with that type, or push it on with keyferry.io/replicate-type", sourceType))
	}
	return result, nil
}

func losesType(target *loaded.Object, sourceType corev1.SecretType) bool {
	return strings.HasPrefix(string(sourceType), "kubernetes.io/") && target.Type == corev1.SecretTypeOpaque && target.Rules.CopyType == ""
}
