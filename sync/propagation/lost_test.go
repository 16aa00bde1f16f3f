package propagation_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keyferry/keyferry/internal/cli/rollback"
	"github.com/keyferry/keyferry/internal/generated"
	"github.com/keyferry/keyferry/internal/sources"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

// These tests are about a source that is gone with its history, so that only its targets have its generated values.

// remove deletes the source, and its history as the garbage collector would.
func remove(h *harness.Harness, source Object) {
	h.Delete(source)
	h.Delete(history)
}

func rollBack(h *harness.Harness, source Object, from string) (printed string, err error) {
	var finder generated.Finder
	h.Prepare = func(w *kfsync.Wiring) { finder = generated.FinderOf(w.Caches) }
	h.Command(func(ctx context.Context, w *kfsync.Wiring) {
		loaded, kept, readErr := sources.ReadHistory(ctx, w.Caches.Objects(), harness.RefOf(source))
		h.Must(readErr)
		Equal(h.T, "whether rollback sees a loss", rollback.HasLost(loaded, kept), true)
		var planned *rollback.Rollback
		if planned, err = rollback.PlanRecovery(ctx, w.Caches.Objects(), finder, loaded, from); err == nil {
			var text strings.Builder
			h.Must(planned.WriteText(&text))
			h.Must(w.Writer("rollback").Update(ctx, loaded, planned.Content))
			printed = text.String()
		}
	})
	return printed, err
}

// forgetOrigins leaves the objects as a release wrote them.
func forgetOrigins(h *harness.Harness, objects ...Object) {
	for _, o := range objects {
		h.Unannotate(o, "state.keyferry.io/generated-in")
	}
}

func TestCopiesAreHeldWhileTheSourceIsMissing(t *testing.T) {
	for _, how := range []string{"seen by the leader", "while no daemon runs", "with a copy that a release wrote"} {
		t.Run(how, func(t *testing.T) {
			runWithCopies(t, func(h *harness.Harness) {
				source := Secret("src/s", nil, generate, "k", to, "team-a", "keyferry.io/deletion-policy", "Delete")
				h.Create(source, Secret("team-b/s", one, to, "team-a").Annotated(to, "nowhere"))
				replica := h.ExpectNew(source.In("team-a"), "k")
				h.Stop()
				if how == "with a copy that a release wrote" {
					forgetOrigins(h, replica)
					replica = h.Get(replica)
				}
				if how != "while no daemon runs" {
					h.Start()
					h.ExpectUnchanged(replica)
				}
				remove(h, source)
				h.Pass(time.Second)
				h.Start()
				t.Log("Nor does a namesake take the copy over.")
				h.Annotate(Named("Secret", "team-b/s"), to, "team-a")
				h.Pass(2 * h.Config.DeletionDelay)
				h.ExpectData(replica, replica.Data)
				h.ExpectWarning(source, "DeletionHeld", "generated in Secret src/s", "keyferry prune secret/s -n src")

				h.Create(source)
				h.ExpectWarning(source, "GeneratedValueLost", ": k; Secret team-a/s may still have it", "keyferry rollback secret/s -n src", generation)
				printed, err := rollBack(h, source, "")
				h.Must(err)
				Contains(t, printed, "taken from Secret team-a/s", "could have chosen")
				h.ExpectData(source, replica.Data)
				Lacks(t, h.Metrics(), "GeneratedValueLost", "DeletionHeld")

				t.Log("With the value back in its source, an unwanted copy goes as any other.")
				h.Delete(Named("Secret", "team-b/s"))
				h.Annotate(source, to, "team-b")
				h.Pass(2 * h.Config.DeletionDelay)
				h.ExpectAbsent(replica)
			})
		})
	}
}

func TestNoValueIsMadeWhileAnyTargetMayHaveTheOldOne(t *testing.T) {
	holder := Named("Secret", "team-a/s")
	source := Secret("src/s", nil, generate, "k", allow, "team-*")
	between, end := Secret("team-b/s", Map{"own": "x"}, from, "src/s", pullKeys, "k=password", allow, "team-a"), holder.Annotated(from, "team-b/s")
	for name, test := range map[string]struct {
		source, returning Object
		others            []Object
		// deleted go with the source, and come back only after it.
		deleted []Object
		// needsMark is for what cannot be seen in the targets that a release wrote.
		needsMark bool
		rollback  string
	}{
		"a pull":                   {source: source, others: []Object{holder.Annotated(from, "src/s", pullKeys, "k=password")}},
		"a template":               {source: source, others: []Object{holder.Annotated(from, "s=src/s", templateKey, "url: x$(s.k)")}, rollback: "only inside what a template"},
		"an invalid list":          {source: source.Annotated(to, "team-a"), returning: source.Annotated(to, "team-.*")},
		"another list":             {source: source.Annotated(to, "team-a"), returning: source.Annotated(to, "team-b"), needsMark: true},
		"no list":                  {source: source.Annotated(to, "team-a"), returning: source, needsMark: true},
		"only its own template":    {source: source.Annotated(to, "team-a", templateKey, "url: x$(self.k)", "keyferry.io/keys", "url"), rollback: "only inside what a template"},
		"a chain":                  {source: source, others: []Object{between, end}},
		"a chain with a lost link": {source: source, others: []Object{between.Annotated(pullKeys, "k"), end}, deleted: []Object{between.Annotated(pullKeys, "k")}, needsMark: true},
	} {
		for _, isMarked := range []bool{true, test.needsMark} {
			t.Run(fmt.Sprint(name, ", marked: ", isMarked), func(t *testing.T) {
				runWithCopies(t, func(h *harness.Harness) {
					h.Create(append(test.others, test.source)...)
					value := h.ExpectNew(source, "k").Data["k"]
					h.Stop()
					if !isMarked {
						forgetOrigins(h, append(test.others, holder)...)
					}
					held := h.Get(holder)
					Contains(t, fmt.Sprint(held.Data), value)
					remove(h, source)
					for _, o := range test.deleted {
						h.Delete(o)
					}
					if test.returning.Name == "" {
						test.returning = test.source
					}
					h.Create(test.returning)
					h.Start()
					h.Create(test.deleted...)
					h.Pass(2 * h.Config.DeletionDelay)
					h.Start()
					h.ExpectWarning(source, "GeneratedValueLost")
					h.ExpectUnchanged(held)

					_, err := rollBack(h, source, "")
					if test.rollback == "" {
						h.Must(err)
						h.ExpectData(source, Map{"k": value})
						return
					}
					Contains(t, fmt.Sprint(err), test.rollback, holder.String())
					h.Annotate(source, generation, "2")
					h.ExpectNew(held, "url")
				})
			})
		}
	}
}

