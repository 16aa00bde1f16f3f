package hub_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/fleet"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

var mirrorNamespace = Named("Namespace", "mirror")

func TestSourceReachesTheCopiesOfEachCluster(t *testing.T) {
	run(t, func(f *testFleet) {
		f.Namespaces("team-hub")
		f.Create(source.Labelled("tier", "db").Annotated(to, "team-*, !team-b,\r\n", "keyferry.io/copy-labels", "tier", "keyferry.io/keys", "k", "keyferry.io/deletion-delay", "1h").Holding(Map{"k": one["k"], "admin": "stays"}))
		settings := ConfigMap("platform/settings", one, toClusters, "kubernetes.io/metadata.name!=nowhere", "keyferry.io/replicate-as", "renamed")
		settings.Binary = Map{"raw": "\xff"}
		f.Create(settings)
		f.a.Namespaces("team-b")
		f.expectValues(one, one)
		f.ExpectData(source.In("team-hub"), one)
		f.a.ExpectAbsent(source.In("team-b"))
		Equal(t, "label", f.a.Get(replica).Labels["tier"], "db")
		Equal(t, "delay", f.a.Get(replica).Annotations["state.keyferry.io/deletion-delay"], "1h0m0s")
		Equal(t, "binaryData", f.a.ExpectData(Named("ConfigMap", "mirror/renamed"), one).Binary, settings.Binary)
		f.a.ExpectAbsent(Named("ConfigMap", "team-a/renamed"))
		Contains(t, f.Status(), "ClusterCurrent", "Secret platform/s -> Secret cluster-a/s, cluster-b/s")
		printed, _ := f.list()
		Contains(t, printed, "cluster-a", "test", "2 done")
		Lacks(t, f.lease("cluster-a").Annotations[reportMark], one["k"])

		t.Log("An edit to a mirror is undone, and what others add stays.")
		f.a.Edit(mirror, func(o *Object) { *o = o.Holding(two).Annotated("keyferry.io/allow-pull", "team-b", to, "*") })
		f.expectValues(one, one)
		f.a.Create(Secret("team-b/pulled", nil, "keyferry.io/pull-from", mirror.Path()))
		f.a.ExpectData(Named("Secret", "team-b/pulled"), one)
		f.a.Edit(mirror, func(o *Object) { o.Immutable = true })
		f.SetData(source, two)
		f.expectValues(two, two)

		t.Log("At rest, the only write is one report a minute.")
		f.Pass(time.Minute)
		f.a.writesOnHub()
		f.a.Requests()
		f.ExpectSilence()
		f.a.ExpectRequests()
		writes := f.a.writesOnHub()
		Equal(t, "writes on the hub", slices.Compact(slices.Clone(writes)), []string{"update leases cluster-a"})
		Equal(t, "whether there were four or five in five minutes", len(writes) == 4 || len(writes) == 5, true)
		Contains(t, f.Metrics(), `keyferry_cluster_report_timestamp_seconds{name="cluster-a"`)
	})
}

func TestOnlyTheRuleForClustersReachesOne(t *testing.T) {
	run(t, func(f *testFleet) {
		f.Create(Named("Namespace", "cluster-closed").Annotated("keyferry.io/cluster", "true"), Named("Namespace", "cluster-of-grapes"), Named("Namespace", "cluster-slip").Annotated("keyferry.io/cluster", "yes"))
		everywhere := Secret("platform/everywhere", one, to, "*", "keyferry.io/allow-pull", "*", "kubed.appscode.com/sync", "")
		pulling := []Object{Secret("cluster-a/pulling", nil, "keyferry.io/pull-from", everywhere.Path()), Secret("cluster-slip/pulling", nil, "keyferry.io/pull-from", everywhere.Path())}
		f.Create(append(pulling, everywhere, source)...)
		f.expectValues(one, one)
		f.ExpectData(everywhere.In("cluster-of-grapes"), one)
		f.ExpectAbsent(everywhere.In("cluster-a"), everywhere.In("cluster-slip"), source.In("cluster-of-grapes"), source.In("cluster-closed"), source.In("cluster-slip"))
		for _, o := range pulling {
			f.ExpectData(o, nil)
		}
		status := f.Status()
		Contains(t, status, "takes only what it accepts")
		Lacks(t, status, "NothingSelected")

		t.Log("While the queue is off, the source is frozen.")
		f.Config.Controllers = []string{"replication", "propagation"}
		f.Start()
		f.SetData(source, two)
		f.ExpectWarning(source, "InvalidAnnotation", "needs the queue clusters")
		f.expectValues(one, one)
	})
}

