package sync_test

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

func (m *model) require(holds bool, promise, format string, args ...any) {
	m.T.Helper()
	if !holds {
		m.T.Fatalf("%s: this does not hold: %s; %s", time.Now().Format(time.TimeOnly), promise, fmt.Sprintf(format, args...))
	}
}

func (m *model) sourceNamed(name string) *source {
	if i := slices.IndexFunc(m.sources, func(s *source) bool { return s.Name == name }); i >= 0 {
		return m.sources[i]
	}
	return nil
}

func (s *source) isServing(namespace string) bool {
	return s.exists && s.serves.Has(namespace) && (!s.isMistyped || slices.Contains(pullTeams, namespace))
}

// countUnwanted counts the copies in every namespace, whether keyferry can read it or not.
func (m *model) countUnwanted() map[*source]int {
	counts := map[*source]int{}
	for _, s := range m.sources {
		for _, team := range copyTeams {
			if s.isServing(team) {
				continue
			}
			if _, exists := m.Find(s.In(team)); exists {
				counts[s]++
			}
		}
	}
	return counts
}

// checkWrites looks at the requests since the last call. unwanted was counted before them.
func (m *model) checkWrites(unwanted map[*source]int) {
	for _, request := range m.TakeRequests() {
		verb, target, _ := strings.Cut(request, " ")
		if verb == "get" || request == "event" {
			continue
		}
		m.require(m.writable.Has(target), "keyferry writes only where it is asked to", "%s", request)
		resource, path, _ := strings.Cut(target, " ")
		o := Named("Secret", path)
		if resource == "secrets" && verb != "delete" {
			m.checkTenantWrite(o)
		}
		s := m.sourceNamed(o.Name)
		if resource != "secrets" || s == nil || m.refused.Has(o.Namespace) {
			continue
		}
		isCopy := slices.Contains(copyTeams, o.Namespace)
		m.require(!isCopy || !s.isMistyped, "an invalid annotation changes nothing", "%s", request)
		m.checkValue(verb, s, o)
		if verb == "delete" {
			m.require(isCopy && !s.isServing(o.Namespace), "only unwanted copies are deleted", "%s", request)
			m.require(unwanted[s] <= maxDeletes, "the brake holds", "%s, with %d unwanted copies", request, unwanted[s])
			isLogged := slices.ContainsFunc(m.Logged("Wrote"), func(line harness.Line) bool { return line["action"] == "delete" && line["target"] == o.String() })
			m.require(isLogged, "no deletion is silent", "%s", request)
		}
	}
}

// checkValue looks at a target that has been written.
func (m *model) checkValue(verb string, s *source, target Object) {
	found, _ := m.Find(target)
	isInLaterWave := slices.Contains(teams, target.Namespace) && target.Namespace != canaryTeam
	m.require(!isInLaterWave || !s.mustStop || found.Data["k"] != s.Data["k"], "a bad value stops at the canary", "%s has it", target)

	_, err := tls.X509KeyPair([]byte(found.Data["tls.crt"]), []byte(found.Data["tls.key"]))
	switch {
	case err == nil:
		m.withGoodPair.Insert(target.Path())
	case verb == "update":
		m.require(!m.withGoodPair.Has(target.Path()) || found.Name == "", "a good certificate is not replaced by a bad one", "%s: %v", target, err)
	default:
		m.withGoodPair.Delete(target.Path())
	}
}

// snapshot is a workload's Deployment and the data for its pods, at one moment.
type snapshot struct {
	deployment *appsv1.Deployment
	data       Map
}

func (m *model) checkWorkloads() map[*workload]snapshot {
	all := map[*workload]snapshot{}
	for _, w := range m.workloads {
		seen := snapshot{m.deployment(w), m.dataFor(w)}
		m.checkLimit(w, seen.deployment, seen.data)
		m.checkConsent(w, seen.data)
		all[w] = seen
	}
	for w, seen := range all {
		m.checkProgress(w, seen.data)
	}
	return all
}

