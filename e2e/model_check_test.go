//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// This file is the model: what the cluster must hold, worked out without any of keyferry's code.

type place struct{ kind, namespace, name string }

func (p place) object() Object {
	return Named(p.kind, p.namespace+"/"+p.name)
}

func (p place) in(namespace string) place {
	return place{p.kind, namespace, p.name}
}

// space is a namespace. Its grant covers the Secret a and all ConfigMaps.
type space struct {
	name, acceptFrom, grantsTo string
	labelled, terminating      bool
}

func (s space) asObject() Object {
	o := Named("Namespace", s.name).Labelled("chosen", fmt.Sprint(s.labelled))
	if s.acceptFrom != "" {
		o = o.Annotated("keyferry.io/accept-from", s.acceptFrom)
	}
	if s.grantsTo != "" {
		o = o.Annotated("keyferry.io/grant-pull", fmt.Sprintf("a=%s, configmap:*=%[1]s", s.grantsTo))
	}
	return o
}

func (s space) grants(source place, consumer string) bool {
	return s.name == source.namespace && (source.kind == "ConfigMap" || source.name == "a") && (s.grantsTo == "*" || s.grantsTo == consumer)
}

// slip is an invalid annotation. Each stops pushes.
type slip struct {
	key, value string
	stopsPulls bool
}

// badDelay counts as Keep if the source is deleted with it.
var badDelay = slip{"keyferry.io/deletion-delay", "", false}

var slips = []slip{{to, "n.*", false}, badDelay, {"keyfery.io/keys", "k", true}, {"keyferry.io/keys", "!K", true}}

// thing is a user's object. With no rule it is a stranger.
type thing struct {
	place
	value, version string
	// A source's rules.
	list                  []string
	byLabel, statesDelete bool
	slip                  slip
	consent, pullsFrom    string // namespaces
}

func (t thing) asObject() Object {
	o := t.object().Holding(Map{"k": t.value}).Annotated()
	if t.pullsFrom != "" {
		// The two filters keep a pull target from passing on what it has pulled.
		return o.Holding(Map{"own": t.value}).Annotated(pullFrom, t.pullsFrom+"/"+t.name, "keyferry.io/pull-keys", "k", "keyferry.io/keys", "own")
	}
	if t.list != nil {
		o = o.Annotated(to, strings.Join(t.list, ", "), allowPull, t.consent)
	}
	if t.byLabel {
		o = o.Annotated(selector, "chosen=true")
	}
	if t.statesDelete {
		o = o.Annotated("keyferry.io/deletion-policy", "Delete")
	}
	if t.isMistyped() {
		o = o.Annotated(t.slip.key, t.slip.value)
	}
	return o
}

func (t thing) isMistyped() bool {
	return t.slip != slip{}
}

// pushesTo is the model's whole idea of replication.
func (t thing) pushesTo(s space) bool {
	selected := slices.Contains(t.list, s.name) || slices.Contains(t.list, "n*") || t.byLabel && s.labelled
	return selected && !t.isMistyped() && !slices.Contains(t.list, "!"+s.name) && s.name != t.namespace &&
		(s.acceptFrom == "" || s.acceptFrom == t.namespace)
}

// mayBePulledBy is its idea of consent, given the source's namespace.
func (t thing) mayBePulledBy(consumer string, own space) bool {
	consents := t.consent == "*" || t.consent == consumer || own.grants(t.place, consumer)
	return consents && t.value != "" && t.pullsFrom == "" && !t.slip.stopsPulls
}

// holds is its idea of the two holds: it returns the Warning for a source, which may be gone, with that many
// unwanted copies. The leaving ones among them are those that are not kept.
func (t thing) holds(unwanted, leaving int) string {
	switch {
	case unwanted == 0, t.statesDelete, t.isMistyped():
		return ""
	case slices.Equal(t.list, []string{"nowhere"}) && !t.byLabel:
		return "NothingSelected"
	case leaving > modelMaxDeletes:
		return "DeletionHeld"
	}
	return ""
}

type sighting struct{ value, namespace string }

// expectation is what a single step must have done to a copy.
type expectation string

const (
	unchanged expectation = "unchanged"
	kept      expectation = "kept"
	takenOver expectation = "taken over"
	removed   expectation = "pruned"
)

// sourceOf returns the namespace that a copy's marks name.
func sourceOf(o Object) string {
	namespace, _, _ := strings.Cut(o.Annotations["state.keyferry.io/source"], "/")
	return namespace
}

func (m *model) places() []place {
	var places []place
	for _, name := range slices.Sorted(maps.Keys(m.spaces)) {
		places = append(places, place{"Secret", name, "a"}, place{"Secret", name, "b"}, place{"ConfigMap", name, "a"}, place{"ConfigMap", name, "b"})
	}
	return places
}

// copiesOf returns the source's copies at the last check.
func (m *model) copiesOf(source place) []place {
	return m.copiesAmong(m.copies, source)
}