func TestMirrorsOutlastAHubThatFails(t *testing.T) {
	for says, failure := range map[string]*apierrors.StatusError{
		"401": apierrors.NewUnauthorized("chosen by the hub"), "403": apierrors.NewForbidden(corev1.Resource("leases"), "", errors.New("chosen by the hub")),
		"404": apierrors.NewNotFound(corev1.Resource("leases"), "chosen by the hub"), "503": apierrors.NewServiceUnavailable("chosen by the hub"),
	} {
		t.Run(says, func(t *testing.T) {
			run(t, func(f *testFleet) {
				f.Create(source)
				f.expectValues(one, one)
				f.a.failure.Store(failure)
				f.a.Start()
				f.SetData(source, two)
				f.Pass(6 * time.Minute)
				Lacks(t, f.a.ExpectWarning(mirrorNamespace, "HubUnavailable", says), "chosen by the hub")
				f.ExpectWarning(f.a.namespace, "ClusterSilent", "last reported at")
				Equal(t, "verify", f.verify(), []string{"cluster-a: unknown ClusterSilent Secret cluster-a/s"})
				f.a.Delete(replica)
				f.expectValues(one, two)

				f.SetData(source, three)
				f.a.Requests()
				f.a.failure.Store(nil)
				// client-go waits up to a minute before it lists again, and the exchange has its own pause after that.
				f.Pass(2 * time.Minute)
				f.expectValues(three, three)
				Equal(t, "writes to the mirror", strings.Count(strings.Join(f.a.Requests(), " "), "update secrets mirror/s"), 1)
				Lacks(t, f.a.Metrics()+f.Metrics(), "HubUnavailable", "ClusterSilent")
			})
		})
	}
}

func TestMirrorGoesAMinuteAfterItsCopy(t *testing.T) {
	run(t, func(f *testFleet) {
		f.Create(source)
		f.expectValues(one, one)
		f.Annotate(source, toClusters, "cluster-b")
		f.Pass(50 * time.Second)
		f.a.ExpectData(mirror, one)
		Equal(t, "verify", f.verify(), []string{"cluster-a: stale ClusterBehind Secret cluster-a/s"})
		f.Pass(15 * time.Second)
		f.a.ExpectAbsent(mirror, replica)
		Equal(t, "verify", f.verify(), nil)

		t.Log("The Lease goes with the cluster's namespace, so the cluster keeps what it has.")
		f.Stop()
		f.Delete(source.In("cluster-b"))
		f.Pass(30 * time.Second)
		f.Must(f.Client.CoordinationV1().Leases("cluster-b").Delete(t.Context(), fleet.LeaseName, metav1.DeleteOptions{}))
		f.Pass(10 * time.Minute)
		f.b.ExpectData(replica, one)
	})
}

