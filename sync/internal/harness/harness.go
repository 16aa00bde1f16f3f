// Package harness runs sync functions, with their real informers and queues,
// on the fake clientset and on a fake clock.
package harness

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Moment is how much time each expectation lets pass: enough for Events, less than the deletion delay.
const Moment = 600 * time.Millisecond

// Harness is a fake cluster with a keyferry that can be started and stopped.
type Harness struct {
	*fixture.User
	// Dialects takes effect at the next Start.
	Dialects dialect.Set
	// Fake and FakeDynamic are keyferry's own clients, so their actions are its requests.
	Fake        *fake.Clientset
	FakeDynamic *dynamicfake.FakeDynamicClient

	build   func(kfsync.Env) []kfsync.Function
	metrics *metrics.Registry
	stop    func()
}

// Run runs a test in which Start starts the functions that build returns.
func Run(t *testing.T, build func(kfsync.Env) []kfsync.Function, test func(*Harness)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		lists := map[schema.GroupVersionResource]string{fixture.Routes: "RouteList", fixture.Gateways: "GatewayList"}
		newDynamic := func() *dynamicfake.FakeDynamicClient {
			return dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists)
		}
		client, dynamic := fake.NewSimpleClientset(), newDynamic()
		client.PrependReactor("*", "*", stamp(client.Tracker()))
		h := &Harness{Dialects: dialect.All(), Fake: fake.NewSimpleClientset(), FakeDynamic: newDynamic(), build: build, stop: func() {}}
		h.Fake.ReactionChain, h.Fake.WatchReactionChain = client.ReactionChain, client.WatchReactionChain
		h.FakeDynamic.ReactionChain, h.FakeDynamic.WatchReactionChain = dynamic.ReactionChain, dynamic.WatchReactionChain
		for resource := range lists {
			h.Fake.Resources = append(h.Fake.Resources, &metav1.APIResourceList{
				GroupVersion: resource.GroupVersion().String(), APIResources: []metav1.APIResource{{Name: resource.Resource}},
			})
		}
		h.User = &fixture.User{T: t, Client: client, Dynamic: dynamic, Await: func(check func() error) error {
			h.Pass(Moment)
			return check()
		}}
		defer h.Stop()
		test(h)
	})
}

var lastVersion atomic.Int64

// stamp adds the little of a server that plans depend on: identity, age, versions and dry runs.
func stamp(tracker clienttesting.ObjectTracker) clienttesting.ReactionFunc {
	return func(action clienttesting.Action) (bool, runtime.Object, error) {
		write, writes := action.(interface{ GetObject() runtime.Object })
		if !writes {
			return false, nil, nil
		}
		object, err := meta.Accessor(write.GetObject())
		if err != nil {
			return true, nil, err
		}
		object.SetResourceVersion(strconv.FormatInt(lastVersion.Add(1), 10))
		if create, creates := action.(clienttesting.CreateActionImpl); creates {
			object.SetUID(uuid.NewUUID())
			object.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
			_, err := tracker.Get(action.GetResource(), action.GetNamespace(), object.GetName())
			// A dry run on a taken name goes on, to fail as it should.
			return len(create.CreateOptions.DryRun) > 0 && err != nil, write.GetObject(), nil
		}
		return false, nil, nil
	}
}

func (h *Harness) wire() (context.Context, context.CancelFunc, kfsync.Env, []kfsync.Function) {
	logger := ktesting.NewLogger(h.T, ktesting.NewConfig(ktesting.Verbosity(0)))
	ctx, cancel := context.WithCancel(klog.NewContext(h.T.Context(), logger))
	env := kfsync.Env{
		Client:   h.Fake,
		Dynamic:  h.FakeDynamic,
		Caches:   informers.New(h.Fake, h.FakeDynamic, h.Dialects),
		Recorder: kfsync.NewRecorder(ctx, h.Fake),
		Metrics:  metrics.New("test"),
	}
	functions := h.build(env)
	env.Caches.Start(ctx)
	return ctx, cancel, env, functions
}

// Start starts keyferry, or restarts it, and lets a moment pass.
func (h *Harness) Start() {
	h.Stop()
	ctx, cancel, env, functions := h.wire()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		kfsync.Run(ctx, env, 4, functions...)
	}()
	h.metrics, h.stop = env.Metrics, func() {
		cancel()
		<-stopped
	}
	h.Pass(Moment)
}

// Stop stops keyferry.
func (h *Harness) Stop() {
	h.stop()
	synctest.Wait()
}

// Pass lets time pass, and keyferry do all that is due.
func (h *Harness) Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Status returns what the status command would print.
func (h *Harness) Status() string {
	h.T.Helper()
	ctx, cancel, env, functions := h.wire()
	defer synctest.Wait()
	defer cancel()
	h.Must(env.Caches.WaitForSync(ctx))
	status, err := kfsync.Preview(ctx, "", false, functions...)
	h.Must(err)
	var text strings.Builder
	h.Must(status.WriteText(&text))
	return text.String()
}

// Metrics returns what a scrape would.
func (h *Harness) Metrics() string {
	response := httptest.NewRecorder()
	h.metrics.Handler().ServeHTTP(response, httptest.NewRequestWithContext(h.T.Context(), http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

// Requests lets a moment pass, and returns keyferry's requests for single objects since
// the last call, sorted, as "verb resource namespace/name". An Event is "event".
func (h *Harness) Requests() []string {
	h.Pass(Moment)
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

// ExpectSilence expects no request for a long while.
func (h *Harness) ExpectSilence() {
	h.T.Helper()
	h.Requests()
	h.Pass(5 * time.Minute)
	h.ExpectRequests()
}

// Refuse has keyferry's matching requests fail for as long as refusal returns an error.
func (h *Harness) Refuse(verb, resource string, refusal func(clienttesting.Action) error) {
	reaction := func(action clienttesting.Action) (bool, runtime.Object, error) {
		err := refusal(action)
		return err != nil, nil, err
	}
	h.Fake.PrependReactor(verb, resource, reaction)
	h.FakeDynamic.PrependReactor(verb, resource, reaction)
}
