package propagation_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/plan"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

const (
	generate   = "keyferry.io/generate"
	generation = "keyferry.io/generation"
)

func TestKindsOfGeneratedValues(t *testing.T) {
	runWithCopies(t, func(h *harness.Harness) {
		h.Requests()
		target := Secret("src/s", Map{"given": "mine", "empty": ""}, generate, "given, empty,\r\n short = AlNum : 8, hex=hex:1024, base64=base64:10, id=UUID", to, "team-a",
			templateKey, "both: $(self.given)$(self.short)")
		h.Create(target)
		data := h.ExpectNew(target.In("team-a"), "id").Data
		for key, pattern := range (Map{
			"given": "mine", "empty": "[A-Za-z0-9]{32}", "short": "[A-Za-z0-9]{8}", "hex": "([0-9a-f]{512})+", "base64": "[A-Za-z0-9+/]{14}==",
			"id": "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}", "both": "mine" + data["short"],
		}) {
			Equal(t, "whether the form is right of "+key, regexp.MustCompile("^"+pattern+"$").MatchString(data[key]), true)
		}
		Equal(t, "length", len(data["hex"]), 2048)
		Lacks(t, fmt.Sprint(data), "AAAAAAAA", "00000000")
		Lacks(t, fmt.Sprint(h.Log(), h.AllEvents(), h.Get(target).Annotations), data["empty"], data["id"])
		h.ExpectRequests("create secrets team-a/s", "event", "update secrets src/s")

		t.Log("No other edit makes a new one.")
		h.Annotate(target, generate, "empty=hex:8")
		h.Start()
		h.Unannotate(target, generate)
		h.ExpectData(target, data)
	})
}

func TestPreviewDrawsAndWritesNothing(t *testing.T) {
	run(t, func(h *harness.Harness) {
		h.Stop()
		target := Secret("src/s", nil, generate, "k")
		h.Create(target)
		h.Command(func(ctx context.Context, w *kfsync.Wiring) {
			var planned []string
			h.Must(status.PlanAll(ctx, w.Functions, func(_ plan.QueueKey, p plan.Plan) {
				for _, step := range p.Steps {
					planned = append(planned, step.Content.Data["k"].Reveal())
				}
			}))
			Equal(t, "values in the plans", planned, []string{strings.Repeat("A", 32)})
		})
		h.ExpectData(target, nil)
	})
}

func TestEachChangeOfGenerationMakesNewValuesOnce(t *testing.T) {
	runWithCopies(t, func(h *harness.Harness) {
		target := Secret("src/s", Map{"k": "given", "own": "mine"}, generate, "k", generation, "1")
		h.Create(target)
		last := h.ExpectData(target, target.Data)
		for _, step := range []struct {
			text  string
			isNew bool
		}{{" 1\n", false}, {"2", true}, {"", false}, {"2", false}, {"1", true}} {
			h.Stop()
			h.Annotate(target, generation, step.text)
			h.Start()
			found := h.Get(target)
			Equal(t, "whether there is a new value after "+step.text, found.Data["k"] != last.Data["k"], step.isNew)
			h.Start()
			last = h.ExpectData(target, Map{"k": found.Data["k"], "own": "mine"})
		}
	})
}

func TestLostValueIsNotReplacedInSilence(t *testing.T) {
	dependents := map[string][]Object{
		"a copy":     nil,
		"a pull":     {Secret("team-a/s", nil, from, "src/s", pullKeys, "k=password")},
		"a template": {Secret("team-a/s", nil, from, "s=src/s", templateKey, "password: x$(s.k)")},
	}
	losses := map[string]func(*harness.Harness, Object){
		"emptied":  func(h *harness.Harness, o Object) { h.SetData(o, Map{"k": ""}) },
		"replaced": func(h *harness.Harness, o Object) { h.Must(o.Put(h.T.Context(), h.Client)) },
		"created again": func(h *harness.Harness, o Object) {
			h.Delete(o)
			h.Create(o)
		},
	}
	for kind, targets := range dependents {
		for name, lose := range losses {
			t.Run(name+" beside "+kind, func(t *testing.T) {
				runWithCopies(t, func(h *harness.Harness) {
					source, key := Secret("src/s", nil, generate, "k", allow, "team-a"), "password"
					if targets == nil {
						source, key = source.Annotated(to, "team-a"), "k"
					}
					h.Create(append(targets, source)...)
					dependent, value := h.ExpectNew(source.In("team-a"), key), h.Get(source).Data
					h.Stop()
					lose(h, source)
					h.Start()
					h.ExpectWarning(source, "GeneratedValueLost", ": k; restore", generation)
					h.ExpectUnchanged(dependent)

					h.SetData(source, value)
					h.ExpectUnchanged(dependent)
					Lacks(t, h.Metrics(), "GeneratedValueLost")
					lose(h, source)
					h.ExpectWarning(source, "GeneratedValueLost")
					h.Annotate(source, generation, "2")
					h.ExpectNew(dependent, key)
				})
			})
		}
	}
}

func TestLeaderNoticesAReplacementWithoutAnyCopy(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", nil, generate, "k")
		h.Create(source)
		first := h.ExpectNew(source, "k")
		h.Edit(source, func(o *Object) { o.Data, o.Annotations = nil, source.Annotations })
		h.ExpectWarning(source, "GeneratedValueLost")
		h.Start()
		h.ExpectData(source, nil)

		t.Log("A Secret that is created again, and that nothing was filled from, is a new one.")
		h.Delete(source)
		h.Create(source)
		h.ExpectNew(first, "k")
	})
}

func TestOnlyWhatTheSourceServesCountsAsALoss(t *testing.T) {
	runWithCopies(t, func(h *harness.Harness) {
		source := Secret("src/s", nil, generate, "k", to, "team-a", allow, "team-b/waiting")
		forged := Secret("team-b/s", one, "state.keyferry.io/source", source.Path(), "state.keyferry.io/place", "team-b/s", "state.keyferry.io/deletion-policy", "Keep")
		h.Create(forged, Secret("team-b/waiting", Map{"k": "placeholder"}, from, source.Path()), source)
		h.ExpectNew(source, "k")
	})
}

func TestNoValueIsMadeWhileACopyCannotBeRead(t *testing.T) {
	runWithCopies(t, func(h *harness.Harness) {
		h.Stop()
		h.Config.Namespaces = []string{"src", "team-a"}
		refusing := RefuseIn(&h.Fake.Fake)
		refusing.Set("team-a")
		source := Secret("src/s", nil, generate, "k", to, "team-*")
		h.Create(source)
		h.Start()
		h.ExpectWarning(source, "GeneratedValueLost", "cannot read namespace team-a")
		refusing.Set()
		h.Pass(2 * time.Minute)
		h.ExpectNew(source.In("team-a"), "k")
	})
}
