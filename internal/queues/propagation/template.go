package propagation

import (
	"errors"

	"github.com/keyferry/keyferry/internal/data/fill"
	"github.com/keyferry/keyferry/internal/data/source"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/model/template"
	"github.com/keyferry/keyferry/internal/watch/loaded"
)

// templated makes keys from text, the named sources and the target's other keys.
var templated = fill.Producer{
	Writer: dialect.TemplateWriter, Check: checkExport, Produce: produceTemplate,
	Drops: func(target *loaded.Object) []string { return target.Rules.KeysLeftByTemplate(target.Content()) },
}

func produceTemplate(r fill.Request) (fill.Result, error) {
	target, t := plan.About(r.Target), r.Target.Rules.Parts().Template
	sources := map[string]object.Data{template.Self: r.Data}
	for _, input := range r.Inputs {
		sources[input.Name], _ = source.Export(input.Object)
	}
	data, failure := t.Render(sources)
	if failure != nil {
		reason := plan.TemplateFailed
		if errors.Is(failure, template.ErrPastLimit) {
			reason = plan.LimitExceeded
		}
		return fill.Result{Refusal: new(target.Warning(reason, "the data stays as it is, since %v", failure))}, nil
	}
	return fill.Result{
		Data: data, Mark: r.Target.Rules.MarkTemplate, PairFrom: r.Target,
		Name: "the template's result", Why: "the target's data differs from its template's result",
		Events: propagated(target, r.Inputs), Findings: target.Unescaped(t),
	}, nil
}
