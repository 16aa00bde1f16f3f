//go:build e2e

package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const toClusters = "keyferry.io/replicate-to-clusters"

var hubArgs = []string{"--controllers=*,clusters"}

// realFleet is a hub and a spoke, each with a control plane of its own.
type realFleet struct {
	hub, spoke *env
	// kubeconfig has the identity that cluster manifest makes, and no other rights on the hub.
	kubeconfig      string
	spokeArgs       []string
	source, replica Object
}

var euCluster, mirrorNamespace = Named("Namespace", "cluster-eu-1"), Named("Namespace", "keyferry-hub")

func newFleet(t *testing.T, spoke cluster.Options) *realFleet {
	t.Helper()
	f := &realFleet{hub: newLongEnv(t, cluster.Options{Controllers: true}), source: Named("Secret", "platform/shop-db")}
	f.spoke, f.replica = takeEnv(t, spoke), f.source.In("team-a")
	if spoke.Workloads {
		f.spoke.kubectl("apply", "-f", "manifests/restart/")
		f.spokeArgs = restartFlags
	}
	f.hub.kubectl("apply", "-f", "manifests/clusters/")
	f.spoke.kubectl("apply", "-f", "manifests/hub/")
	f.hub.Namespaces("platform")
	f.spoke.Namespaces("team-a")
	folder, steps := t.TempDir(), f.hub.blocksUnder("fleet.md", "Adding a cluster", "sh")
	f.hub.shell(0, "cd '"+folder+"'\n"+steps[0]+steps[1], nil)
	f.kubeconfig = filepath.Join(folder, "kubeconfig")
	f.spoke.shell(0, "cd '"+folder+"'\n"+steps[2], nil)
	f.hub.start(hubArgs...)
	f.startSpoke()
	return f
}

// startSpoke names no namespace that may push.
func (f *realFleet) startSpoke() {
	f.spoke.daemon = f.spoke.startAs(f.spoke.Keyferry.WithFlags(), append(f.spokeArgs, "--hub-kubeconfig="+f.kubeconfig)...)
}

func (f *realFleet) onHub(wantCode int, command string, args ...string) string {
	f.hub.T.Helper()
	result := f.hub.command(f.hub.Admin, wantCode, command, append(args, hubArgs...)...)
	return result.Stdout + result.Stderr
}

// slowly allows for a spoke's delays, which can be longer than the usual patience.
func (f *realFleet) slowly(expect func()) {
	for _, e := range []*env{f.hub, f.spoke} {
		e.Await = func(check func() error) (err error) {
			for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); {
				if err = await(check); err == nil {
					break
				}
			}
			return err
		}
		defer func() { e.Await = await }()
	}
	expect()
}

