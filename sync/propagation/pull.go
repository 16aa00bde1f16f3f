package propagation

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// pull takes the keys of other objects as they are.
var pull = fill.Producer{Method: annotations.ByPull, Check: checkExport, Produce: producePull}

func checkExport(target plan.Subject, input sources.Input) *plan.Finding {
	if _, err := sources.Export(input.Object, input.KeysRead()...); err != nil {
		return new(target.Warning(plan.SourceUnusable, "the data stays as it is until %s is fixed: %v", input.Source, err).AsNote(errors.Is(err, sources.ErrUnfilled)))
	}
	return nil
}

func filtered(data object.Data, filter *annotations.Filter) (object.Data, error) {
	if filter == nil {
		return data, nil
	}
	return annotations.ApplyFilters(data, data, *filter)
}

// filterOf returns the target's own filter, which is told of the keystores that keyferry has built in the sources. It may be nil.
func filterOf(inputs []sources.Input) *annotations.Filter {
	if inputs[0].Filter == nil {
		return nil
	}
	var keystores []string
	for _, input := range inputs {
		if rules := input.Object.Rules; rules.Parts().Keystore != nil {
			keystores = append(keystores, annotations.OutputsOf(rules.Parts().Keystore.Key, rules.Filters...)...)
		}
	}
	return new(inputs[0].Filter.ForKeystores(keystores...))
}

func producePull(r fill.Request) (fill.Result, error) {
	target, filter := plan.About(r.Target), filterOf(r.Inputs)
	merged, conflict := merge(r.Inputs, filter)
	if conflict != nil {
		return fill.Result{Refusal: new(target.Warning(plan.KeyConflict, "the data stays as it is, since %v", conflict))}, nil
	}
	data, mistake := filtered(merged, filter)
	if mistake != nil {
		return fill.Result{Refusal: new(target.Invalid(mistake))}, nil
	}
	result := fill.Result{
		Name: "the data of " + r.Inputs[0].Source.String(), Why: "the target's data differs from the source's",
		Remedy: "create the target again with the source's type",
		Events: propagated(target, r.Inputs), PairFrom: r.Inputs[0].Object,
	}
	for _, input := range r.Inputs {
		data = sources.KeepBundle(input.Object, filter, data, r.Previous)
		if exported, _ := sources.Export(input.Object); !exported[corev1.TLSCertKey].Empty() {
			result.PairFrom = input.Object
		}
	}
	result.Data = data
	if filter != nil {
		if withheld := filter.DescribeWithheld(merged); withheld != nil {
			result.Findings = append(result.Findings, target.Remark(plan.KeystoreWithheld, *withheld))
		}
		if missing := filter.DescribeMissing(merged); missing != nil {
			result.Findings = append(result.Findings, target.Note(plan.KeyMissing, "%s", missing.Text).At(missing.Key))
		}
	}
	if sourceType := r.Inputs[0].Object.Type; losesType(r.Target, sourceType) && data.Fits(sourceType) == nil {
		result.Findings = append(result.Findings, target.Note(plan.TypeMismatch,
			"the target is Opaque, so whatever needs a Secret of type %s cannot use it; create it again with that type, or push it on with keyferry.io/replicate-type", sourceType))
	}
	return result, nil
}

// propagated returns the Events by which both sides learn that data has moved.
func propagated(target plan.Subject, inputs []sources.Input) []plan.Event {
	var events []plan.Event
	for _, input := range inputs {
		events = append(events, target.Event(plan.NormalEvent, plan.PropagatedDataFrom, "Filled from %s", input.Source),
			plan.About(input.Object).Event(plan.NormalEvent, plan.PropagatedDataTo, "Filled %s", target.Ref))
	}
	return events
}

func losesType(target *informers.Loaded, sourceType corev1.SecretType) bool {
	return strings.HasPrefix(string(sourceType), "kubernetes.io/") && target.Type == corev1.SecretTypeOpaque && target.Rules.CopyType == ""
}
