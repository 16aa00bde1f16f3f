package fill_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

// greeting stands in for a Producer that knows nothing of consent, marks or writes.
func greeting(writer annotations.Method, key string) fill.Producer {
	return fill.Producer{
		Method: writer,
		Check:  func(plan.Subject, sources.Input) *plan.Finding { return nil },
		Produce: func(r fill.Request) (fill.Result, error) {
			text := "hello " + r.Inputs[0].Object.Data["name"].Reveal()
			return fill.Result{Data: object.Data{key: object.NewValue(text)}, Name: "the greeting", Why: "the greeting differs"}, nil
		},
	}
}

func TestProducersOfOneQueueWriteATargetWholeOrNotAtAll(t *testing.T) {
	harness.Run(t, "", func(h *harness.Harness) {
		h.Prepare = func(w *kfsync.Wiring) {
			producers := []fill.Producer{greeting(annotations.ByPull, "first"), greeting(annotations.ByInjection, "second")}
			filler := fill.New(w.Caches, w.Writer("greetings"), fill.Config{Producers: producers})
			w.Functions = append(w.Functions, plan.Function{Queue: "greetings", NewController: func() plan.Controller { return filler }})
		}
		h.Namespaces("src", "a")
		consenting, refusing := Secret("src/x", Map{"name": "x"}, "keyferry.io/allow-pull", "a"), Secret("src/y", Map{"name": "y"})
		target := Secret("a/t", Map{"own": "mine"}, "keyferry.io/pull-from", "src/x", "keyferry.io/inject-ca-from", "src/y", "keyferry.io/inject-ca-key", "second")
		h.Create(consenting, refusing, target)
		h.Start()
		h.ExpectWarning(target, "SourceUnavailable", "src/y")
		Equal(t, "keys", slices.Collect(maps.Keys(h.Get(target).Data)), []string{"own"})

		h.Requests()
		h.Annotate(refusing, "keyferry.io/allow-inject", "a")
		filled := h.ExpectData(target, Map{"own": "mine", "first": "hello x", "second": "hello y"})
		Equal(t, "mark", filled.Annotations["state.keyferry.io/pulled-keys"], "first")
		h.ExpectRequests("update secrets a/t")
	})
}
