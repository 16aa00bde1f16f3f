package hub_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

// The model takes a hub and two spokes through seeded rotations, withdrawals, outages, crashes, backups and restores, and checks six invariants after each.

var (
	modelSeed  = flag.Uint64("model.seed", 1, "seed of the model test's first run")
	modelRuns  = flag.Int("model.runs", 2, "number of runs, each with the next seed")
	modelDecks = flag.Int("model.decks", 1, "how often a run takes each step")
)

type model struct {
	*testFleet
	random *rand.Rand
	// values counts them. Each has its number, so a higher one is newer.
	values   int
	restores []func()
	// shown has the values that cluster-a, the first wave, has had in its copy.
	shown sets.Set[int]
	// isSelected says that the source names cluster-b, and newestAllowed is the last value that was made before it stopped.
	isSelected    bool
	newestAllowed int
	// newest has the last value seen in each spoke's mirror. A resume or a withdrawal clears it.
	newest map[*spoke]int
	isUp   map[*spoke]bool
	// closed is a cluster that accepts nothing from the source's namespace.
	closed   *spoke
	stopPods []func()
}

var deck = []string{"rotate", "rotate", "rotate", "rotate while the first wave is down", "withdraw", "select", "back up", "back up", "restore", "restore", "resume", "outage", "outage", "crash", "crash", "recover", "recover", "start a pod", "stop the pods"}

func TestModelOfAFleet(t *testing.T) {
	for i := range uint64(*modelRuns) {
		seed := *modelSeed + i
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			run(t, func(f *testFleet) {
				m := &model{testFleet: f, random: rand.New(rand.NewPCG(seed, 0)), isSelected: true, shown: sets.New(0), newest: map[*spoke]int{}, isUp: map[*spoke]bool{f.a: true, f.b: true}}
				f.Create(Named("Namespace", "cluster-closed").Annotated("keyferry.io/cluster", "true", "keyferry.io/accept-from", "other"))
				m.closed = f.join("cluster-closed")
				m.closed.Start()
				f.Create(source.Holding(Map{"k": "0"}).Annotated(order, "cluster-a", soak, "0s"))
				f.Pass(round)
				m.restores = []func(){f.backUp()}
				for range *modelDecks {
					for _, j := range m.random.Perm(len(deck)) {
						m.step(deck[j])
						m.check()
						f.Pass([]time.Duration{time.Second, round, 70 * time.Second, 4 * time.Minute}[m.random.IntN(4)])
						m.check()
					}
				}
				m.repair()
			})
		})
	}
}

func (m *model) step(step string) {
	s := []*spoke{m.a, m.b}[m.random.IntN(2)]
	m.T.Log(time.Now().Format(time.TimeOnly), "step:", step, s.namespace.Name)
	switch step {
	case "rotate":
		m.values++
		m.SetData(source, Map{"k": fmt.Sprint(m.values)})
	case "rotate while the first wave is down":
		m.step("recover")
		m.Pass(time.Minute)
		m.a.Stop()
		m.isUp[m.a] = false
		m.step("rotate")
	case "withdraw":
		m.Annotate(source, toClusters, "cluster-a, cluster-closed")
		delete(m.newest, m.b)
	case "select":
		m.Annotate(source, toClusters, "cluster-*")
	case "back up":
		m.restores = append(m.restores, m.backUp())
	case "restore":
		m.restores[m.random.IntN(len(m.restores))]()
	case "resume":
		m.resume()
		// A spoke that is away follows when it is back.
		m.step("recover")
		m.Pass(2 * time.Minute)
		clear(m.newest)
	case "outage":
		s.failure.Store(apierrors.NewServiceUnavailable("down"))
	case "crash":
		s.Stop()
		m.isUp[s] = false
	case "recover":
		for _, s := range []*spoke{m.a, m.b} {
			if s.failure.Store(nil); !m.isUp[s] {
				s.Start()
				m.isUp[s] = true
			}
		}
	case "start a pod":
		if _, hasCopy := m.a.Find(replica); hasCopy {
			m.stopPods = append(m.stopPods, m.a.startPod(fmt.Sprintf("with-%d-%d", valueIn(m.a.Harness, replica), time.Now().Unix())))
		}
	case "stop the pods":
		for _, stop := range m.stopPods {
			stop()
		}
		m.stopPods = nil
	}
	// A list that is restored is one that the owner has written.
	if m.isSelected = m.Get(source).Annotations[toClusters] == "cluster-*"; m.isSelected {
		m.newestAllowed = m.values
	} else {
		delete(m.newest, m.b)
	}
}

// valueIn is -1 for an object that does not exist.
func valueIn(h *harness.Harness, o Object) int {
	found, _ := h.Find(o)
	value, err := strconv.Atoi(found.Data["k"])
	if err != nil {
		return -1
	}
	return value
}

func (m *model) require(holds bool, invariant string, details ...any) {
	m.T.Helper()
	if !holds {
		m.T.Fatal(time.Now().Format(time.TimeOnly), " this does not hold: ", invariant, details)
	}
}

func (m *model) check() {
	m.T.Helper()
	synctest.Wait()
	inB := valueIn(m.Harness, source.In("cluster-b"))
	m.require(valueIn(m.closed.Harness, mirror) < 0 && inB <= m.newestAllowed, "1. data reaches only a cluster that is named, and that accepts it")
	for _, s := range []*spoke{m.a, m.b, m.closed} {
		others := slices.DeleteFunc(s.writesOnHub(), func(write string) bool { return write == "update leases "+s.namespace.Name })
		m.require(len(others) == 0, "2. a spoke writes one object on the hub", others)
	}
	for _, s := range []*spoke{m.a, m.b} {
		value := valueIn(s.Harness, mirror)
		if last, isKnown := m.newest[s]; isKnown {
			m.require(value >= last, "3. no error, silence or restore takes a mirror back", s.namespace.Name, last, value)
		}
		if value >= 0 && (s == m.a || m.isSelected) {
			m.newest[s] = value
		}
	}

	m.shown.Insert(valueIn(m.a.Harness, replica))
	m.require(inB < 0 || m.shown.Has(inB), "4. no wave opens on a report about another version, or on an old one", inB)
	if len(m.verify()) > 0 {
		return
	}
	present := valueIn(m.Harness, source)
	m.require(valueIn(m.a.Harness, replica) == present && (!m.isSelected || valueIn(m.b.Harness, replica) == present), "5. verify is done only if every cluster has the value")
	pods, err := m.a.Client.CoreV1().Pods("").List(m.T.Context(), metav1.ListOptions{})
	m.Must(err)
	for _, pod := range pods.Items {
		m.require(strings.HasPrefix(pod.Name, fmt.Sprintf("with-%d-", present)), "5. verify is done only if no Pod is stale", pod.Name)
	}
}

func (m *model) repair() {
	for _, step := range []string{"recover", "select", "stop the pods"} {
		m.step(step)
	}
	m.Pass(2 * time.Minute)
	m.step("resume")
	m.step("rotate")
	m.Pass(15 * time.Minute)
	m.check()
	Equal(m.T, "verify", m.verify(), nil)
	m.a.Requests()
	m.ExpectSilence()
	m.a.ExpectRequests()
	m.require(len(m.a.writesOnHub()) <= 5, "6. at rest, the only write is one update of the Lease a minute")
}
