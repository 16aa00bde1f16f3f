package sync_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

// The model test runs every queue through seeded steps. This file has the steps. model_cluster_test.go has
// what they act on, and model_check_test.go says what must hold after each.

var (
	modelSeed  = flag.Uint64("model.seed", 1, "seed of the model test's first run")
	modelRuns  = flag.Int("model.runs", 2, "number of runs, each with the next seed")
	modelDecks = flag.Int("model.decks", 1, "how often a run takes each step")
)

func TestModel(t *testing.T) {
	for run := range uint64(*modelRuns) {
		seed := *modelSeed + run
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			// Roles can be lost only with --namespaces, and cabundle runs only without.
			m := &model{random: rand.New(rand.NewPCG(seed, 0)), hasRoles: seed%2 == 1}
			harness.Run(t, "", func(h *harness.Harness) {
				m.setUp(h)
				for _, step := range m.deal(*modelDecks) {
					m.step(step)
					m.pass(pick(m, tick, tick, 3*tick, restartDelay+tick, restartDelay+tick, 8*restartDelay))
					m.checkStatus()
				}
				m.repair()
				m.checkConvergence()
			})
		})
	}
}

func pick[T any](m *model, from ...T) T {
	return from[m.random.IntN(len(from))]
}

func (m *model) someOf(from []string) sets.Set[string] {
	some := sets.New[string]()
	for range m.random.IntN(2 * len(from)) {
		some.Insert(pick(m, from...))
	}
	return some
}

// deck has every step, and the common ones several times.
var deck = []string{
	"rotate", "rotate", "split", "rotate both", "poison", "select", "select all", "mistype", "delete",
	"finish", "finish all", "finish all", "finish all", "tenant", "flap", "new image", "undo", "replace", "leader", "lose Roles", "regain Roles",
	"order", "poison the canary", "mismatch", "rotate the CA", "lose the certificate", "new generation", "lose the password",
	"tenants push", "tenants push", "tenants invite", "tenants invite", "tenants steal",
}

// deal returns that many shuffled decks, so that every run takes every step.
func (m *model) deal(decks int) []string {
	var steps []string
	for range decks {
		for _, i := range m.random.Perm(len(deck)) {
			steps = append(steps, deck[i])
		}
	}
	return steps
}

func (m *model) step(step string) {
	s, w := pick(m, m.sources...), pick(m, m.workloads...)
	m.T.Log(time.Now().Format(time.TimeOnly), "step:", step, s.Name, w.Namespace)
	switch step {
	case "rotate", "poison":
		m.rotate(s, step == "poison")
	case "order":
		s.isOrdered = !s.isOrdered
		m.write(s)
	case "poison the canary":
		m.poisonCanary(s)
	case "mismatch":
		m.sources[0].Data["tls.key"] = certtest.NewCA().KeyPEM
		m.write(m.sources[0])
	case "rotate the CA":
		m.bundles = append(m.bundles[max(0, len(m.bundles)-3):], m.Get(serviceCA).Data["tls.crt"])
		m.rotateCA()
	case "lose the certificate":
		m.deleteIfThere(issued)
	case "new generation":
		m.askForANewValue()
	case "lose the password":
		m.Delete(session)
		m.Create(session.Annotated("keyferry.io/generation", fmt.Sprint(m.generation)))
	case "split":
		for i, s := range m.sources {
			s.serves, s.isMistyped = sets.New(copyTeams[3*i:3*i+3]...).Insert(pullTeams[i]), false
			m.rotate(s, false)
		}
	case "rotate both":
		for _, s := range m.sources {
			s.serves, s.isMistyped = sets.New(teams...), false
			m.rotate(s, false)
		}
	case "select":
		// An empty list is invalid.
		s.serves, s.isMistyped = m.someOf(teams).Insert(pick(m, copyTeams...), pick(m, pullTeams...)), false
		m.T.Log(sets.List(s.serves))
		m.write(s)
	case "select all":
		s.serves, s.isMistyped = sets.New(teams...), false
		m.write(s)
	case "mistype":
		s.isMistyped = true
		m.write(s)
	case "delete":
		if s.exists {
			m.Delete(s.Object)
			s.exists, s.isMistyped, s.mustStop = false, false, false
		}
	case "finish":
		w.mayFinish = true
	case "finish all":
		for _, w := range m.workloads {
			w.mayFinish = !slices.Contains(tenants, w.Namespace)
		}
	case "tenant":
		m.SetData(m.sources[0].In(pick(m, tenants...)), Map{"k": m.nextValue(true)})
	case "tenants push":
		m.tenantPushes()
	case "tenants invite":
		m.tenantInvites()
	case "tenants steal":
		m.tenantSteals()
	case "flap":
		for range 9 * restartDelay / tick {
			m.SetData(settings, Map{"k": m.nextValue(false)})
			m.pass(tick)
		}
	case "new image":
		m.editDeployment(w, func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].Image = fmt.Sprint("app-", time.Now().Unix())
		})
	case "undo":
		m.editDeployment(w, func(d *appsv1.Deployment) { d.Spec.Template = *w.ready.template.DeepCopy() })
	case "replace":
		// Unless a leader sees the marks go, it goes by times, and may restart once more than the model's count of the slots expects.
		if m.isKnown(w.Namespace) {
			m.editDeployment(w, func(d *appsv1.Deployment) { d.Annotations, d.Spec.Template.Annotations = w.Annotations, nil })
		}
	case "leader":
		m.changeLeader(s)
	case "lose Roles":
		if m.hasRoles {
			m.refuse(pick(m, m.someOf(teams).Insert(pick(m, teams...)), m.someOf(copyTeams[:3]).Insert(pick(m, copyTeams[:3]...)), sets.New("src")))
		}
	case "regain Roles":
		m.refuse(nil)
	default:
		m.T.Fatalf("the deck has the unknown step %q", step)
	}
}

