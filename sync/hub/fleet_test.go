package hub_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/cli/cluster"
	"github.com/keyferry/keyferry/internal/cli/verify"
	"github.com/keyferry/keyferry/internal/fleet"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

// These helpers run a hub and its spokes on fake clusters. The tests cover the queues clusters and rotation on the hub too.

const (
	toClusters = "keyferry.io/replicate-to-clusters"
	to         = "keyferry.io/replicate-to"
	order      = "keyferry.io/rollout-order"
	soak       = "keyferry.io/rollout-soak"
	reportMark = "state.keyferry.io/report"
	// round is enough for a change to reach a spoke's copies, and for its report to come back.
	round = 4 * time.Second
)

var (
	one, two, three = Map{"k": "value-one"}, Map{"k": "value-two"}, Map{"k": "value-three"}
	source          = Secret("platform/s", one, toClusters, "cluster-*", to, "team-*")
	mirror, replica = source.In("mirror"), source.In("team-a")
)

type testFleet struct {
	*harness.Harness
	a, b *spoke
}

type spoke struct {
	*harness.Spoke
	namespace Object
	// failure is what the hub answers this spoke's requests with. It is nil while they pass.
	failure atomic.Pointer[apierrors.StatusError]
}

func run(t *testing.T, test func(*testFleet)) {
	t.Helper()
	harness.Run(t, "replication,propagation,clusters", func(h *harness.Harness) {
		h.Namespaces("platform")
		f := &testFleet{Harness: h}
		f.a, f.b = f.addCluster("cluster-a"), f.addCluster("cluster-b")
		h.Start()
		f.a.Start()
		f.b.Start()
		test(f)
		f.Pass(round)
	})
}

func (f *testFleet) addCluster(name string) *spoke {
	f.Create(Named("Namespace", name).Annotated("keyferry.io/cluster", "true", "keyferry.io/accept-from", "platform"))
	return f.join(name)
}

func (f *testFleet) join(name string) *spoke {
	s := &spoke{Spoke: f.NewSpoke(name, "replication,propagation"), namespace: Named("Namespace", name)}
	s.Namespaces("team-a")
	s.OnHub.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		if failure := s.failure.Load(); failure != nil {
			return true, nil, failure
		}
		return false, nil, nil
	})
	return s
}

// expectValues lets a round pass, and expects the data in the copies of the two spokes.
func (f *testFleet) expectValues(a, b Map) {
	f.T.Helper()
	f.Pass(round)
	f.a.ExpectData(replica, a)
	f.b.ExpectData(replica, b)
}

func (f *testFleet) lease(name string) *coordinationv1.Lease {
	f.T.Helper()
	lease, err := f.Client.CoordinationV1().Leases(name).Get(f.T.Context(), fleet.LeaseName, metav1.GetOptions{})
	f.Must(err)
	return lease
}

// putLease writes it as a restore does, or with a manager as a spoke does.
func (f *testFleet) putLease(lease *coordinationv1.Lease, manager string) {
	f.T.Helper()
	lease = lease.DeepCopy()
	lease.ResourceVersion = ""
	_, err := f.Client.CoordinationV1().Leases(lease.Namespace).Update(f.T.Context(), lease, metav1.UpdateOptions{FieldManager: manager})
	f.Must(err)
}

// backUp returns a function that puts the source, its history, its copies and the Leases back as they are now, while no daemon runs on the hub.
func (f *testFleet) backUp() (restore func()) {
	names := []Object{source, Named("Secret", "platform/keyferry-history.secret.s"), source.In("cluster-a"), source.In("cluster-b")}
	saved, leases := map[string]Object{}, []*coordinationv1.Lease{f.lease("cluster-a"), f.lease("cluster-b")}
	for _, name := range names {
		if o, exists := f.Find(name); exists {
			saved[o.Path()] = o
		}
	}
	return func() {
		f.Stop()
		// A real restore is one step, and a spoke's first requests after it come later.
		for _, s := range []*spoke{f.a, f.b} {
			defer s.failure.Store(s.failure.Swap(apierrors.NewServiceUnavailable("restoring")))
		}
		synctest.Wait()
		for _, lease := range leases {
			f.putLease(lease, "")
		}
		for _, name := range names {
			if o, wasThere := saved[name.Path()]; wasThere {
				o.ResourceVersion = ""
				f.Must(o.Put(f.T.Context(), f.Client))
			} else if _, exists := f.Find(name); exists {
				f.Delete(name)
			}
		}
		f.Start()
	}
}

func (f *testFleet) list() (text string, all cluster.List) {
	f.T.Helper()
	all, err := cluster.Read(f.T.Context(), f.Client)
	f.Must(err)
	var printed strings.Builder
	f.Must(all.WriteText(&printed))
	return printed.String(), all
}

func (f *testFleet) resume(names ...string) string {
	f.T.Helper()
	_, all := f.list()
	held, err := cluster.PlanResume(f.T.Context(), f.Client, all, names...)
	f.Must(err)
	var printed strings.Builder
	f.Must(held.WriteText(&printed))
	f.Must(held.Apply(f.T.Context(), f.Client))
	return printed.String()
}

// verify returns what is not current, as "cluster: outcome reason object".
func (f *testFleet) verify() (lines []string) {
	f.T.Helper()
	var verifier *verify.Verifier
	f.Prepare = func(w *kfsync.Wiring) {
		var err error
		verifier, err = verify.New(f.T.Context(), w.Caches, w.Functions, harness.RefOf(source), verify.Options{IsStrict: true})
		f.Must(err)
	}
	f.Command(func(ctx context.Context, _ *kfsync.Wiring) {
		f.Prepare = nil
		report, err := verifier.Verify(ctx)
		f.Must(err)
		for _, item := range report.Items {
			if item.Outcome != verify.Current {
				lines = append(lines, fmt.Sprintf("%s: %s %s %s", item.Cluster, item.Outcome, item.Reason, item.Object))
			}
		}
		Equal(f.T, "whether verify is done", report.IsDone(), len(lines) == 0)
	})
	return lines
}

// writesOnHub returns the spoke's since the last call.
func (s *spoke) writesOnHub() (writes []string) {
	for _, action := range s.OnHub.Actions() {
		if !slices.Contains([]string{"get", "list", "watch"}, action.GetVerb()) {
			writes = append(writes, action.GetVerb()+" "+action.GetResource().Resource+" "+action.GetNamespace())
		}
	}
	s.OnHub.ClearActions()
	return writes
}

// startPod starts one that has the copy in its environment.
func (s *spoke) startPod(name string) (stop func()) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: replica.Namespace, Name: name}, Spec: NewDeployment(replica, replica).Spec.Template.Spec}
	now := metav1.Now()
	pod.Spec.NodeName, pod.Status = "node", corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &now, ContainerStatuses: []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
	}}}
	pods := s.Client.CoreV1().Pods(pod.Namespace)
	_, err := pods.Create(s.T.Context(), pod, metav1.CreateOptions{})
	s.Must(err)
	return func() { s.Must(pods.Delete(s.T.Context(), name, metav1.DeleteOptions{})) }
}
