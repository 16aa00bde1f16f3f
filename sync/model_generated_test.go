package sync_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

// This model follows one generated password through a chain, while its owners replace, delete and mistype whatever holds it.

var (
	password        = Secret("src/password", Map{"user": "app"}, "keyferry.io/generate", "k", "keyferry.io/replicate-to", "a", "keyferry.io/allow-pull", "b")
	passwordHistory = Named("Secret", "src/keyferry-history.secret.password")
	relay           = Secret("b/relay", Map{"own": "x"}, "keyferry.io/pull-from", password.Path(), "keyferry.io/replicate-to", "c", "keyferry.io/allow-pull", "c")
	address         = Secret("c/url", nil, "keyferry.io/pull-from", "db="+relay.Path(), "keyferry.io/template", "url: x://$(db.k)@db")
	passwordHolders = []Object{password, passwordHistory, password.In("a"), relay, relay.In("c"), address}
)

type passwordModel struct {
	*harness.Harness
	random *rand.Rand
	// value must not be lost. It is empty while a new one is allowed.
	value string
	// retired has the values that the owners have given up.
	retired    sets.Set[string]
	generation int
}

func TestModelOfAGeneratedValue(t *testing.T) {
	for run := range uint64(10 * *modelRuns) {
		seed := *modelSeed + run
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			harness.Run(t, "replication,propagation", func(h *harness.Harness) {
				m := &passwordModel{Harness: h, random: rand.New(rand.NewPCG(seed, 0)), retired: sets.New("")}
				h.Config.DeletionDelay = time.Second
				h.Namespaces("src", "a", "b", "c")
				h.Create(password.Annotated("keyferry.io/generation", "0"), relay, address)
				h.Start()
				for range 25 * *modelDecks {
					m.check()
					// With no leader, several steps come before keyferry sees any.
					isLeaderless := m.random.IntN(3) == 0
					if isLeaderless {
						m.StandBy()
						m.step()
						m.step()
					}
					m.step()
					if isLeaderless {
						[]func(){m.Lead, m.Start}[m.random.IntN(2)]()
					}
					m.Pass(3 * time.Second)
				}
				m.check()
				m.repair()
			})
		})
	}
}

func (m *passwordModel) holders() (holders []string) {
	for _, o := range passwordHolders {
		if found, _ := m.Find(o); strings.Contains(fmt.Sprint(found.Data), m.value) {
			holders = append(holders, o.Path())
		}
	}
	return holders
}

func (m *passwordModel) check() {
	m.T.Helper()
	source, _ := m.Find(password)
	if m.value == "" && !m.retired.Has(source.Data["k"]) {
		m.value = source.Data["k"]
	}
	if m.value != "" {
		Equal(m.T, "whether the generated value is still somewhere", len(m.holders()) > 0, true)
		Equal(m.T, "whether the source has no other", source.Data["k"] == "" || source.Data["k"] == m.value, true)
	}
}

func (m *passwordModel) giveUp() {
	m.retired.Insert(m.value)
	m.value = ""
}

// wipe is called before the owners take the value out of these objects themselves.
func (m *passwordModel) wipe(objects ...Object) {
	if !slices.ContainsFunc(m.holders(), func(path string) bool {
		return !slices.ContainsFunc(objects, func(o Object) bool { return o.Path() == path })
	}) {
		m.giveUp()
	}
}

// apply creates the object, or replaces all of it but its UID.
func (m *passwordModel) apply(o Object) {
	if _, exists := m.Find(o); !exists {
		m.Create(o)
		return
	}
	m.wipe(o)
	m.Edit(o, func(present *Object) { present.Data, present.Annotations = o.Data, o.Annotations })
}

func (m *passwordModel) remove(objects ...Object) {
	m.wipe(objects...)
	for _, o := range objects {
		if _, exists := m.Find(o); exists {
			m.Delete(o)
		}
	}
}

func (m *passwordModel) step() {
	source := password.Annotated("keyferry.io/generation", fmt.Sprint(m.generation))
	slips := [][]string{{"keyferry.io/replicate-to", "a.*"}, {"keyferry.io/replicate-to", "c"}, {"keyferry.io/generate", "k=hex:1"}, {"keyferry.io/allow-pull", "a"}, {"keyferry.io/generat", "k"}}
	step := m.random.IntN(14)
	switch step {
	case 0, 1:
		m.apply(source)
	case 2:
		m.apply(source.Annotated(slips[m.random.IntN(len(slips))]...))
	case 3:
		m.remove(password, passwordHistory)
	case 4:
		m.remove(password, passwordHistory)
		delete(source.Annotations, []string{"keyferry.io/generate", "keyferry.io/replicate-to"}[m.random.IntN(2)])
		m.apply(source)
	case 5, 6:
		m.apply([]Object{relay, address}[m.random.IntN(2)])
	case 7:
		m.apply(relay.Annotated([]string{"keyferry.io/pull-from", "keyferry.io/replicate-to"}[m.random.IntN(2)], "a.*/"))
	case 8, 9, 10:
		m.remove(passwordHolders[1+m.random.IntN(len(passwordHolders)-1)])
	case 11:
		if _, exists := m.Find(password); exists {
			m.wipe(password)
			m.SetData(password, Map{"user": "app", "k": ""})
		}
	case 12:
		m.remove(password, passwordHistory, relay)
		m.apply(source)
	case 13:
		m.generation++
		m.giveUp()
		m.apply(source.Annotated("keyferry.io/generation", fmt.Sprint(m.generation)))
	}
	m.T.Log("after step", step, "the holders are", m.holders())
}

// repair applies the manifests and asks for a new value, which must then be everywhere.
func (m *passwordModel) repair() {
	for _, o := range []Object{password, relay, address} {
		m.apply(o)
	}
	m.Pass(3 * time.Second)
	m.Annotate(password, "keyferry.io/generation", "last")
	m.Pass(3 * time.Second)
	m.value = m.ExpectNew(password, "k").Data["k"]
	Equal(m.T, "holders", len(m.holders()), len(passwordHolders))
}