func TestRestoredHubChangesNoMirrorUntilItIsResumed(t *testing.T) {
	run(t, func(f *testFleet) {
		empty := f.backUp()
		f.Create(source)
		f.expectValues(one, one)
		restore := f.backUp()
		f.b.Stop()
		f.SetData(source, two)
		f.expectValues(two, one)
		restore()
		f.b.Start()
		f.Pass(5 * time.Minute)
		f.expectValues(two, one)
		f.ExpectWarning(f.a.namespace, "HubWentBack", "cluster-a/s", "keyferry cluster resume cluster-a")
		f.a.ExpectWarning(mirrorNamespace, "HubWentBack")
		f.ExpectNoWarning(f.b.namespace)

		t.Log("Once the source is right again, the equal mirror is taken up in silence.")
		f.SetData(source, two)
		f.expectValues(two, two)
		Lacks(t, f.Metrics(), "HubWentBack")
		f.SetData(source, three)
		f.expectValues(three, three)

		t.Log("Nor does a hub that lacks the source delete anything.")
		empty()
		f.Pass(5 * time.Minute)
		f.expectValues(three, three)
		Contains(t, f.resume("cluster-a"), "cluster-a   secret/s   is deleted")
		f.Pass(2 * time.Minute)
		f.a.ExpectAbsent(mirror)
		f.Create(source)
		f.expectValues(one, three)
		Contains(t, f.resume(), "cluster-b   secret/s   gets what the hub has now")
		f.Pass(15 * time.Second)
		f.expectValues(one, one)
	})
}

// The spoke's watch can still show the hub as it was before the restore, when its first request reads the restored Lease.
func TestWatchThatLagsARestoreGivesNoTokenBack(t *testing.T) {
	run(t, func(f *testFleet) {
		f.Create(source)
		f.expectValues(one, one)
		old, oldCopy := f.lease("cluster-a"), f.Get(source.In("cluster-a")).AsSecret()
		f.SetData(source, two)
		f.expectValues(two, two)
		f.a.OnHub.Lock()
		f.a.OnHub.PrependReactor("get", "secrets", func(clienttesting.Action) (bool, runtime.Object, error) { return true, oldCopy, nil })
		f.a.OnHub.Unlock()
		f.putLease(old, "")
		f.Pass(2 * time.Minute)
		Lacks(t, f.lease("cluster-a").Annotations[reportMark], f.a.Get(mirror).Annotations["state.keyferry.io/mirror"])
	})
}

func TestNoMirrorIsWrittenBeforeItsTokenIsStored(t *testing.T) {
	run(t, func(f *testFleet) {
		f.Create(source)
		f.expectValues(one, one)
		pause := f.a.PauseBeforeWrite("hub", mirror)
		f.SetData(source, two)
		pause.ExpectReached()
		f.putLease(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "cluster-a", Name: fleet.LeaseName}}, "")
		pause.Resume()
		f.expectValues(one, two)
	})
}

func TestWhatCannotBeMirroredIsReported(t *testing.T) {
	run(t, func(f *testFleet) {
		f.a.Create(Secret(mirror.Path(), two))
		token := Secret("cluster-b/token", nil, "state.keyferry.io/forward", "{}").Typed(corev1.SecretTypeServiceAccountToken)
		rules := Secret("cluster-b/rules", one, "state.keyferry.io/forward", `{"keyferry.io/pull-from": "kube-system/admin"}`, "keyferry.io/allow-pull", "*", "state.keyferry.io/annotations", "keyferry.io/allow-pull")
		f.Create(source, token, rules, Secret("cluster-b/damaged", one, "state.keyferry.io/forward", "["), Secret("cluster-b/unmarked", one))
		f.Pass(round)
		f.a.ExpectData(mirror, two)
		f.a.ExpectWarning(mirrorNamespace, "TargetConflict", "mirror/s")
		f.ExpectWarning(f.a.namespace, "ClusterBlocked", "cluster-a/s", "TargetConflict")
		f.b.ExpectAbsent(token.In("mirror"), Named("Secret", "mirror/damaged"), Named("Secret", "mirror/unmarked"))
		Equal(t, "annotations that a hub can choose", slices.Collect(maps.Keys(f.b.Get(rules.In("mirror")).Annotations)), []string{"state.keyferry.io/mirror"})
		f.a.Delete(mirror)
		f.expectValues(one, one)
	})
}

