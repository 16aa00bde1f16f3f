//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

var (
	modelSeed   = flag.Uint64("model.seed", 1, "seed of the model test's first run")
	modelRuns   = flag.Int("model.runs", 2, "number of runs, each with the next seed and a cluster of its own")
	modelRounds = flag.Int("model.rounds", 12, "number of bursts of random steps in a run; the cluster is checked after each")
)

func TestModel(t *testing.T) {
	t.Parallel()
	for run := range uint64(*modelRuns) {
		seed := *modelSeed + run
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{
				env: newEnv(t, cluster.Options{NoStreaming: seed%2 == 0}), random: rand.New(rand.NewPCG(seed, 0)),
				spaces: map[string]space{}, owned: map[place]thing{}, allowed: map[sighting]bool{},
			}
			sightings := m.watchValues()
			m.start()
			for range 4 {
				m.addNamespace()
			}
			for range *modelRounds {
				for range 12 {
					m.step()
				}
				m.Expect(m.checkEndState)
				m.settle()
				m.Expect(m.checkEndState)
				m.allowSinceLastCheck()
			}
			seen := sightings()
			for _, s := range seen {
				Equal(t, fmt.Sprint("whether this was allowed: ", s), m.allowed[s], true)
			}
			Equal(t, "whether anything was copied", len(m.writes()) > 0 && len(seen) > 0, true)
		})
	}
}

type place struct{ kind, namespace, name string }

func (p place) object() Object {
	return Named(p.kind, p.namespace+"/"+p.name)
}

// space is a namespace.
type space struct {
	name, acceptFrom      string
	labelled, terminating bool
}

// thing is a user's object. With no rule it is a stranger.
type thing struct {
	place
	value, version string
	// A source's rules.
	list               []string
	byLabel, mistyped  bool
	consent, pullsFrom string // namespaces
}

// pushesTo is the model's whole idea of replication.
func (t thing) pushesTo(s space) bool {
	selected := slices.Contains(t.list, s.name) || slices.Contains(t.list, "n*") || t.byLabel && s.labelled
	return selected && !t.mistyped && !slices.Contains(t.list, "!"+s.name) && s.name != t.namespace &&
		(s.acceptFrom == "" || s.acceptFrom == t.namespace)
}

type sighting struct{ value, namespace string }

type model struct {
	*env
	random *rand.Rand
	spaces map[string]space
	owned  map[place]thing
	values int
	// Every version since the last check. Two watches are not ordered against each
	// other, so the daemon may rightly combine any object's with any namespace's.
	recentThings []thing
	recentSpaces []space
	allowed      map[sighting]bool
}

func pick[T any](m *model, from ...T) T {
	return from[m.random.IntN(len(from))]
}

func (m *model) anyNamespace() string {
	return pick(m, slices.Sorted(maps.Keys(m.spaces))...)
}

func (m *model) step() {
	at := place{pick(m, "Secret", "Secret", "ConfigMap"), m.anyNamespace(), pick(m, "a", "b")}
	_, isUsers := m.owned[at]
	switch roll := m.random.IntN(100); {
	case roll < 3:
		m.daemon.Kill()
		m.step()
		m.start()
	case roll < 6 && len(m.spaces) < 8:
		m.addNamespace()
	case m.spaces[at.namespace].terminating:
	case roll < 7 && at.namespace > "n3":
		m.Delete(Named("Namespace", at.namespace))
		m.noteSpace(space{name: at.namespace, terminating: true})
	case roll < 20:
		m.editNamespace(at.namespace)
	case roll < 55 && isUsers:
		m.expectUntouched(at)
		m.Delete(at.object())
		delete(m.owned, at)
	case roll < 65 && !isUsers:
		m.tamper(at)
	default:
		m.write(at)
	}
}

func (m *model) noteSpace(s space) {
	m.spaces[s.name], m.recentSpaces = s, append(m.recentSpaces, s)
}

func (m *model) addNamespace() {
	name := fmt.Sprint("n", len(m.spaces))
	m.Namespaces(name)
	m.noteSpace(space{name: name})
}

func (m *model) editNamespace(name string) {
	s := space{name: name, labelled: pick(m, true, false), acceptFrom: pick(m, "", "", m.anyNamespace())}
	m.EditNamespace(name, func(n *corev1.Namespace) {
		n.Labels["chosen"], n.Annotations = fmt.Sprint(s.labelled), nil
		if s.acceptFrom != "" {
			n.Annotations = Map{"keyferry.io/accept-from": s.acceptFrom}
		}
	})
	m.noteSpace(s)
}

