package rotation_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

// The model test keeps its own record of which value each wave has shown to be good, and of what each pod has read.

var (
	modelSeed  = flag.Uint64("model.seed", 1, "seed of the model test's first run")
	modelRuns  = flag.Int("model.runs", 2, "number of runs, each with the next seed")
	modelDecks = flag.Int("model.decks", 1, "how often a run takes each step")
)

const modelSoak = 10 * tick

// modelWaves has the namespaces of each wave. The last of each pulls, and the others get copies.
var modelWaves = [][]string{{"team-a", "team-a2", "pull-a"}, {"team-b", "pull-b"}, {"team-c", "team-c2", "pull-c"}}

type model struct {
	*cluster
	random *rand.Rand
	values int
	// has is the value of each namespace at the last tick.
	has Map
	// goodSince is since when each wave has been well on each value, and passed has the values for which that has lasted a soak.
	goodSince []map[string]time.Time
	passed    []sets.Set[string]
	// wasDown has the apps that were down for their own reasons, when their namespace got its present value or since.
	wasDown sets.Set[*app]
	blocked sync.Map
	// bystander has not opted in to restarts, so only verify tells of its pod.
	bystander *app
	// proofs counts the times that verify has exited with 0.
	proofs int
}

var deck = []string{
	"rotate", "rotate", "rotate", "rotate", "bad value", "late failure", "late failure", "roll back", "roll back", "slip in the list", "slip in the order",
	"kill", "kill", "hand over", "block a copy", "unblock", "delete a copy", "delete a copy", "empty a pull target", "take down", "repair", "repair",
	"evict", "new image", "lose the key", "lose the history", "create again", "finish a rotation", "wait", "wait", "wait",
}

func TestModel(t *testing.T) {
	for seed := *modelSeed; seed < *modelSeed+uint64(*modelRuns); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			run(t, func(c *cluster) {
				m := &model{cluster: c, random: rand.New(rand.NewPCG(seed, 0)), has: Map{}, wasDown: sets.New[*app]()}
				m.setUp()
				for range *modelDecks {
					for _, i := range m.random.Perm(len(deck)) {
						m.step(deck[i])
						m.watch(pick(m, tick, tick, 4*tick, modelSoak, 2*modelSoak))
						m.checkVerify()
					}
				}

				m.step("finish a rotation")
				m.checkVerify()
				m.stopPods(m.bystander, func(*pod) bool { return true })
				m.watch(2 * tick)
				for _, a := range m.apps {
					Equal(t, "pods of "+a.String(), []any{len(a.pods), a.pods[0].value}, []any{1, m.present()})
				}
				m.proofs = 0
				m.checkVerify()
				Equal(t, fmt.Sprint("proofs, with ", m.findings()), m.proofs, 1)
			})
		})
	}
}

func pick[T any](m *model, from ...T) T {
	return from[m.random.IntN(len(from))]
}

func (m *model) setUp() {
	for _, namespaces := range modelWaves {
		m.goodSince, m.passed = append(m.goodSince, map[string]time.Time{}), append(m.passed, sets.New(one["k"]))
		for _, namespace := range namespaces {
			if !slices.Contains(teams, namespace) {
				m.Namespaces(namespace)
			}
		}
		m.Create(Secret(namespaces[len(namespaces)-1]+"/s", nil, pullFrom, m.source.Path()))
	}
	m.refuseWrites(func(path string) bool {
		_, isBlocked := m.blocked.Load(path)
		return isBlocked
	})
	m.start(order, "*-a*; *-b", soak, modelSoak.String(), allowPull, "pull-*")
	for _, namespace := range slices.Concat(modelWaves...) {
		m.deploy(namespace + "/web")
	}
	m.bystander = m.deployUsing("team-c/bystander", "s")
	m.watch(tick)
}

func (m *model) present() string {
	return m.Get(m.source).Data["k"]
}

func (m *model) nextValue(ending string) Map {
	m.values++
	return value(fmt.Sprint(m.values, ending))
}

