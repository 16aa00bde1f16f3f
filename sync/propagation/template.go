package propagation

import (
	"errors"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/template"
)

// templated makes keys from text, the named sources and the target's other keys.
var templated = fill.Producer{
	Method: annotations.ByTemplate, Check: checkExport, Produce: produceTemplate,
	Drops: func(target *informers.Loaded) []string { return target.Rules.KeysLeftByTemplate(target.Content()) },
}

func produceTemplate(r fill.Request) (fill.Result, error) {
	target, t := plan.About(r.Target), r.Target.Rules.Parts().Template
	bySourceName := map[string]object.Data{template.Self: r.Data}
	if state := r.Recalled.Generated; state != nil {
		_, bySourceName[template.Previous] = state.Values()
	}
	for _, input := range r.Inputs {
		bySourceName[input.Name], _ = sources.Export(input.Object, input.KeysRead()...)
	}
	data, unindented, failure := t.Render(bySourceName)
	if failure != nil {
		reason := plan.TemplateFailed
		if errors.Is(failure, template.ErrPastLimit) {
			reason = plan.LimitExceeded
		}
		return fill.Result{Refusal: new(target.Warning(reason, "the data stays as it is, since %v", failure).At(annotations.TemplateAnnotation))}, nil
	}
	var hollow []string
	for _, reference := range t.References() {
		if reference.Name != template.Self && bySourceName[reference.Name][reference.Key].Empty() {
			hollow = append(hollow, reference.Into)
		}
	}
	notes := target.Unescaped(t)
	for _, reference := range unindented {
		notes = append(notes, target.Note(plan.UnescapedValue,
			"%s has several lines, and only the first is indented, which breaks a YAML file; add the filter |indent:N, or |json", reference).At(annotations.TemplateAnnotation))
	}
	return fill.Result{
		Data: data, Hollow: hollow, Mark: r.Target.Rules.ErasePullMark, PairFrom: r.Target,
		Name: "the template's result", Why: "the target's data differs from its template's result",
		Events: propagated(target, r.Inputs), Findings: notes,
		Remedy: "correct the template, and in JSON write each value with the filter json, which adds its quotes, as in $(self.password|json)",
	}, nil
}