func TestSecondClusterWithOneCredentialGetsNothing(t *testing.T) {
	run(t, func(f *testFleet) {
		f.Create(source)
		f.expectValues(one, one)
		twin := f.join("cluster-a")
		twin.Start()
		f.Pass(10 * time.Minute)
		f.ExpectWarning(f.a.namespace, "ClusterConflict")
		twin.ExpectWarning(mirrorNamespace, "ClusterConflict")
		twin.ExpectAbsent(mirror)
		Equal(t, "verify", f.verify(), []string{"cluster-a: unknown ClusterSilent Secret cluster-a/s"})

		t.Log("A cluster that takes the place of another needs nobody's help.")
		f.a.Stop()
		f.Pass(4*time.Minute + 30*time.Second)
		twin.ExpectData(replica, one)
		Equal(t, "verify", f.verify(), nil)
	})
}

func TestWavesGoFromClusterToClusterOnEvidence(t *testing.T) {
	run(t, func(f *testFleet) {
		f.Create(source.Annotated(order, "cluster-a", soak, "10m"))
		f.expectValues(one, one)
		f.a.Stop()
		f.SetData(source, two)
		f.Pass(time.Hour)
		f.ExpectWarning(source, "RolloutHeld", "no fresh report has come from Namespace cluster-a")
		f.expectValues(one, one)
		c := f.addCluster("cluster-c")
		c.Start()
		f.Pass(round)
		c.ExpectData(replica, one)

		t.Log("A silence during the soak starts it again.")
		f.a.Start()
		f.Pass(5 * time.Minute)
		f.a.Stop()
		f.Pass(4 * time.Minute)
		f.a.Start()
		f.Pass(9 * time.Minute)
		f.expectValues(two, one)
		Contains(t, f.Status(), "wave 1 (cluster-a): the value is in 1 of 1 target; it soaks until")
		f.Pass(2 * time.Minute)
		f.expectValues(two, two)
		f.Pass(11 * time.Minute)

		t.Log("Other namespaces wait for their wave as data does. A cluster without any shows nothing.")
		f.Annotate(source, to, "nowhere-*")
		f.Pass(time.Hour)
		f.ExpectWarning(source, "RolloutHeld", "nothing vouches", "Namespace cluster-a")
		Equal(t, "the list of a later cluster", f.b.Get(mirror).Annotations[to], "team-*")
		f.Delete(source.In("cluster-b"))
		Contains(t, f.ExpectData(source.In("cluster-b"), two).Annotations["state.keyferry.io/forward"], "team-*")
	})
}

func TestWorkloadThatFailsInOneClusterStopsTheValue(t *testing.T) {
	run(t, func(f *testFleet) {
		f.a.Config.Controllers, f.a.Config.RestartDelay = []string{"replication", "restart"}, time.Second
		f.a.Namespaces("system")
		f.a.Start()
		f.Create(source.Annotated(order, "cluster-a", soak, "0s"))
		f.expectValues(one, one)
		deployments := f.a.Client.AppsV1().Deployments(replica.Namespace)
		roll := func(name string, available int32) {
			d, err := deployments.Get(t.Context(), name, metav1.GetOptions{})
			f.Must(err)
			d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: available, ReadyReplicas: available}
			_, err = deployments.UpdateStatus(t.Context(), d, metav1.UpdateOptions{})
			f.Must(err)
		}
		settle := func(available int32) {
			for range 4 {
				f.Pass(round)
				roll("web", available)
				roll("broken", 0)
			}
		}
		for _, name := range []string{"web", "broken"} {
			d := NewDeployment(Named("Deployment", "team-a/"+name).Annotated("keyferry.io/restart-on-change", "true"), replica)
			d.Generation = 1
			_, err := deployments.Create(t.Context(), d, metav1.CreateOptions{})
			f.Must(err)
		}
		settle(1)
		f.Pass(time.Hour)

		t.Log("A workload that was down before is left out.")
		f.SetData(source, two)
		f.expectValues(two, one)
		settle(1)
		f.expectValues(two, two)
		f.Pass(time.Hour)

		t.Log("One that fails on a value stops that, and the next bad one too.")
		for _, bad := range []Map{three, {"k": "value-four"}} {
			f.SetData(source, bad)
			settle(0)
			f.Pass(time.Minute)
			f.expectValues(bad, two)
			f.ExpectWarning(source, "RolloutHeld", "cluster-a says blocked", "keyferry rollback")
		}
	})
}