// write creates or edits a source, a stranger or a pull target, unless a copy has the place.
func (m *model) write(at place) {
	m.values++
	t := thing{place: at, value: fmt.Sprint(canary, m.values)}
	o := at.object().Holding(Map{"k": t.value}).Annotated()
	switch pick(m, "source", "source", "source", "stranger", "target") {
	case "source":
		t.list = pick(m, []string{"n*"}, []string{"n*", "!" + m.anyNamespace()}, []string{m.anyNamespace(), m.anyNamespace()}, []string{"nowhere"})
		t.byLabel, t.mistyped, t.consent = pick(m, true, false), m.random.IntN(8) == 0, pick(m, m.anyNamespace(), "*", "nobody")
		o = o.Annotated(to, strings.Join(t.list, ", "), allowPull, t.consent)
		if t.byLabel {
			o = o.Annotated(selector, "chosen=true")
		}
		if t.mistyped {
			o = o.Annotated(to, "n.*")
		}
	case "target":
		t.pullsFrom = m.anyNamespace()
		o = o.Holding(Map{"own": t.value}).Annotated(pullFrom, t.pullsFrom+"/"+at.name)
	}

	if _, isUsers := m.owned[at]; isUsers {
		m.expectUntouched(at)
		m.Must(o.Put(m.T.Context(), m.Client))
	} else if err := o.Create(m.T.Context(), m.Client); apierrors.IsAlreadyExists(err) {
		return
	} else {
		m.Must(err)
	}
	t.version = m.Get(o).ResourceVersion
	m.owned[at], m.recentThings = t, append(m.recentThings, t)
}

// tamper edits or deletes a copy, or forges one.
func (m *model) tamper(at place) {
	forged := at.object().Annotated("state.keyferry.io/source", m.anyNamespace()+"/"+at.name, "state.keyferry.io/place", at.object().Path())
	if current, exists := m.Find(forged); exists {
		forged = current
	} else if forged.Annotations["state.keyferry.io/source"] == forged.Path() {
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

// expectUntouched holds that keyferry never writes a source or a stranger.
func (m *model) expectUntouched(at place) {
	t, current := m.owned[at], m.Get(at.object())
	if t.pullsFrom == "" {
		Equal(m.T, fmt.Sprint("version of ", at), current.ResourceVersion, t.version)
		Equal(m.T, fmt.Sprint("data of ", at), current.Data, Map{"k": t.value})
	}
}

func (m *model) checkEndState() error {
	for _, s := range m.spaces {
		for _, at := range []place{{"Secret", s.name, "a"}, {"Secret", s.name, "b"}, {"ConfigMap", s.name, "a"}, {"ConfigMap", s.name, "b"}} {
			if err := m.checkPlace(s, at); err != nil {
				return fmt.Errorf("%v: %w\nnamespaces: %+v\nobjects: %+v", at, err, m.spaces, m.owned)
			}
		}
	}
	return nil
}

func (m *model) checkPlace(s space, at place) error {
	current, exists := m.Find(at.object())
	namesake := func(namespace string) thing { return m.owned[place{at.kind, namespace, at.name}] }
	if t, isUsers := m.owned[at]; isUsers {
		m.expectUntouched(at)
		if from := namesake(t.pullsFrom); !s.terminating && (from.consent == "*" || from.consent == s.name) {
			return Differ("pulled data", current.Data, Map{"k": from.value, "own": t.value})
		}
		return nil
	}

	holderNamespace, _, _ := strings.Cut(current.Annotations["state.keyferry.io/source"], "/")
	switch holder := namesake(holderNamespace); {
	case s.terminating:
		return nil
	case holder.mistyped && current.Data["k"] == holder.value:
		return fmt.Errorf("the copy is frozen, and yet has the value of its mistyped source")
	case holder.mistyped:
		return nil
	case holder.pushesTo(s):
		return Differ("copied data", current.Data, Map{"k": holder.value})
	case exists:
		return fmt.Errorf("a copy from %q is not wanted", holderNamespace)
	}
	for name := range m.spaces {
		if namesake(name).pushesTo(s) {
			return fmt.Errorf("the copy from %s is missing", name)
		}
	}
	return nil
}

func (m *model) allowSinceLastCheck() {
	for _, t := range m.recentThings {
		for _, s := range m.recentSpaces {
			if t.namespace == s.name || t.pushesTo(s) || t.consent == "*" || t.consent == s.name {
				m.allowed[sighting{t.value, s.name}] = true
			}
		}
	}
	m.recentThings, m.recentSpaces = slices.Collect(maps.Values(m.owned)), slices.Collect(maps.Values(m.spaces))
}

// watchValues records where each value turns up, however briefly, until the result is called.
func (m *model) watchValues() func() []sighting {
	secrets, err := m.Client.CoreV1().Secrets("").Watch(m.T.Context(), metav1.ListOptions{})
	m.Must(err)
	configMaps, err := m.Client.CoreV1().ConfigMaps("").Watch(m.T.Context(), metav1.ListOptions{})
	m.Must(err)
	var watching sync.WaitGroup
	var seen [2][]sighting
	ended := make(chan struct{}, len(seen))
	for i, stream := range []watch.Interface{secrets, configMaps} {
		watching.Go(func() {
			defer func() { ended <- struct{}{} }()
			for event := range stream.ResultChan() {
				var o Object
				switch raw := event.Object.(type) {
				case *corev1.Secret:
					o = FromSecret(raw)
				case *corev1.ConfigMap:
					o = FromConfigMap(raw)
				}
				if strings.HasPrefix(o.Data["k"], canary) {
					seen[i] = append(seen[i], sighting{o.Data["k"], o.Namespace})
				}
			}
		})
	}
	return func() []sighting {
		Equal(m.T, "watches that ended early", len(ended), 0)
		secrets.Stop()
		configMaps.Stop()
		watching.Wait()
		return slices.Concat(seen[:]...)
	}
}