func (m *model) copiesAmong(copies map[place]Object, source place) []place {
	return slices.DeleteFunc(m.places(), func(at place) bool { return at.in(sourceOf(copies[at])) != source })
}

func (m *model) unwantedAmong(copies map[place]Object, source place) []place {
	return slices.DeleteFunc(m.copiesAmong(copies, source), func(at place) bool { return m.owned[source].pushesTo(m.spaces[at.namespace]) })
}

func (m *model) isKept(replica Object, source place) bool {
	return replica.Annotations["state.keyferry.io/deletion-policy"] == "Keep" && !m.owned[source].statesDelete
}

func (m *model) withoutKept(places []place, copies map[place]Object, source place) []place {
	return slices.DeleteFunc(places, func(at place) bool { return m.isKept(copies[at], source) })
}

func (m *model) countLeaving(copies map[place]Object, source place) int {
	return len(m.withoutKept(m.unwantedAmong(copies, source), copies, source))
}

func (m *model) holdOf(copies map[place]Object, source place) string {
	return m.owned[source].holds(len(m.unwantedAmong(copies, source)), m.countLeaving(copies, source))
}

func (m *model) expectKept(source place) map[place]expectation {
	expected := map[place]expectation{}
	for _, at := range m.copiesOf(source) {
		expected[at] = kept
	}
	return expected
}

func (m *model) expectHeldAndFrozen(source place) map[place]expectation {
	expected := map[place]expectation{}
	for _, at := range m.unwantedAmong(m.copies, source) {
		if m.owned[source].isMistyped() || m.holdOf(m.copies, source) != "" || m.isKept(m.copies[at], source) {
			expected[at] = unchanged
		}
	}
	return expected
}

func (m *model) expectPruned() map[place]expectation {
	expected := map[place]expectation{}
	for _, source := range m.places() {
		for _, at := range m.unwantedAmong(m.copies, source) {
			expected[at] = removed
			if m.owned[source].isMistyped() {
				expected[at] = unchanged
			}
		}
	}
	return expected
}

// expectUntouched holds that keyferry never writes a source or a stranger.
func (m *model) expectUntouched(at place) {
	t, current := m.owned[at], m.Get(at.object())
	if t.pullsFrom == "" {
		Equal(m.T, fmt.Sprint("version of ", at), current.ResourceVersion, t.version)
		Equal(m.T, fmt.Sprint("data of ", at), current.Data, Map{"k": t.value})
	}
}

// check waits until the cluster is as the model says, and stays so.
func (m *model) check(expected map[place]expectation) {
	var copies map[place]Object
	matches := func() error {
		copies = m.findCopies()
		for _, at := range m.places() {
			if err := m.checkPlace(at, copies, expected[at]); err != nil {
				return fmt.Errorf("%v: %w\nnamespaces: %+v\nobjects: %+v", at, err, m.spaces, m.owned)
			}
		}
		return m.checkHolds(copies)
	}
	m.Expect(matches)
	m.settle()
	m.Expect(matches)

	m.count(copies, expected)
	m.allowSinceLastCheck()
	m.copies, m.tampered = copies, map[place]bool{}
	m.recentThings, m.recentSpaces = slices.Collect(maps.Values(m.owned)), slices.Collect(maps.Values(m.spaces))
}

// findCopies leaves out those in terminating namespaces, which keyferry ignores.
func (m *model) findCopies() map[place]Object {
	copies := map[place]Object{}
	for _, at := range m.places() {
		if _, isUsers := m.owned[at]; isUsers || m.spaces[at.namespace].terminating {
			continue
		}
		if current, exists := m.Find(at.object()); exists {
			copies[at] = current
		}
	}
	return copies
}

func (m *model) checkPlace(at place, copies map[place]Object, expected expectation) error {
	s := m.spaces[at.namespace]
	if t, isUsers := m.owned[at]; isUsers {
		m.expectUntouched(at)
		if from := m.owned[at.in(t.pullsFrom)]; !s.terminating && from.mayBePulledBy(s.name, m.spaces[t.pullsFrom]) {
			return Differ("pulled data", m.Get(at.object()).Data, Map{"k": from.value, "own": t.value})
		}
	}
	if s.terminating {
		return nil
	}
	if err := m.checkHistory(at, copies[at], expected); err != nil {
		return err
	}
	if _, isUsers := m.owned[at]; isUsers {
		return nil
	}

	current, exists := copies[at]
	source := at.in(sourceOf(current))
	switch t := m.owned[source]; {
	case !exists:
		return m.checkFreePlace(at, copies)
	case t.pushesTo(s):
		return Differ("copied data", current.Data, Map{"k": t.value})
	case m.isKept(current, source) && !m.deletedWithBadDelay[source]:
		return fmt.Errorf("a copy from %q is marked Keep without cause", source.namespace)
	case !t.isMistyped() && !m.isKept(current, source) && m.holdOf(copies, source) == "":
		return fmt.Errorf("a copy from %q is neither wanted, frozen, kept nor held", source.namespace)
	}
	return m.checkStaleValue(at, current)
}

