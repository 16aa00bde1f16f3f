package sync_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
)

const (
	maxRestarts, maxDeletes = 2, 3
	restartDelay            = 10 * time.Second
	deletionDelay           = 30 * time.Second
	// tick is how often the Deployment controller acts, and keyferry's writes are checked.
	tick = 2 * time.Second
	// longestBackOff is how long keyferry may take to use a Role that it has again.
	longestBackOff = 6 * time.Minute

	canary = "c4n4ry"
	// poison ends the values with which a pod never gets ready.
	poison = "-poison"
	// canaryTeam is the first wave of a source that has waves.
	canaryTeam = "team-0"
)

var (
	copyTeams = []string{"team-0", "team-1", "team-2", "team-3", "team-4", "team-5", "team-6"}
	pullTeams = []string{"team-7", "team-8"}
	teams     = slices.Concat(copyTeams, pullTeams)
	// tenants ask for the first source, which never serves them.
	tenants = []string{"tenant-0", "tenant-1", "tenant-2"}

	settings       = ConfigMap("team-0/settings", Map{"k": "first"})
	trust          = ConfigMap("team-7/trust", nil, "keyferry.io/inject-ca-from", "src/one")
	thief          = Secret("tenant-0/thief", nil, "keyferry.io/pull-from", restartKey.Path())
	caThief        = Secret("tenant-1/thief", nil, "keyferry.io/pull-from", serviceCA.Path())
	issued         = Named("Secret", "team-4/web-tls")
	serviceTrust   = ConfigMap("team-5/service-ca", nil, "keyferry.io/inject-ca", "true")
	session        = Secret("src/session", nil, "keyferry.io/generate", "k", "keyferry.io/replicate-to", "team-1", "keyferry.io/allow-pull", "team-7")
	built          = Secret("team-7/built", nil, "keyferry.io/pull-from", "session=src/session, one=src/one", "keyferry.io/template", "k: $(session.k) $(one.k)")
	webRoute       = Named("Route", "team-1/web")
	defaultAccount = Named("ServiceAccount", "team-2/default")
	webhook        = Named("ValidatingWebhookConfiguration", "webhook").Annotated("keyferry.io/inject-ca-from", "src/one")
)

type model struct {
	*harness.Harness
	random   *rand.Rand
	hasRoles bool
	kong     *kongtest.Server
	refusing *Refusing

	sources   []*source
	workloads []*workload
	values    int
	allowed   sets.Set[sighting]
	// writable has all that keyferry may write to, as "resource namespace/name".
	writable sets.Set[string]
	refused  sets.Set[string]
	// invites has the accept-from of each tenant.
	invites map[string]string
	// withGoodPair has the paths of the targets that have held a certificate with its key.
	withGoodPair sets.Set[string]
	// From refusedFrom until knownFrom, keyferry cannot be relied on to read a namespace.
	refusedFrom, knownFrom map[string]time.Time
	termBegan              time.Time
	restarts               int
	// generation counts the requests for a new value, and generated has the values that were seen.
	generation int
	generated  sets.Set[string]
	// bundles has the latest that a client of the service CA may have loaded.
	bundles []string
}

// sighting is a value in a namespace.
type sighting struct{ value, namespace string }

type source struct {
	Object
	newData            func() Map
	serves             sets.Set[string]
	exists, isMistyped bool
	// values has all that it has had.
	values    []string
	isOrdered bool
	// mustStop says that the value makes the canary unready, so that no later wave may get it.
	mustStop bool
}

// workload is a Deployment of one pod, with a stand-in for its controller.
type workload struct {
	Object
	uses []Object
	// starting is nil unless a rollout is under way.
	ready, starting *pod
	// mayFinish lets the starting pod get ready, unless it has poison.
	mayFinish bool

	// rolledOut is the data at the start of the last rollout, by the name of each object.
	rolledOut Map
	// restartedAt has the times that keyferry has put in the template.
	restartedAt sets.Set[string]
	// rollsFor has the objects that had changed at keyferry's restarts, until the rollout finishes. It is nil without such a restart.
	rollsFor sets.Set[string]
	// changedSince is since when it has needed a restart, and dueSince since when nothing has stood in the way.
	changedSince, dueSince time.Time
}

type pod struct {
	template *corev1.PodTemplateSpec
	// data is nil while an object that it needs is missing.
	data Map
}