func TestFleetFromTwoClustersToAVerifiedRotation(t *testing.T) {
	f := newFleet(t, cluster.Options{})
	hub, spoke := f.hub, f.spoke
	hub.shell(0, "keyferry cluster manifest cluster-canary --accept-from=platform | kubectl apply -f -", nil)
	example := strings.Replace(hub.exampleUnder("fleet.md", "Many clusters"), "10m", "1s", 1)
	Contains(t, hub.status(hub.Admin, 0, append(hubArgs, "-f", hub.manifestFile(example))...), "cluster-eu-1/shop-db", "widen", "clusters cluster-*")
	hub.command(hub.Admin, 0, "lint", "-f", hub.manifestFile(example))
	hub.pipe(example, "apply", "-f", "-")
	first := spoke.ExpectNew(f.replica, "password")
	f.onHub(0, "verify", "secret/shop-db", "-n", "platform", "--wait=1m", "--ignore=cluster-canary/*")
	Contains(t, f.onHub(0, "access", "secret/shop-db", "-n", "platform"), "clusters cluster-*", toClusters)

	t.Log("The canary has never reported, so the value goes no further.")
	hub.SetData(f.source, Map{"password": two["k"]})
	hub.ExpectWarning(f.source, "RolloutHeld", "no fresh report has come from Namespace cluster-canary")
	Contains(t, f.onHub(1, "cluster", "list"), "cluster-canary", "has never reported", "1 done")
	Contains(t, f.onHub(1, "verify", "secret/shop-db", "-n", "platform"), "unknown (ClusterSilent)", "stale (LacksValue)")
	Contains(t, f.onHub(0, "explain", "secret/shop-db", "-n", "platform"), "ClusterBehind", "ClusterCurrent", "held (LaterWave)")
	spoke.ExpectUnchanged(first)

	t.Log("With the real cluster first, its report opens the next wave.")
	hub.Annotate(f.source, rolloutOrder, euCluster.Name)
	spoke.ExpectNew(first, "password")
	hub.ExpectData(f.source.In("cluster-canary"), Map{"password": two["k"]})
	hub.Annotate(f.source, toClusters, "cluster-eu-*")
	hub.ExpectAbsent(f.source.In("cluster-canary"))
	f.onHub(0, "verify", "secret/shop-db", "-n", "platform", "--wait=1m")

	t.Log("A Pod that has the old value shows on the hub.")
	spoke.kubectl("create", "serviceaccount", "default", "--namespace=team-a")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "bare"}, Spec: NewDeployment(f.replica, f.replica).Spec.Template.Spec}
	pod.Spec.NodeName = "node"
	pods := spoke.Client.CoreV1().Pods("team-a")
	pod, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
	spoke.Must(err)
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &pod.CreationTimestamp, ContainerStatuses: []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}},
	}}}
	_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	spoke.Must(err)
	hub.Edit(f.source, func(o *Object) { o.Data["password"] = one["k"]; delete(o.Annotations, rolloutOrder) })
	hub.Expect(func() error {
		result, err := hub.Admin.Run(t.Context(), "verify", append(hubArgs, "secret/shop-db", "-n", "platform")...)
		return cmp.Or(err, Differ("whether the Pod is named in "+result.Stdout, strings.Contains(result.Stdout, "Pod team-a/bare in cluster cluster-eu-1"), true))
	})
	spoke.kubectl("delete", "pod/bare", "--namespace=team-a", "--force")
	f.onHub(0, "verify", "secret/shop-db", "-n", "platform", "--wait=2m")

	t.Log("The spoke's credential reads its own namespace, and writes its Lease.")
	for request, want := range (Map{
		"get secrets -n cluster-eu-1": "yes", "update leases/keyferry-cluster -n cluster-eu-1": "yes", "get secrets -n platform": "no", "get secrets -n cluster-canary": "no",
		"update secrets -n cluster-eu-1": "no", "create configmaps -n cluster-eu-1": "no", "create leases -n cluster-eu-1": "no",
	}) {
		_, err := hub.Kubectl(t.Context(), append([]string{"auth", "can-i", "--as=system:serviceaccount:cluster-eu-1:keyferry-cluster"}, strings.Fields(request)...)...)
		Equal(t, "whether it may "+request, err == nil, want == "yes")
	}

	t.Log("A cluster that is removed as the manual says gets no later value, and loses the mirror.")
	hub.shell(0, hub.blocksUnder("fleet.md", "Removing a cluster", "sh")[0], nil)
	hub.ExpectAbsent(f.source.In(euCluster.Name))
	hub.SetData(f.source, Map{"password": canary + "-later"})
	spoke.ExpectData(f.replica, Map{"password": one["k"]})
	f.slowly(func() { spoke.ExpectAbsent(f.source.In(mirrorNamespace.Name), f.replica) })
	f.onHub(0, "verify", "secret/shop-db", "-n", "platform", "--wait=1m")
}