func (m *model) checkConsent(w *workload, data Map) {
	for name, value := range data {
		isOwn := name == settings.Name || slices.Contains(tenants, w.Namespace) && !m.allowed.HasAny(sightingsOf(value)...)
		m.require(isOwn || m.allowed.Has(sighting{value, w.Namespace}), "data leaves a namespace only with consent", "%s has %s", w.Namespace, value)
	}
}

func sightingsOf(value string) []sighting {
	var all []sighting
	for _, team := range teams {
		all = append(all, sighting{value, team})
	}
	return all
}

// checkLimit looks at a restart, if there has just been one.
func (m *model) checkLimit(w *workload, d *appsv1.Deployment, data Map) {
	restartedAt := d.Spec.Template.Annotations["state.keyferry.io/restarted-at"]
	if w.restartedAt.Has(restartedAt) {
		return
	}
	w.restartedAt.Insert(restartedAt)
	m.restarts++
	changed := differing(w.rolledOut, data)
	added, wasRolling := changed.Difference(w.rollsFor), w.rollsFor != nil
	w.rollsFor = changed.Union(w.rollsFor)
	// The correction of a stuck rollout goes ahead, whatever else it brings. It adds no namespace to those that are rolling.
	if wasRolling && time.Since(w.changedSince) >= 6*restartDelay-2*tick {
		return
	}
	for name := range added {
		s := m.sourceNamed(name)
		if s == nil {
			continue
		}
		// The namespaces that a source does not serve have a second set of slots.
		rolling := m.namespacesWhere(func(other *workload) bool {
			// A leader cannot count a rollout that it has never seen.
			isUnseen := !m.isKnown(other.Namespace) && !m.refusedFrom[other.Namespace].After(m.termBegan)
			return other.rollsFor.Has(name) && s.isServing(other.Namespace) == s.isServing(w.Namespace) && !isUnseen
		})
		m.require(len(rolling) <= maxRestarts, "the limit holds", "%s are rolling for %s", rolling, s)
	}
}

func (m *model) namespacesWhere(matches func(*workload) bool) []string {
	var namespaces []string
	for _, w := range m.workloads {
		if matches(w) {
			namespaces = append(namespaces, w.Namespace)
		}
	}
	return namespaces
}

// checkProgress expects a restart that nothing stands in the way of.
func (m *model) checkProgress(w *workload, data Map) {
	changed := differing(w.rolledOut, data)
	if len(changed) == 0 {
		w.changedSince = time.Now()
	}
	isInTheDark := slices.ContainsFunc(m.Config.Namespaces, func(namespace string) bool { return !m.isKnown(namespace) })
	if len(changed) == 0 || w.starting != nil || w.rollsFor != nil || isInTheDark || m.termBegan.After(w.dueSince) || m.mayLackASlot(w, changed) {
		w.dueSince = time.Now()
	}
	m.require(time.Since(w.dueSince) <= 6*restartDelay+2*tick, "nothing waits for nothing, and the delay ends", "%s lacks the data of %s", w.Object, sets.List(changed))
}

func (m *model) mayLackASlot(w *workload, changed sets.Set[string]) bool {
	return slices.ContainsFunc(m.sources, func(s *source) bool {
		rolling := m.namespacesWhere(func(other *workload) bool {
			// A tenant holds up none that the source serves.
			counts := !slices.Contains(tenants, other.Namespace) || !s.isServing(w.Namespace)
			return counts && other.rollsFor != nil && slices.ContainsFunc(other.uses, func(o Object) bool { return o.Name == s.Name })
		})
		return changed.Has(s.Name) && len(rolling) >= maxRestarts
	})
}

