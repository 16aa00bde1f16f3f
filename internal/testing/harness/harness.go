// Package harness runs sync functions, with their real informers and queues,
// on the fake clientset and on a fake clock.
package harness

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/cli/verify"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/workqueue/leader"
)

// Moment is how much time each expectation lets pass: enough for Events, less than the deletion delay.
const Moment = 600 * time.Millisecond

func init() {
	// client-go paces its error logs by the real clock, and would sleep for years on a fake one.
	utilruntime.ErrorHandlers = nil
	// A fake watch panics once its reader is that many events behind.
	watch.DefaultChanSize = 2000
}

// Harness is a fake cluster with a keyferry that can be started and stopped.
type Harness struct {
	*fixture.User
	// Config, Workers and Prepare take effect at the next Start or Command.
	Config  config.Config
	Workers int
	// Prepare is called before the caches start, and may add a function to the daemon's own. It may be nil.
	Prepare func(*kfsync.Wiring)
	// WorkloadsAhead gives workloads resourceVersions that are higher by that much, as from an etcd of their own.
	WorkloadsAhead int64
	// Fake and FakeDynamic are keyferry's own clients, so their actions are its requests.
	Fake        *fake.Clientset
	FakeDynamic *dynamicfake.FakeDynamicClient

	log     *logRecorder
	pauses  pauses
	watches *watches
	// daemon is nil while keyferry is stopped.
	daemon *process
}

// process is a keyferry with running caches.
type process struct {
	ctx  context.Context
	exit context.CancelFunc
	*kfsync.Wiring
	// controllers has those of the latest term, by queue.
	controllers sync.Map
	term        *leader.Term
	// resign stops the workers. It is nil while they are not running.
	resign func()
}

// Run runs a test in which Start starts the queues that controllers lists, as --controllers would. If
// keyferry is still the leader at the end, the test also fails unless ExpectConverged holds.
func Run(t *testing.T, controllers string, test func(*Harness)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t)
		h.Config.Controllers = match.Items(controllers)
		defer h.Stop()
		test(h)
		if h.daemon != nil && h.daemon.resign != nil {
			h.ExpectConverged()
		}
	})
}

func newHarness(t *testing.T) *Harness {
	lists := map[schema.GroupVersionResource]string{fixture.Routes: "RouteList", fixture.Gateways: "GatewayList", fixture.Rollouts: "RolloutList"}
	for kind, resource := range fixture.WithCABundles {
		lists[resource] = kind + "List"
	}
	newDynamic := func() *dynamicfake.FakeDynamicClient {
		return dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists)
	}
	client, dynamic := fake.NewSimpleClientset(), newDynamic()
	h := &Harness{Config: NewConfig(), Workers: 4, Fake: fake.NewSimpleClientset(), FakeDynamic: newDynamic(), log: &logRecorder{t: t}, watches: newWatches()}
	client.PrependReactor("*", "*", (&server{tracker: client.Tracker(), workloadsAhead: &h.WorkloadsAhead}).react)
	dynamic.PrependReactor("*", "*", (&server{tracker: dynamic.Tracker(), workloadsAhead: &h.WorkloadsAhead}).react)
	h.Fake.ReactionChain, h.Fake.WatchReactionChain = client.ReactionChain, nil
	h.Fake.AddWatchReactor("*", h.watches.reactTo(&client.Fake))
	h.FakeDynamic.ReactionChain, h.FakeDynamic.WatchReactionChain = dynamic.ReactionChain, dynamic.WatchReactionChain
	for resource := range lists {
		h.Fake.Resources = append(h.Fake.Resources, &metav1.APIResourceList{
			GroupVersion: resource.GroupVersion().String(), APIResources: []metav1.APIResource{{Name: resource.Resource}},
		})
	}
	h.User = &fixture.User{T: t, Client: client, Dynamic: dynamic, Scrape: h.Metrics, Await: func(check func() error) error {
		h.Pass(Moment)
		return check()
	}}
	return h
}

// NewConfig returns flags under which nothing is refused, held or delayed, so that a test sets only the limits that it is about.
func NewConfig() config.Config {
	return config.Config{
		Dialects: annotations.AllDialects(), OwnNamespace: "system", SourceNamespaces: match.All(), ServiceCA: annotations.DefaultServiceCA, IngressClass: "kong",
	}
}

// Globs parses a flag that lists namespaces.
func (h *Harness) Globs(text string) match.List {
	h.T.Helper()
	if text == "" {
		return match.List{}
	}
	list, err := match.Namespaces.Globs(text)
	h.Must(err)
	return list
}

// wire returns a process whose caches are not started yet.
func (h *Harness) wire() *process {
	p := &process{}
	p.ctx, p.exit = context.WithCancel(klog.NewContext(h.T.Context(), logr.FromSlogHandler(h.log)))
	p.Wiring = kfsync.Wire(h.Fake, h.FakeDynamic, metrics.New("test", true), new(h.Config))
	if h.Config.Hub != nil {
		h.Config.Hub.CheckPods = verify.ForMirrors(p.Caches, p.Functions)
	}
	if h.Prepare != nil {
		h.Prepare(p.Wiring)
	}
	return p
}

// Start starts keyferry as the leader, or restarts it, and lets a moment pass. A keyferry that runs first does what is due, or else it
// would be left to chance whether it sends the Event for its last write. To stop it in the middle of its work, call Stop.
func (h *Harness) Start() {
	synctest.Wait()
	h.Stop()
	h.daemon = h.wire()
	for i, function := range h.daemon.Functions {
		h.daemon.Functions[i] = h.observed(h.daemon, function)
	}
	h.daemon.Caches.Start(h.daemon.ctx)
	h.Lead()
}

