package propagation_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/plan"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
)

const (
	generate    = "keyferry.io/generate"
	generation  = "keyferry.io/generation"
	rotateEvery = "keyferry.io/rotate-every"
)

var history = Named("Secret", "src/keyferry-history.secret.s")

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
		h.ExpectRequests("create secrets "+history.Path(), "create secrets team-a/s", "event", "update secrets "+history.Path(), "update secrets src/s")

		t.Log("No other edit makes a new one.")
		h.Annotate(target, generate, "empty=hex:8")
		h.Start()
		h.Unannotate(target, generate)
		h.ExpectData(target, data)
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

// Of 8 random letters and digits, a quarter would lack a class.
func TestShortPasswordsHaveEveryClass(t *testing.T) {
	run(t, func(h *harness.Harness) {
		var keys []string
		for i := range 100 {
			keys = append(keys, fmt.Sprintf("k%d=alnum:8", i))
		}
		source := Secret("src/s", nil, generate, strings.Join(keys, ","))
		h.Create(source)
		for _, password := range h.ExpectNew(source, "k99").Data {
			for _, class := range []string{"[A-Z]", "[a-z]", "[0-9]"} {
				Equal(t, "whether a password has "+class, regexp.MustCompile(class).MatchString(password), true)
			}
		}
	})
}

func TestValueIsPutBackFromTheHistory(t *testing.T) {
	for name, lose := range map[string]func(*harness.Harness, Object){
		"emptied":  func(h *harness.Harness, o Object) { h.SetData(o, Map{"k": ""}) },
		"replaced": replace,
		"replaced with a slip, which is corrected later": func(h *harness.Harness, o Object) {
			replace(h, o.Annotated(generate, "k=alnum:1"))
			h.Start()
			h.Pass(48 * time.Hour)
			replace(h, o)
		},
		"replaced without the annotation, for less than a day": func(h *harness.Harness, o Object) {
			replace(h, Secret(o.Path(), nil))
			h.Start()
			h.Pass(23 * time.Hour)
			replace(h, o)
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(h *harness.Harness) {
				source := Secret("src/s", nil, generate, "k", templateKey, "url: x$(self.k)", generation, "1")
				h.Create(source)
				first := h.ExpectNew(source, "k")
				h.Stop()
				lose(h, source)
				h.Start()
				h.ExpectData(source, first.Data)
				h.ExpectEvent(source, "Normal GeneratedValueRestored", "value of k")

				t.Log("A replace that changes the generation still asks for a new one.")
				replace(h, source.Annotated(generation, "2"))
				h.ExpectNew(first, "k")
			})
		})
	}
}

// replace is kubectl replace, which keeps the UID and nothing else.
func replace(h *harness.Harness, o Object) {
	h.Edit(o, func(present *Object) { present.Data, present.Annotations = o.Data, o.Annotations })
}

func TestHistoryGoesADayAfterTheAnnotation(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", nil, generate, "k")
		h.Create(source)
		first := h.ExpectNew(source, "k")
		h.Unannotate(source, generate)
		h.Pass(24*time.Hour + time.Second)
		h.ExpectAbsent(history)
		Equal(t, "marks", h.ExpectData(source, first.Data).Annotations, nil)
	})
}

func TestNoValueIsUsedBeforeItIsRecorded(t *testing.T) {
	run(t, func(h *harness.Harness) {
		var hasRoom atomic.Bool
		h.Refuse("create", "secrets", func(clienttesting.Action) error {
			if hasRoom.Load() {
				return nil
			}
			return apierrors.NewForbidden(corev1.Resource("secrets"), history.Name, errors.New("exceeded quota"))
		})
		source := Secret("src/s", nil, generate, "k")
		h.Create(source)
		h.Pass(time.Minute)
		h.ExpectWarning(source, "WriteFailed", "no value is generated")
		h.ExpectData(source, nil)

		h.Create(history.Holding(one))
		h.Start()
		h.ExpectWarning(source, "HistoryUnusable", "another Secret has its name")
		h.ExpectData(source, nil)
		hasRoom.Store(true)
		h.Delete(history)
		h.Pass(time.Minute)
		h.ExpectNew(source, "k")
	})
}

func TestLargeSecretStillGetsItsValue(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", Map{"own": strings.Repeat("x", 1<<20-200)}, generate, "k")
		h.Create(source)
		h.ExpectNew(source, "k")
		h.ExpectSilence()
	})
}

func TestValuesRotateOnTimeAcrossRestartsAndKeepThePreviousOne(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", nil, generate, "k", rotateEvery, " 10H\n", templateKey, "old: $(previous.k)")
		h.Create(source)
		last := h.ExpectNew(source, "k")
		Equal(t, "the previous value at first", last.Data["old"], last.Data["k"])
		for range 2 {
			since := time.Now()
			h.Pass(8*time.Hour + 59*time.Minute)
			h.Start()
			h.ExpectUnchanged(last)
			Contains(t, h.Status(), "Schedule: it has had its generated values since", "it gets new values at")
			for h.Get(source).Data["k"] == last.Data["k"] {
				AtMost(t, "seconds between two values", int(time.Since(since).Seconds()), 10*3600)
				h.Pass(10 * time.Second)
			}
			next := h.Get(source)
			Equal(t, "the previous value", next.Data["old"], last.Data["k"])
			last = next
		}
		gauge := regexp.MustCompile(`keyferry_last_rotation_timestamp_seconds\{name="s".*\} (.*)`).FindStringSubmatch(h.Metrics())
		seconds, err := strconv.ParseFloat(gauge[1], 64)
		h.Must(err)
		AtMost(t, "age in the gauge", int(time.Now().Unix()-int64(seconds)), 11)

		t.Log("A value of the owner's is a new one too.")
		h.Edit(source, func(o *Object) { o.Data["k"] = "mine" })
		h.ExpectData(source, Map{"k": "mine", "old": last.Data["k"]})

		t.Log("A source with the name previous wins.")
		h.Create(Secret("src/other", one, allow, "src"))
		h.Annotate(source, from, "previous=other")
		h.ExpectData(source, Map{"k": "mine", "old": "one"})
	})
}

func TestSecretsWithOneScheduleSpreadOut(t *testing.T) {
	const count = 1000
	run(t, func(h *harness.Harness) {
		h.Stop()
		for i := range count {
			h.Create(Secret(fmt.Sprint("src/s", i), one, generate, "k", rotateEvery, "10h"))
		}
		inMinute, created := map[time.Time]int{}, time.Now().Truncate(time.Second)
		h.Command(func(ctx context.Context, w *kfsync.Wiring) {
			h.Must(status.PlanAll(ctx, w.Functions, func(_ plan.QueueKey, p plan.Plan) {
				for _, due := range p.Gauges.Times(metrics.NextRotation) {
					inMinute[due.Truncate(time.Minute)]++
				}
			}))
		})
		minutes := slices.SortedFunc(maps.Keys(inMinute), time.Time.Compare)
		Equal(t, "first and last minute", []time.Duration{minutes[0].Sub(created), minutes[len(minutes)-1].Sub(created)}, []time.Duration{9 * time.Hour, 10*time.Hour - time.Minute})
		AtMost(t, "Secrets in one minute", slices.Max(slices.Collect(maps.Values(inMinute))), count/20)
	})
}
