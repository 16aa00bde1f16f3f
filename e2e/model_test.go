//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// This file has the steps of the model test. model_check_test.go says what must hold after them.

var (
	modelSeed   = flag.Uint64("model.seed", 1, "seed of the model test's first run")
	modelRuns   = flag.Int("model.runs", 2, "number of runs, each with the next seed and a cluster of its own")
	modelRounds = flag.Int("model.rounds", 12, "number of rounds in a run; each is a single step and a burst of steps, and both are checked")
)

const modelMaxDeletes = 2

var modelArg = fmt.Sprint("--max-deletes=", modelMaxDeletes)

func TestModel(t *testing.T) {
	t.Parallel()
	for run := range uint64(*modelRuns) {
		seed := *modelSeed + run
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{
				env: newEnv(t, cluster.Options{NoStreaming: seed%2 == 0}), random: rand.New(rand.NewPCG(seed, 0)),
				spaces: map[string]space{}, owned: map[place]thing{}, allowed: map[sighting]bool{}, tampered: map[place]bool{}, seen: map[string]int{},
				deletedWithBadDelay: map[place]bool{},
			}
			sightings := m.watchValues()
			m.start(modelArg)
			for range 6 {
				m.addNamespace()
			}
			for range *modelRounds {
				for range 12 {
					m.step()
				}
				m.check(nil)
				m.check(m.singleStep())
			}
			seen := sightings()
			for _, s := range seen {
				Equal(t, fmt.Sprint("whether this was allowed: ", s), m.allowed[s], true)
			}
			Equal(t, "whether anything was copied", len(m.writes()) > 0 && len(seen) > 0, true)
			t.Log("Checked:", m.seen)
		})
	}
}

type model struct {
	*env
	random *rand.Rand
	spaces map[string]space
	owned  map[place]thing
	values int

	// copies is what the last check found.
	copies map[place]Object
	// Every version since the last check. Two watches are not ordered against each
	// other, so the daemon may rightly combine any object's with any namespace's.
	recentThings []thing
	recentSpaces []space
	tampered     map[place]bool
	allowed      map[sighting]bool
	// deletedWithBadDelay has the sources whose copies may be marked Keep.
	deletedWithBadDelay map[place]bool
	// seen counts the cases that the run has reached.
	seen map[string]int
}

func pick[T any](m *model, from ...T) T {
	return from[m.random.IntN(len(from))]
}

func (m *model) anyNamespace() string {
	return pick(m, slices.Sorted(maps.Keys(m.spaces))...)
}

// step is one of a burst, which the daemon may see in any state.
func (m *model) step() {
	at := place{pick(m, "Secret", "Secret", "ConfigMap"), m.anyNamespace(), pick(m, "a", "b")}
	_, isUsers := m.owned[at]
	switch roll := m.random.IntN(100); {
	case roll < 3:
		m.daemon.Kill()
		m.step()
		m.start(modelArg)
	case roll < 6 && len(m.spaces) < 9:
		m.addNamespace()
	case m.spaces[at.namespace].terminating:
	case roll < 7 && at.namespace > "n5":
		m.Delete(Named("Namespace", at.namespace))
		s := m.spaces[at.namespace]
		s.terminating = true
		m.noteSpace(s)
	case roll < 20:
		m.editNamespace(at.namespace)
	case roll < 55 && isUsers:
		m.remove(at)
	case roll < 65 && !isUsers:
		m.tamper(at)
	default:
		m.write(m.anyThing(at))
	}
}

// singleStep makes one change to a source while the daemon is at rest, so that the result is certain.
// It returns which copies must be left exactly as they are, and which must be taken over in place.
func (m *model) singleStep() map[place]expectation {
	var sources []thing
	for _, at := range m.places() {
		if t := m.owned[at]; t.list != nil && !m.spaces[at.namespace].terminating && len(m.copiesOf(at)) > 0 {
			sources = append(sources, t)
		}
	}
	if len(sources) == 0 {
		return nil
	}
	t := pick(m, sources...)
	t.value = m.nextValue()
	switch change := pick(m, "slip", "empty list", "narrow", "delete", "state Delete", "correct", "move", "prune"); change {
	case "slip":
		t.slip = pick(m, slips...)
	case "empty list":
		t.list, t.byLabel = []string{"nowhere"}, false
	case "narrow":
		t.list, t.byLabel = []string{m.anyNamespace()}, false
	case "state Delete":
		t.statesDelete = true
	case "correct":
		t.list, t.slip = []string{"n*"}, slip{}
	case "delete":
		m.remove(t.place)
		if t.slip == badDelay {
			return m.expectKept(t.place)
		}
		if t.statesDelete {
			return nil
		}
		return m.expectHeldAndFrozen(t.place)
	case "move":
		return m.move(m.owned[t.place])
	case "prune":
		m.prune()
		return m.expectPruned()
	}
	m.write(t)
	return m.expectHeldAndFrozen(t.place)
}