func TestForgedReportAffectsOnlyItsOwnCluster(t *testing.T) {
	const head = `{"format":1,"cluster":"id","objects":{`
	var many strings.Builder
	for i := range fleet.MaxObjects {
		fmt.Fprintf(&many, `"secret/s%d":{"state":"done"},`, i)
	}
	for says, report := range map[string]string{
		"is not the JSON":  "\x1b[2J",
		"has a format":     `{"format":2,"cluster":"id"}`,
		"more than 1000":   head + many.String() + `"secret/s":{"state":"done"}}}`,
		"which is the":     head + `"secret/s":{"state":"done","pods":{"workloads":[` + strings.Repeat("{},", 80_000) + `{}]}}}}`,
		"unknown state":    head + `"secret/s":{"state":"\u001b[2J"}}}`,
		"reason or kind":   head + `"secret/s":{"state":"blocked","reason":"Visit example.com"}}}`,
		"an illegal name":  head + `"secret/../platform/s":{"state":"done"}}}`,
		"does not name it": `{"format":1,"cluster":"id","keyferry":"\u001b[2J"}`,
	} {
		t.Run(says, func(t *testing.T) {
			run(t, func(f *testFleet) {
				f.Create(source.Annotated(order, "cluster-b; cluster-a", soak, "0s"))
				f.expectValues(one, one)
				f.a.Stop()
				lease := f.lease("cluster-a")
				lease.Annotations[reportMark] = report
				f.putLease(lease, fleet.SpokeManager)
				f.ExpectWarning(f.a.namespace, "InvalidReport", says)
				f.ExpectNoWarning(source)
				f.SetData(source, two)
				f.expectValues(one, two)
				printed, _ := f.list()
				Lacks(t, printed+f.Status(), "\x1b", "example.com")
			})
		})
	}
}

func TestReportWithATimeOfItsOwnIsNoEvidence(t *testing.T) {
	run(t, func(f *testFleet) {
		f.Create(source)
		f.expectValues(one, one)
		f.a.Stop()
		lease := f.lease("cluster-a")
		lease.ManagedFields[0].Time = new(metav1.NewTime(time.Now().AddDate(1, 0, 0)))
		f.putLease(lease, "")
		Equal(t, "verify", f.verify(), []string{"cluster-a: unknown ClusterSilent Secret cluster-a/s"})
	})
}

func TestVerifyOnTheHubGoesDownToThePods(t *testing.T) {
	run(t, func(f *testFleet) {
		f.Create(source)
		f.expectValues(one, one)
		stop := f.a.startPod("old")
		f.Pass(round)
		f.b.Refuse("list", "pods", func(clienttesting.Action) error {
			return apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no"))
		})
		f.SetData(source, two)
		f.Pass(100 * time.Millisecond)
		Equal(t, "verify", f.verify(), []string{"cluster-a: stale ClusterBehind Secret cluster-a/s", "cluster-b: stale ClusterBehind Secret cluster-b/s"})
		f.Pass(round)
		lines := f.verify()
		Equal(t, "verify", lines[0], "cluster-a: stale ClusterBehind Pod team-a/old")
		Contains(t, lines[1], "cluster-b: unknown PodsNotChecked")

		t.Log("The checks grow rarer, and end with the last stale Pod.")
		countLists := func() int {
			defer f.a.Fake.ClearActions()
			return len(slices.DeleteFunc(f.a.Fake.Actions(), func(a clienttesting.Action) bool { return !a.Matches("list", "pods") }))
		}
		f.Pass(30 * time.Minute)
		countLists()
		f.Pass(30 * time.Minute)
		Equal(t, "lists of Pods in half an hour", countLists(), 3)
		stop()
		f.a.startPod("new")
		f.Pass(11 * time.Minute)
		Lacks(t, fmt.Sprint(f.verify()), "cluster-a")
		countLists()
		f.Pass(time.Hour)
		Equal(t, "lists of Pods at rest", countLists(), 0)
	})
}