// Lead starts a term as leader on the caches that are running, and lets a moment pass.
func (h *Harness) Lead() {
	daemon := h.daemon
	daemon.term = &leader.Term{}
	daemon.term.Extend(time.Now().AddDate(100, 0, 0))
	ctx, cancel := context.WithCancel(leader.Under(daemon.ctx, daemon.term))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		daemon.Run(ctx, h.Workers)
	}()
	daemon.resign = func() {
		cancel()
		<-stopped
	}
	h.Pass(Moment)
}

// StandBy stops the workers and leaves the caches running, as when the Lease is lost.
func (h *Harness) StandBy() {
	if h.daemon.resign != nil {
		h.daemon.resign()
		h.daemon.resign = nil
	}
	synctest.Wait()
}

// LetLeaseLapse ends the right to write, and leaves the workers running, as in a process that was paused for too long.
func (h *Harness) LetLeaseLapse() {
	h.daemon.term.Extend(time.Now())
	h.Pass(time.Millisecond)
}

// Stop stops keyferry.
func (h *Harness) Stop() {
	if h.daemon != nil {
		h.StandBy()
		h.daemon.exit()
		h.daemon = nil
	}
	synctest.Wait()
}

// Probe runs the readiness probe, which finds a right that was revoked, until keyferry stops.
func (h *Harness) Probe() {
	go h.daemon.Caches.Probe(h.daemon.ctx)
}

// Controller returns the queue's controller in the running keyferry.
func (h *Harness) Controller(queue string) plan.Controller {
	controller, _ := h.daemon.controllers.Load(queue)
	return controller.(plan.Controller)
}

// Pass lets time pass, and keyferry do all that is due.
func (h *Harness) Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Command calls use with functions on fresh caches, as a command line beside the daemon would.
func (h *Harness) Command(use func(context.Context, *kfsync.Wiring)) {
	h.T.Helper()
	// A command has no way to the hub.
	hub := h.Config.Hub
	h.Config.Hub = nil
	p := h.wire()
	h.Config.Hub = hub
	defer synctest.Wait()
	defer p.exit()
	p.Caches.Objects()
	p.Caches.Start(p.ctx)
	h.Must(p.Caches.WaitForSync(p.ctx))
	use(p.ctx, p.Wiring)
}

// Preview returns what the status command would report of the plans.
func (h *Harness) Preview() *status.Report {
	h.T.Helper()
	builder := status.NewBuilder("", false)
	h.Command(func(ctx context.Context, w *kfsync.Wiring) {
		h.Must(status.PlanAll(ctx, w.Functions, builder.Planned))
	})
	return builder.Report()
}

// Status returns what the status command would print.
func (h *Harness) Status() string {
	h.T.Helper()
	var text strings.Builder
	h.Must(h.Preview().WriteText(&text))
	return text.String()
}

// Metrics returns what a scrape would.
func (h *Harness) Metrics() string {
	response := httptest.NewRecorder()
	h.daemon.Metrics.Handler().ServeHTTP(response, httptest.NewRequestWithContext(h.T.Context(), http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

// Requests lets a moment pass, and returns what TakeRequests does.
func (h *Harness) Requests() []string {
	h.Pass(Moment)
	return h.TakeRequests()
}

// TakeRequests returns keyferry's requests for single objects since the last call, sorted,
// as "verb resource namespace/name". An Event is "event".
func (h *Harness) TakeRequests() []string {
	var requests []string
	for _, action := range slices.Concat(h.Fake.Actions(), h.FakeDynamic.Actions()) {
		var name string
		switch action := action.(type) {
		case interface{ GetName() string }:
			name = action.GetName()
		case interface{ GetObject() runtime.Object }:
			name = action.GetObject().(metav1.Object).GetName()
		}
		if resource := action.GetResource().Resource; resource == "events" {
			requests = append(requests, "event")
		} else if name != "" {
			requests = append(requests, fmt.Sprintf("%s %s %s/%s", action.GetVerb(), resource, action.GetNamespace(), name))
		}
	}
	h.Fake.ClearActions()
	h.FakeDynamic.ClearActions()
	slices.Sort(requests)
	return requests
}

// ExpectRequests expects exactly these Requests.
func (h *Harness) ExpectRequests(want ...string) {
	h.T.Helper()
	fixture.Equal(h.T, "requests", h.Requests(), want)
}

// ExpectSilence expects no request and no log line for a long while.
func (h *Harness) ExpectSilence() {
	h.T.Helper()
	h.Requests()
	logged := len(h.Log())
	h.Pass(5 * time.Minute)
	h.ExpectRequests()
	fixture.Equal(h.T, "log", h.Log()[logged:], nil)
}

// Refuse has keyferry's matching requests fail for as long as refusal returns an error.
func (h *Harness) Refuse(verb, resource string, refusal func(clienttesting.Action) error) {
	reaction := func(action clienttesting.Action) (bool, runtime.Object, error) {
		err := refusal(action)
		return err != nil, nil, err
	}
	for _, client := range []*clienttesting.Fake{&h.Fake.Fake, &h.FakeDynamic.Fake} {
		// keyferry may be running.
		client.Lock()
		client.PrependReactor(verb, resource, reaction)
		client.Unlock()
	}
}