func (m *model) rotate(s *source, isPoison bool) {
	s.Data = s.newData()
	s.Data["k"] = m.nextValue(isPoison)
	s.values = append(s.values, s.Data["k"])
	m.write(s)
}

func (m *model) askForANewValue() {
	m.generation++
	m.Annotate(session, "keyferry.io/generation", fmt.Sprint(m.generation))
}

// poisonCanary rotates to a value that must stay in the first wave. The model test of package waves goes further into those.
func (m *model) poisonCanary(s *source) {
	s.serves, s.isMistyped, s.isOrdered = sets.New(teams...), false, true
	m.write(s)
	m.pass(tick)
	_, hasHistory := m.Find(Named("Secret", "src/keyferry-history.secret."+s.Name))
	m.rotate(s, true)
	s.mustStop = hasHistory && m.isKnown("src")
}

func (m *model) nextValue(isPoison bool) string {
	m.values++
	if isPoison {
		return fmt.Sprint(canary, "-", m.values, poison)
	}
	return fmt.Sprint(canary, "-", m.values)
}

func (m *model) write(s *source) {
	list := strings.Join(sets.List(s.serves.Intersection(sets.New(copyTeams...))), ",")
	if s.isMistyped {
		list = "team-.*"
	}
	pulling := strings.Join(sets.List(s.serves.Intersection(sets.New(pullTeams...))), ",")
	annotated := s.Annotated("keyferry.io/replicate-to", list, "keyferry.io/allow-pull", pulling, "keyferry.io/allow-inject", "/"+webhook.Name)
	if s.isOrdered {
		annotated = annotated.Annotated("keyferry.io/rollout-order", canaryTeam+"; team-[12]", "keyferry.io/rollout-soak", (2 * tick).String())
	}
	m.Must(annotated.Put(m.T.Context(), m.Client))
	s.exists, s.mustStop = true, false
	for namespace := range s.serves {
		if s.isServing(namespace) {
			m.allowed.Insert(sighting{s.Data["k"], namespace})
			for _, earlier := range s.values {
				// A namespace that is served during a rollout gets the stable value.
				if s.isOrdered {
					m.allowed.Insert(sighting{earlier, namespace})
				}
			}
		}
	}
}

// changeLeader may rotate the source while nobody leads.
func (m *model) changeLeader(s *source) {
	m.StandBy()
	if pick(m, true, false) {
		m.rotate(s, false)
	}
	m.termBegan = time.Now()
	if pick(m, true, false) {
		m.Lead()
		return
	}
	m.Start()
	m.Probe()
}

func (m *model) refuse(namespaces sets.Set[string]) {
	m.T.Log("refusing:", sets.List(namespaces))
	for namespace := range m.refused.Difference(namespaces) {
		m.knownFrom[namespace] = time.Now().Add(longestBackOff)
	}
	for namespace := range namespaces {
		if m.isKnown(namespace) {
			m.refusedFrom[namespace] = time.Now()
		}
	}
	m.refused = namespaces
	m.refusing.Set(namespaces.UnsortedList()...)
}

// repair takes every mistake back, as an operator would.
func (m *model) repair() {
	m.T.Log("The operator repairs everything.")
	m.refuse(nil)
	m.dismissTenants()
	for _, s := range m.sources {
		s.serves, s.isMistyped = sets.New(teams...), false
		m.rotate(s, false)
	}
	for _, tenant := range tenants {
		m.SetData(m.sources[0].In(tenant), Map{"k": m.nextValue(false)})
	}
	m.SetData(settings, Map{"k": m.nextValue(false)})
	m.pass(longestBackOff)
	m.askForANewValue()
	for range 2 * len(m.workloads) {
		for _, w := range m.workloads {
			w.mayFinish = true
		}
		m.pass(restartDelay + tick)
	}
}