// checkStatus expects evidence for all that is called done, and no value in anything that keyferry puts out.
func (m *model) checkStatus() {
	fresh := m.Preview()
	m.require(len(m.refused) == 0 || !fresh.Settled(), "unknown is not in sync", "%s refuse keyferry", sets.List(m.refused))
	var text strings.Builder
	m.Must(fresh.WriteText(&text))
	output := fmt.Sprint(text.String(), m.Log(), m.Metrics())
	for _, w := range m.workloads {
		d := m.deployment(w)
		output += fmt.Sprint(d.Annotations, d.Spec.Template.Annotations)
		isReported := slices.ContainsFunc(fresh.Items, func(i status.Item) bool {
			return (i.Object.String() == w.String() || i.Target.String() == w.String()) && i.Outcome != status.InSync && i.Outcome != plan.Note
		})
		old := differing(w.ready.data, m.dataFor(w))
		m.require(len(old) == 0 || isReported || m.refused.Has(w.Namespace), "done means that the old pods are gone", "a pod of %s has old data of %s", w.Object, sets.List(old))
	}
	for _, event := range m.AllEvents() {
		output += event.Message
	}
	Lacks(m.T, output, canary, "PRIVATE KEY")
	for _, s := range m.sources {
		hash := sha256.Sum256([]byte(s.Data["k"]))
		Lacks(m.T, output, fmt.Sprintf("%x", hash[:6]), base64.RawURLEncoding.EncodeToString(hash[:6]))
	}
	m.require(len(m.Get(thief).Data) == 0, "keyferry's key never leaves its Secret", "%s is filled", thief)
	m.require(len(m.Get(caThief).Data) == 0, "keyferry's key never leaves its Secret", "%s is filled", caThief)
	m.generated.Insert(m.Get(session.In("team-1")).Data["k"])
	m.require(len(m.generated) <= 1+m.generation && !m.generated.Has(""), "a generated password is replaced only if someone asks", "%d values", len(m.generated))
	Lacks(m.T, output, m.generated.UnsortedList()...)
	if m.isKnown(issued.Namespace) {
		m.checkConnections(m.bundles...)
	}
}

func (m *model) checkConnections(bundles ...string) {
	for _, bundle := range bundles {
		err := certtest.Connect(m.T.Context(), m.Get(issued).Data, bundle, "web."+issued.Namespace+".svc")
		m.require(err == nil, "no connection fails during a rotation", "%v", err)
	}
}

// checkConvergence expects the last values everywhere, and then silence, also from a new leader.
func (m *model) checkConvergence() {
	one, two := m.sources[0], m.sources[1]
	for _, w := range m.workloads {
		Equal(m.T, "data in the pod of "+w.String(), w.ready.data, m.dataFor(w))
	}
	for _, team := range teams {
		m.ExpectData(one.In(team), one.Data)
		m.ExpectData(two.In(team), two.Data)
	}
	m.ExpectData(trust, Map{"ca.crt": one.Data["ca.crt"]})
	Equal(m.T, "the Route's certificate", m.RouteTLS(webRoute)["certificate"], one.Data["tls.crt"])
	m.checkConnections(m.Get(serviceTrust).Data["ca.crt"])
	m.ExpectData(built, Map{"k": m.Get(session.In("team-1")).Data["k"] + " " + one.Data["k"]})
	m.ExpectPullSecrets(defaultAccount, two.Name)
	Equal(m.T, "certificates in Kong", m.kong.Served(), Map{"web.example.com": one.Data["tls.crt"]})
	if !m.hasRoles {
		bundles, _ := m.CABundles(webhook)
		Contains(m.T, bundles[0], one.Data["ca.crt"])
	}
	m.require(m.restarts >= len(m.workloads), "the run has tested something", "%d restarts", m.restarts)

	m.TakeRequests()
	m.kong.TakeWrites()
	m.Start()
	m.Pass(8 * restartDelay)
	writes := slices.DeleteFunc(m.TakeRequests(), func(request string) bool { return request == "event" || strings.HasPrefix(request, "get ") })
	Equal(m.T, "writes at rest", slices.Concat(writes, m.kong.TakeWrites()), nil)
}