func TestSourceThatComesBackWithoutTheAnnotationTakesNoValueAway(t *testing.T) {
	runWithCopies(t, func(h *harness.Harness) {
		plain := Secret("src/s", Map{"user": "app"}, to, "team-a", allow, "team-b")
		pulling := Secret("team-b/t", nil, from, "src/s")
		h.Create(plain.Annotated(generate, "k"), pulling)
		replica, pulled := h.ExpectNew(plain.In("team-a"), "k"), h.Get(pulling)
		remove(h, plain)
		h.Create(plain)
		h.ExpectWarning(plain, "GeneratedValueLost", "team-a/s", "would lose k")
		h.ExpectWarning(pulling, "GeneratedValueLost", "would lose k")
		h.ExpectUnchanged(replica)
		h.ExpectUnchanged(pulled)

		t.Log("A value of the owner's is what they ask for.")
		given := Map{"user": "app", "k": "given"}
		h.SetData(plain, given)
		h.ExpectData(replica, given)
		h.ExpectData(pulling, given)
	})
}

func TestRollbackTrustsNoSingleTargetAgainstAnother(t *testing.T) {
	runWithCopies(t, func(h *harness.Harness) {
		source := Secret("src/s", nil, generate, "k", to, "team-*")
		h.Create(source)
		first := h.ExpectNew(source, "k")
		remove(h, source)
		h.SetData(source.In("team-a"), Map{"k": "chosen"})
		h.Create(source)
		_, err := rollBack(h, source, "")
		Contains(t, fmt.Sprint(err), "Secret team-a/s and Secret team-b/s have different values", "--from")
		_, err = rollBack(h, source, "team-b/s")
		h.Must(err)
		h.ExpectData(source.In("team-a"), first.Data)
	})
}

func TestHistoryOfAnEarlierSecretCountsOnlyIfSomeoneKeptIt(t *testing.T) {
	run(t, func(h *harness.Harness) {
		source := Secret("src/s", nil, generate, "k", templateKey, "old: $(previous.k)")
		h.Create(source)
		first := h.ExpectNew(source, "k")
		h.Delete(source)
		h.Create(source)
		second := h.ExpectNew(first, "k")
		Equal(t, "the previous value", second.Data["old"], second.Data["k"])

		t.Log("kubectl delete --cascade=orphan keeps it.")
		h.Delete(source)
		h.Edit(history, func(o *Object) { o.OwnerReferences = nil })
		h.Create(source)
		h.ExpectWarning(source, "GeneratedValueLost", history.String())
		_, err := rollBack(h, source, "")
		h.Must(err)
		h.ExpectData(source, second.Data)

		t.Log("A Secret that is restored beside its history keeps its previous value.")
		h.Annotate(source, generation, "2")
		backup := h.ExpectNew(second, "k")
		h.Delete(source)
		backup.UID, backup.ResourceVersion = "", ""
		h.Create(backup)
		h.Pass(time.Minute)
		h.ExpectData(source, backup.Data)
	})
}

func TestForgedOriginShowsNothingOfAnotherNamespace(t *testing.T) {
	runWithCopies(t, func(h *harness.Harness) {
		h.Create(Secret("src/exists", nil, generate, "k"))
		var forged []Object
		for _, name := range []string{"exists", "absent"} {
			forged = append(forged, Secret("team-a/"+name, one,
				"state.keyferry.io/source", "src/"+name, "state.keyferry.io/place", "team-a/"+name, "state.keyferry.io/generated-in", "src/"+name+"/guess"))
		}
		h.Pass(time.Second)
		h.Create(forged...)
		h.Pass(2 * h.Config.DeletionDelay)
		for _, o := range forged {
			h.ExpectData(o, one)
			Equal(t, "Events", h.Events(o), nil)
		}
	})
}