// move gives one of the source's copies the source's rules, and deletes the source.
func (m *model) move(from thing) map[place]expectation {
	wanted := slices.DeleteFunc(m.copiesOf(from.place), func(at place) bool { return !from.pushesTo(m.spaces[at.namespace]) })
	if len(wanted) == 0 {
		return nil
	}
	moved := from
	moved.place = pick(m, wanted...)
	m.Edit(moved.object(), func(o *Object) { maps.Copy(o.Annotations, moved.asObject().Annotations) })
	m.remove(from.place)
	if m.countLeaving(m.copies, from.place) > modelMaxDeletes && !from.statesDelete {
		m.ExpectWarning(from.object(), "DeletionHeld")
		m.prune(strings.ToLower(from.kind)+"/"+from.name, "-n", from.namespace)
	}
	m.Expect(func() error { return Differ("source of the moved source", sourceOf(m.Get(moved.object())), "") })
	m.noteThing(moved)

	expected := map[place]expectation{}
	for _, at := range m.withoutKept(m.copiesOf(from.place), m.copies, from.place) {
		if moved.pushesTo(m.spaces[at.namespace]) {
			expected[at] = takenOver
		}
	}
	return expected
}

// prune may leave a copy that the daemon has got to first, once the hold has ended.
func (m *model) prune(args ...string) {
	result, err := m.Admin.Run(m.T.Context(), "prune", append(args, "--yes", modelArg)...)
	m.Must(err)
	expectNoRace(m.T, result.Stderr)
	for line := range strings.Lines(result.Stderr) {
		if !strings.HasPrefix(line, "Other sources") && !strings.HasPrefix(line, "Using the flags") {
			Contains(m.T, line, "changed after it was listed")
		}
	}
}

func (m *model) noteSpace(s space) {
	m.spaces[s.name], m.recentSpaces = s, append(m.recentSpaces, s)
}

func (m *model) noteThing(t thing) {
	t.version = m.Get(t.object()).ResourceVersion
	m.owned[t.place], m.recentThings = t, append(m.recentThings, t)
}

func (m *model) addNamespace() {
	name := fmt.Sprint("n", len(m.spaces))
	m.Namespaces(name)
	m.noteSpace(space{name: name})
}

func (m *model) anySpace(name string) space {
	return space{name: name, labelled: pick(m, true, false), acceptFrom: pick(m, "", "", "", m.anyNamespace()), grantsTo: pick(m, "", "*", m.anyNamespace())}
}

func (m *model) editNamespace(name string) {
	s := m.anySpace(name)
	m.EditNamespace(name, func(n *corev1.Namespace) { n.Labels, n.Annotations = s.asObject().Labels, s.asObject().Annotations })
	m.noteSpace(s)
}

func (m *model) nextValue() string {
	m.values++
	return fmt.Sprint(canary, m.values)
}

// anyThing returns a source, a stranger or a pull target. All have one of two names, so that sources are often rivals.
func (m *model) anyThing(at place) thing {
	t := thing{place: at, value: m.nextValue()}
	switch pick(m, "source", "source", "source", "stranger", "target", "target") {
	case "source":
		t.list = pick(m, []string{"n*"}, []string{"n*", "!" + m.anyNamespace()}, []string{m.anyNamespace(), m.anyNamespace()}, []string{"nowhere"})
		t.byLabel, t.statesDelete, t.consent = pick(m, true, false), m.random.IntN(4) == 0, pick(m, m.anyNamespace(), "*", "nobody")
		if m.random.IntN(8) == 0 {
			t.slip = pick(m, slips...)
		}
	case "target":
		t.pullsFrom = m.anyNamespace()
	}
	return t
}

// write creates or edits a user's object, unless a copy has the place.
func (m *model) write(t thing) {
	if _, isUsers := m.owned[t.place]; isUsers {
		m.expectUntouched(t.place)
		m.Must(t.asObject().Put(m.T.Context(), m.Client))
		m.noteThing(t)
		return
	}
	err := t.asObject().Create(m.T.Context(), m.Client)
	if !apierrors.IsAlreadyExists(err) {
		m.Must(err)
		m.noteThing(t)
	}
}

func (m *model) remove(at place) {
	m.expectUntouched(at)
	m.Delete(at.object())
	if m.owned[at].slip == badDelay {
		m.deletedWithBadDelay[at] = true
	}
	delete(m.owned, at)
	m.recentThings = append(m.recentThings, thing{place: at})
}

// tamper edits or deletes a copy, or forges one.
func (m *model) tamper(at place) {
	m.tampered[at] = true
	forged := at.object().Annotated("state.keyferry.io/source", m.anyNamespace()+"/"+at.name, "state.keyferry.io/place", at.object().Path())
	if current, exists := m.Find(forged); exists {
		forged = current
	} else if sourceOf(forged) == at.namespace {
		return
	}
	forged.Data, forged.ResourceVersion, forged.UID = Map{"k": "junk"}, "", ""
	if err := forged.Put(m.T.Context(), m.Client); !apierrors.IsAlreadyExists(err) {
		m.Must(err)
	}
	if pick(m, true, false) {
		m.kubectl("delete", at.kind, at.name, "--namespace="+at.namespace, "--ignore-not-found", "--wait=false")
	}
}