func (m *model) setUp(h *harness.Harness) {
	m.Harness, m.kong, m.refusing = h, kongtest.New(), RefuseIn(&h.Fake.Fake)
	m.configure()
	m.allowed, m.refusedFrom, m.knownFrom = sets.New[sighting](), map[string]time.Time{}, map[string]time.Time{}
	m.withGoodPair, m.generated = sets.New[string](), sets.New[string]()
	namespaces := slices.Concat([]string{"system", "src"}, teams, tenants)
	m.Namespaces(namespaces...)
	if m.hasRoles {
		m.Config.Namespaces = namespaces
	}
	m.EditNamespace("system", func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-pull": "*=tenant-*"} })

	m.sources = []*source{
		{Object: Secret("src/one", nil), newData: func() Map { return certtest.NewCA().TLSData() }},
		{Object: RegistrySecret("src/two"), newData: func() Map { return Map{corev1.DockerConfigJsonKey: "{}"} }},
	}
	m.writable = sets.New("secrets "+restartKey.Path(), "configmaps "+trust.Path(), "routes "+webRoute.Path(), "serviceaccounts "+defaultAccount.Path(), "validatingwebhookconfigurations /"+webhook.Name)
	for _, s := range m.sources {
		s.serves = sets.New(teams...)
		m.rotate(s, false)
		m.writable.Insert("secrets src/keyferry-history.secret." + s.Name)
		for _, team := range teams {
			m.writable.Insert("secrets " + s.In(team).Path())
		}
		for _, team := range pullTeams {
			m.Create(s.In(team).Holding(s.Data).Annotated("keyferry.io/pull-from", s.Path()))
		}
	}
	one, two := m.sources[0].Object, m.sources[1].Object
	for _, tenant := range tenants {
		m.Create(one.In(tenant).Holding(Map{"k": m.nextValue(false)}).Annotated("keyferry.io/pull-from", one.Path()))
	}
	m.Create(settings, trust, thief, caThief, serviceTrust, session, built)
	m.writable.Insert("secrets src/keyferry-history.secret.session", "secrets "+session.Path(), "secrets "+session.In("team-1").Path(), "secrets "+built.Path())
	m.Service(issued.Namespace+"/web", "keyferry.io/serving-cert", issued.Name)
	m.writable.Insert("secrets "+serviceCA.Path(), "secrets "+issued.Path(), "configmaps "+serviceTrust.Path())
	m.Route(webRoute.Path(), Map{"termination": "edge"}, "keyferry.io/tls-from", one.Name)
	m.Ingress("team-3/web", "kong", one.Name, "web.example.com")
	m.CreateWith(webhook, `"webhooks":[{"name":"a.example.com","clientConfig":{"url":"https://a.example.com"}}]`)
	for _, name := range []string{defaultAccount.Name, "bystander"} {
		_, err := m.Client.CoreV1().ServiceAccounts(defaultAccount.Namespace).Create(m.T.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		m.Must(err)
	}
	m.createDeployment(Named("Deployment", "team-0/bystander"), one)

	m.setUpTenants()
	m.Start()
	m.Probe()
	m.deploy(settings.Namespace, one, two, settings)
	for _, team := range teams[1:] {
		m.deploy(team, pick(m, []Object{one, two}, []Object{one, two}, []Object{one, two}, []Object{one}, []Object{two})...)
	}
	for _, tenant := range tenants {
		m.deploy(tenant, one)
	}
	m.pass(2 * tick)
}

func (m *model) createDeployment(o Object, uses ...Object) {
	d := NewDeployment(o, uses...)
	d.Generation = 1
	_, err := m.Client.AppsV1().Deployments(o.Namespace).Create(m.T.Context(), d, metav1.CreateOptions{})
	m.Must(err)
}

func (m *model) deploy(namespace string, uses ...Object) {
	w := &workload{Object: Named("Deployment", namespace+"/web").Annotated("keyferry.io/restart-on-change", "true"), uses: uses, mayFinish: true, rolledOut: Map{}, restartedAt: sets.New(""), dueSince: time.Now()}
	m.createDeployment(w.Object, uses...)
	m.workloads = append(m.workloads, w)
	m.writable.Insert("deployments " + w.Path())
}

func (m *model) deployment(w *workload) *appsv1.Deployment {
	d, err := m.Client.AppsV1().Deployments(w.Namespace).Get(m.T.Context(), w.Name, metav1.GetOptions{})
	m.Must(err)
	return d
}

func (m *model) editDeployment(w *workload, change func(*appsv1.Deployment)) {
	m.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		d := m.deployment(w)
		change(d)
		_, err := m.Client.AppsV1().Deployments(w.Namespace).Update(m.T.Context(), d, metav1.UpdateOptions{})
		return err
	}))
}

// dataFor returns the value of each object that the workload uses, and that exists.
func (m *model) dataFor(w *workload) Map {
	data := Map{}
	for _, used := range w.uses {
		if o, exists := m.Find(used.In(w.Namespace)); exists {
			data[o.Name] = o.Data["k"]
		}
	}
	return data
}

// differing returns the objects for which had lacks the present value.
func differing(had, present Map) sets.Set[string] {
	names := sets.New[string]()
	for name, value := range present {
		if had[name] != value {
			names.Insert(name)
		}
	}
	return names
}

// control does what the Deployment controller and a kubelet would.
func (m *model) control(w *workload, d *appsv1.Deployment, data Map) {
	hasTemplate := func(p *pod) bool { return p != nil && reflect.DeepEqual(*p.template, d.Spec.Template) }
	switch {
	case hasTemplate(w.ready):
		w.starting = nil
	case !hasTemplate(w.starting):
		w.starting, w.mayFinish = &pod{template: &d.Spec.Template}, w.ready == nil
		maps.Copy(w.rolledOut, data)
	}
	if p := w.starting; p != nil && p.data == nil && len(data) == len(w.uses) {
		p.data = data
	}
	if p := w.starting; p != nil && p.data != nil && w.mayFinish && !strings.Contains(fmt.Sprint(p.data), poison) {
		w.ready, w.starting = p, nil
	}

	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 2, UpdatedReplicas: 1, AvailableReplicas: 1}
	if w.starting == nil {
		status.Replicas, w.rollsFor = 1, nil
	}
	if !reflect.DeepEqual(status, d.Status) {
		m.editDeployment(w, func(d *appsv1.Deployment) { d.Status = status })
	}
}

// isKnown reports whether keyferry can be relied on to read the namespace.
func (m *model) isKnown(namespace string) bool {
	return !m.refused.Has(namespace) && time.Now().After(m.knownFrom[namespace])
}

// pass lets keyferry and the controller act in turns.
func (m *model) pass(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		unwanted := m.countUnwanted()
		m.Pass(tick)
		for w, seen := range m.checkWorkloads() {
			m.control(w, seen.deployment, seen.data)
		}
		// A rollout that has finished lets the next one begin at once.
		m.Pass(0)
		m.checkWorkloads()
		m.checkWrites(unwanted)
	}
}