func (m *model) step(step string) {
	a, team := pick(m, m.apps...), pick(m, "team-a", "team-a2", "team-b", "team-c", "team-c2")
	m.T.Log(time.Now().Format(time.TimeOnly), "step:", step, a.Namespace, team)
	slip := func(key, text string) {
		m.Annotate(m.source, key, text)
		m.watch(pick(m, tick, 2*modelSoak))
		m.Annotate(m.source, key, m.source.Annotations[key])
	}
	switch step {
	case "rotate":
		m.SetData(m.source, m.nextValue("-good"))
	case "bad value":
		m.SetData(m.source, m.nextValue("-bad"))
	case "late failure":
		m.SetData(m.source, m.nextValue("-late"))
	case "roll back":
		if _, err := m.rollBack(); err != nil {
			m.T.Log(err)
		}
	case "slip in the list":
		slip(to, pick(m, "nobody", "team-.*"))
	case "slip in the order":
		slip(order, pick(m, "nobody; *-b", "team-a, env=staging", ";"))
	case "kill":
		m.Stop()
		m.watch(pick(m, tick, 2*modelSoak))
		m.Start()
	case "hand over":
		m.StandBy()
		m.Lead()
	case "block a copy":
		m.blocked.Store(team+"/s", true)
	case "unblock":
		m.blocked.Clear()
	case "delete a copy":
		m.deleteIfThere(m.source.In(team))
	case "empty a pull target":
		m.SetData(m.source.In(pick(m, "pull-a", "pull-b", "pull-c")), nil)
		// No pod is to start on the empty Secret, which would be the test's own fault.
		m.Pass(tick)
	case "take down":
		a.isDown = true
		m.wasDown.Insert(a)
	case "repair":
		for _, a := range m.apps {
			a.isDown = false
		}
	case "evict":
		m.stopPods(a, func(*pod) bool { return true })
	case "new image":
		m.edit(a, func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].Image = fmt.Sprint("app-", time.Now().Unix())
		})
	case "lose the key":
		m.deleteIfThere(Named("Secret", "system/keyferry-restart-key"))
	case "lose the history":
		m.deleteIfThere(historyOfSource)
	case "create again":
		m.Delete(m.source)
		m.Create(m.source.Holding(m.nextValue(pick(m, "-good", "-bad"))))
	case "finish a rotation":
		// The operator repairs everything, and a good value must then arrive. A refused write is tried again only after its back-off.
		m.step("unblock")
		m.step("repair")
		m.step("rotate")
		m.watch(6*time.Minute + 6*modelSoak)
		for namespace, got := range m.has {
			Equal(m.T, "value in "+namespace, got, m.present())
		}
	case "wait":
		m.watch(4 * modelSoak)
	default:
		m.T.Fatalf("the deck has the unknown step %q", step)
	}
}

func (m *model) deleteIfThere(o Object) {
	if _, exists := m.Find(o); exists {
		m.Delete(o)
	}
}

// watch lets time pass. At each tick it notes which waves are well, and expects that no target has got a value before its turn.
func (m *model) watch(d time.Duration) {
	m.T.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		m.pass(tick)
		for i, namespaces := range modelWaves {
			for _, namespace := range namespaces {
				found, _ := m.Find(m.source.In(namespace))
				got := found.Data["k"]
				isEarly := slices.ContainsFunc(m.passed[:i], func(passed sets.Set[string]) bool { return !passed.Has(got) })
				if got != "" && got != m.has[namespace] && isEarly {
					m.T.Fatalf("%s: %s has got %s before its turn", time.Now().Format(time.TimeOnly), namespace, got)
				}
				m.has[namespace] = got
			}
			m.noteHealth(i)
		}
	}
}

func (m *model) noteHealth(wave int) {
	present, vouchers, isWell := m.present(), 0, true
	for _, a := range m.apps {
		_, isBlocked := m.blocked.Load(a.Namespace + "/s")
		switch {
		case a == m.bystander, !slices.Contains(modelWaves[wave], a.Namespace), m.has[a.Namespace] != present && isBlocked:
		case m.has[a.Namespace] == present && len(a.pods) == 1 && a.pods[0].value == present && a.isReady(a.pods[0]):
			vouchers++
		case m.has[a.Namespace] == present && m.wasDown.Has(a):
		default:
			// keyferry learns only at its next try that a refused copy can be written again.
			isWell = isWell && m.has[a.Namespace] != present && m.wasRefused(a.Namespace)
		}
	}
	if !isWell || vouchers == 0 {
		clear(m.goodSince[wave])
		return
	}
	since := cmp.Or(m.goodSince[wave][present], time.Now())
	m.goodSince[wave] = map[string]time.Time{present: since}
	// The model looks once in a tick, and so can be late by that at either end.
	if time.Since(since) >= modelSoak-2*tick {
		m.passed[wave].Insert(present)
	}
}

func (m *model) wasRefused(namespace string) bool {
	return slices.ContainsFunc(m.Logged("Warning"), func(line harness.Line) bool {
		return line["reason"] == "WriteFailed" && strings.Contains(line["message"], namespace+"/s")
	})
}

// checkVerify expects that verify exits with 0 only if no pod has an old value, and that no value shows anywhere.
func (m *model) checkVerify() {
	m.T.Helper()
	report := m.verify()
	Lacks(m.T, fmt.Sprint(report.Items, m.Log(), m.Metrics()), "password-")
	if !report.IsDone() {
		return
	}
	m.proofs++
	for _, a := range m.apps {
		for _, p := range a.pods {
			Equal(m.T, "value of "+p.name+" in "+a.Namespace+", when verify exits with 0", p.value, m.present())
		}
	}
}