func TestFleetThroughFailures(t *testing.T) {
	f := newFleet(t, cluster.Options{})
	hub, spoke, mirror := f.hub, f.spoke, f.source.In(mirrorNamespace.Name)
	three := Map{"k": canary + "-three"}

	t.Log("The mirror's name is taken.")
	spoke.Create(mirror.Holding(three))
	hub.Create(Secret(f.source.Path(), one, toClusters, "cluster-*", to, "team-*"))
	spoke.ExpectWarning(mirrorNamespace, "TargetConflict")
	hub.ExpectWarning(euCluster, "ClusterBlocked", "TargetConflict")
	spoke.Delete(mirror)
	spoke.ExpectData(f.replica, one)

	t.Log("A spoke that was down takes only the latest value.")
	spoke.stop()
	hub.Must(hub.BackUpEtcd())
	values := spoke.watchValues(mirror, "k")
	for _, data := range []Map{three, two} {
		hub.SetData(f.source, data)
		hub.ExpectData(f.source.In(euCluster.Name), data)
	}
	Contains(t, f.onHub(1, "verify", "secret/shop-db", "-n", "platform"), "ClusterBehind")
	f.startSpoke()
	spoke.ExpectData(f.replica, two)
	Equal(t, "values that the mirror has had", values(), []string{one["k"], two["k"]})

	t.Log("The hub's etcd is restored under the spoke's open watches.")
	hub.stop()
	hub.Must(hub.RestoreEtcd(t.Context()))
	hub.start(hubArgs...)
	hub.ExpectData(f.source, one)
	f.slowly(func() { hub.ExpectWarning(euCluster, "HubWentBack", "keyferry cluster resume") })
	Contains(t, f.onHub(0, "cluster", "resume", "--all"), "secret/shop-db", "may be older", "Nothing was changed")
	f.onHub(2, "cluster", "resume", "cluster-eu-2", "--yes")
	spoke.ExpectData(mirror, two)
	f.onHub(0, "cluster", "resume", euCluster.Name, "--yes")
	spoke.ExpectData(f.replica, one)

	t.Log("While the hub is down, a spoke that starts is ready, and repairs its copies.")
	spoke.stop()
	hub.stop()
	hub.StopAPIServer()
	f.startSpoke()
	spoke.Delete(f.replica)
	spoke.ExpectData(f.replica, one)
	spoke.ExpectWarning(mirrorNamespace, "HubUnavailable", "connection refused")
	spoke.Must(spoke.daemon.Probe(t.Context(), "/readyz"))
	hub.Must(hub.RestartAPIServer(t.Context()))
	hub.start(hubArgs...)
	hub.SetData(f.source, two)
	f.slowly(func() { spoke.ExpectData(f.replica, two) })

	t.Log("A forged report gets a Warning, and the spoke's next one replaces it.")
	spoke.stop()
	hub.kubectl("annotate", "--overwrite", "lease/keyferry-cluster", "--namespace="+euCluster.Name, "state.keyferry.io/report="+strings.Repeat("{", 100_000))
	hub.ExpectWarning(euCluster, "InvalidReport")
	t.Log("That also works for a Lease without managedFields, from which the hub takes the report's age.")
	hub.kubectl("patch", "lease/keyferry-cluster", "--namespace="+euCluster.Name, "--type=merge", `--patch={"metadata":{"managedFields":[{}]}}`)
	f.startSpoke()
	f.onHub(0, "verify", "secret/shop-db", "-n", "platform", "--wait=1m")

	t.Log("A second cluster has the same credential. The mirror namespace tells them apart, so another one stands in for it.")
	spoke.Namespaces("twin")
	twin := spoke.startAs(spoke.Keyferry.WithFlags(), "--hub-kubeconfig="+f.kubeconfig, "--mirror-namespace=twin", "--controllers=replication")
	hub.ExpectWarning(euCluster, "ClusterConflict")
	Contains(t, f.onHub(1, "verify", "secret/shop-db", "-n", "platform"), "shares its credential")
	spoke.ExpectAbsent(f.source.In("twin"))
	twin.Kill()

	t.Log("The hub answers 403, 404 and 401 in turn. The last comes from a kubeconfig that is changed under the running daemon.")
	expectRefusal := func(says string) {
		t.Helper()
		spoke.kubectl("annotate", "--overwrite", "namespace/"+mirrorNamespace.Name, "look=for-"+says)
		f.slowly(func() { spoke.ExpectWarning(mirrorNamespace, "HubUnavailable", "the hub answers "+says) })
	}
	hub.kubectl("delete", "lease/keyferry-cluster", "secret/shop-db", "--namespace="+euCluster.Name)
	expectRefusal("404")
	hub.kubectl("delete", "rolebinding/keyferry-cluster", "--namespace="+euCluster.Name)
	expectRefusal("403")
	file, err := clientcmd.LoadFromFile(f.kubeconfig)
	hub.Must(err)
	for _, user := range file.AuthInfos {
		user.Token = "revoked"
	}
	hub.Must(clientcmd.WriteToFile(*file, f.kubeconfig))
	expectRefusal("401")
	spoke.ExpectData(mirror, two)
}

func TestFleetKubeconfigThatCannotWorkGetsOneLine(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	const parts = "clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]\nusers: [{name: u, user: {token: " + canary + "}}]\n"
	for says, text := range (Map{
		"is no kubeconfig":           "users: [" + canary,
		"current-context is not set": "",
		"must have the cluster's":    parts + "contexts: [{name: x, context: {cluster: c, user: u}}]\ncurrent-context: x",
		"a cluster or a user":        parts + "contexts: [{name: x, context: {cluster: d, user: u, namespace: 'n'}}]\ncurrent-context: x",
		"no such file":               strings.Replace(parts, "token:", "tokenFile: absent, as:", 1) + "contexts: [{name: x, context: {cluster: c, user: u, namespace: 'n'}}]\ncurrent-context: x",
	}) {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		e.Must(os.WriteFile(path, []byte(text), 0o600))
		printed := e.command(e.Keyferry, 2, "run", "--hub-kubeconfig="+path).Stderr
		Contains(t, printed, "--hub-kubeconfig: ", says)
		Equal(t, "lines", strings.Count(printed, "\n"), 1)
	}
	Contains(t, e.command(e.Keyferry, 2, "run", "--hub-kubeconfig=x", "--mirror-namespace=keyferry-system").Stderr, "must not be keyferry's own")
	Contains(t, e.command(e.Admin, 2, "cluster", "manifest", "eu").Stderr, "--accept-from")
	Contains(t, e.command(e.Admin, 2, "cluster", "manifest", "EU", "--accept-from=platform").Stderr, "the name of its namespace")
}