// checkFreePlace lets a place stay free for a deleted source while its copies are held.
func (m *model) checkFreePlace(at place, copies map[place]Object) error {
	for name := range m.spaces {
		if m.owned[at.in(name)].pushesTo(m.spaces[at.namespace]) && m.countLeaving(copies, at) == 0 {
			return fmt.Errorf("the copy from %s is missing", name)
		}
	}
	return nil
}

// checkHistory compares a place with the copy that it had at the last check.
func (m *model) checkHistory(at place, current Object, expected expectation) error {
	before, existed := m.copies[at]
	if !existed || m.tampered[at] {
		return nil
	}
	source := at.in(sourceOf(before))
	versions := slices.DeleteFunc(slices.Clone(m.recentThings), func(t thing) bool { return t.place != source })
	alwaysMistyped := len(versions) > 0 && !slices.ContainsFunc(versions, func(t thing) bool { return !t.isMistyped() })
	switch {
	case expected == unchanged, alwaysMistyped:
		return Differ("the frozen or held copy", current, before)
	case expected == kept:
		return Differ("UID, value and policy of the kept copy",
			[]string{string(current.UID), current.Data["k"], current.Annotations["state.keyferry.io/deletion-policy"]}, []string{string(before.UID), before.Data["k"], "Keep"})
	case expected == takenOver:
		return Differ("UID of the copy that is taken over", current.UID, before.UID)
	case expected == removed && sourceOf(current) == source.namespace:
		return fmt.Errorf("the copy from %s was not pruned", source.namespace)
	}
	return nil
}

// checkStaleValue holds that a frozen or held copy has the value that it had, or one that it was rightly sent since.
func (m *model) checkStaleValue(at place, current Object) error {
	var possible []string
	if before := m.copies[at]; sourceOf(before) == sourceOf(current) {
		possible = append(possible, before.Data["k"])
	}
	if m.tampered[at] {
		possible = append(possible, "junk")
	}
	for _, t := range m.recentThings {
		wasSent := slices.ContainsFunc(m.recentSpaces, func(s space) bool { return s.name == at.namespace && t.pushesTo(s) })
		if wasSent && t.place == at.in(sourceOf(current)) {
			possible = append(possible, t.value)
		}
	}
	if len(current.Data) != 1 || !slices.Contains(possible, current.Data["k"]) {
		return fmt.Errorf("the frozen or held copy has %v, and not one of %q", current.Data, possible)
	}
	return nil
}

// checkHolds compares the Warnings and the metric with the holds that the model finds.
func (m *model) checkHolds(copies map[place]Object) error {
	var want []string
	// A Secret and a ConfigMap of one name add up in one series.
	blocked, pending := map[string]int{}, map[place]int{}
	for _, source := range m.places() {
		if reason := m.holdOf(copies, source); reason != "" {
			blocked[fmt.Sprintf(`keyferry_blocked{name=%q,namespace=%q,object_namespace=%[2]q,queue="replication",reason=%q}`, source.name, source.namespace, reason)]++
			pending[place{namespace: source.namespace, name: source.name}] += m.countLeaving(copies, source)
		}
	}
	for series, count := range blocked {
		want = append(want, fmt.Sprint(series, " ", count))
	}
	maps.DeleteFunc(pending, func(_ place, count int) bool { return count == 0 })
	for source, count := range pending {
		want = append(want, fmt.Sprintf(`keyferry_pending_deletions{name=%q,namespace=%q,object_namespace=%[2]q} %d`, source.name, source.namespace, count))
	}
	slices.Sort(want)
	return Differ("series", holdSeries.FindAllString(m.scrape(), -1), want)
}

var holdSeries = regexp.MustCompile(`(?m)^(keyferry_blocked.*"(DeletionHeld|NothingSelected)".*|keyferry_pending_deletions.*)$`)

func (m *model) count(copies map[place]Object, expected map[place]expectation) {
	for _, e := range expected {
		m.seen[string(e)]++
	}
	for _, at := range m.places() {
		t, unwanted := m.owned[at], len(m.unwantedAmong(copies, at))
		if reason := m.holdOf(copies, at); reason != "" {
			m.seen[reason] += unwanted
		}
		if t.isMistyped() {
			m.seen["frozen"] += unwanted
		}
		if from := m.owned[at.in(t.pullsFrom)]; from.mayBePulledBy(at.namespace, m.spaces[t.pullsFrom]) && !from.mayBePulledBy(at.namespace, space{}) {
			m.seen["granted"]++
		}
	}
}

func (m *model) allowSinceLastCheck() {
	for _, t := range m.recentThings {
		for _, s := range m.recentSpaces {
			mayPull := slices.ContainsFunc(m.recentSpaces, func(own space) bool { return t.mayBePulledBy(s.name, own) })
			if t.namespace == s.name || t.pushesTo(s) || mayPull {
				m.allowed[sighting{t.value, s.name}] = true
			}
		}
	}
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
