//go:build e2e && faults

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// addCluster starts one more spoke on the spoke's control plane, with a mirror namespace of its name. It gets its token from an exec plugin.
func (f *realFleet) addCluster(name string) *cluster.Daemon {
	hub := f.hub
	hub.T.Helper()
	hub.shell(0, "keyferry cluster manifest "+name+" --accept-from=platform | kubectl apply -f -", nil)
	token := strings.TrimSpace(hub.kubectl("create", "token", "keyferry-cluster", "--namespace="+name))
	file, err := clientcmd.LoadFromFile(f.kubeconfig)
	hub.Must(err)
	file.Contexts["hub"].Namespace = name
	const version = "client.authentication.k8s.io/v1"
	file.AuthInfos["spoke"] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: version, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Command: "echo", Args: []string{fmt.Sprintf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": %q}}`, version, token)},
	}}
	kubeconfig := filepath.Join(hub.T.TempDir(), "kubeconfig")
	hub.Must(clientcmd.WriteToFile(*file, kubeconfig))
	f.spoke.Namespaces(name)
	return f.spoke.startAs(f.spoke.Keyferry.WithFlags(), "--hub-kubeconfig="+kubeconfig, "--mirror-namespace="+name, "--controllers=replication")
}

// The other failures are tried during the five minutes that it takes a cluster to count as silent.
func TestFaultsOfAFleetThatTakeMinutes(t *testing.T) {
	f := newFleet(t, cluster.Options{Workloads: true})
	hub, spoke, k := f.hub, f.spoke, f.spoke.startKubelet()

	t.Log("A second cluster gets a Secret, and then goes down.")
	late, probe := Named("Namespace", "cluster-late"), Secret("platform/probe", one, toClusters, "cluster-late")
	lateSpoke := f.addCluster(late.Name)
	hub.Create(probe)
	spoke.ExpectData(probe.In(late.Name), one)
	f.onHub(0, "verify", "secret/probe", "-n", "platform", "--wait=2m")
	hub.Must(lateSpoke.Stop())
	wentDown := time.Now()

	t.Log("A value goes to the next cluster when the first one's workload runs on it, and not if that fails.")
	hub.Create(Secret(f.source.Path(), one, toClusters, "cluster-*", to, "team-a", rolloutOrder, euCluster.Name, rolloutSoak, "1s"))
	spoke.deploy(Named("Deployment", "team-a/web").Annotated(restartOnChange, "true"), f.replica)
	k.expectHistories(map[string]int{"one": 1})
	spoke.expectRolledOut()
	hub.SetData(f.source, two)
	hub.ExpectData(f.source.In(late.Name), two)
	Equal(t, "values that the pods had when the wave opened", k.histories(), map[string]int{"one two": 1})
	hub.SetData(f.source, poison)
	k.expectHistories(map[string]int{"one two poison": 1})
	hub.ExpectWarning(f.source, "RolloutHeld", euCluster.Name)
	hub.ExpectData(f.source.In(late.Name), two)
	f.onHub(0, "rollback", "secret/shop-db", "-n", "platform", "--yes")
	// The second value is not stable, since the cluster that is down has never vouched for it.
	k.expectHistories(map[string]int{"one two poison one": 1})

	t.Log("A source that is withdrawn loses its mirror after a minute, and the spoke's brake holds its 11 copies.")
	wide := Secret("platform/wide", one, toClusters, euCluster.Name, to, "wide-*")
	hub.Create(wide)
	var copies []Object
	for i := range 11 {
		spoke.Namespaces(fmt.Sprint("wide-", i))
		copies = append(copies, spoke.ExpectData(wide.In(fmt.Sprint("wide-", i)), one))
	}
	withdrawn := time.Now()
	hub.Delete(wide)
	f.slowly(func() { spoke.ExpectAbsent(wide.In(mirrorNamespace.Name)) })
	Equal(t, "whether the mirror stayed for a minute", time.Since(withdrawn) >= time.Minute, true)
	spoke.Expect(func() error {
		return Differ("whether the brake holds", strings.Contains(spoke.scrape(), `reason="DeletionHeld"`), true)
	})
	spoke.settle()
	for _, replica := range copies {
		spoke.ExpectUnchanged(replica)
	}

	t.Log("The cluster's namespace on the hub is deleted, and the spoke keeps what it has.")
	mirror := spoke.ExpectData(f.source.In(mirrorNamespace.Name), one)
	hub.deleteNamespace(euCluster.Name)
	f.slowly(func() { spoke.ExpectWarning(mirrorNamespace, "HubUnavailable") })
	time.Sleep(max(70*time.Second, time.Until(wentDown.Add(4*time.Minute))))
	spoke.ExpectUnchanged(mirror)
	spoke.ExpectData(f.replica, one)

	t.Log("After five minutes the hub warns of the cluster that is down, and verify no longer vouches for it.")
	hub.ExpectWarning(late, "ClusterSilent")
	Contains(t, f.onHub(1, "verify", "secret/probe", "-n", "platform"), "unknown (ClusterSilent)")
	Contains(t, f.onHub(1, "cluster", "list"), late.Name, "unknown, since it")
}
