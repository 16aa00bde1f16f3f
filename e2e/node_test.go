//go:build e2e && node

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestNodeEveryCommandThatVerifyPrintsWorks(t *testing.T) {
	n := newNode(t, "commands")
	source, next := n.source(), n.value("two")
	n.Create(source)
	n.ExpectData(source.In(n.team), source.Data)
	env := n.podSpec(n.container(fromEnv))
	initContainer := fmt.Sprintf(`initContainers: [{name: init, image: %q, command: ["true"], %s}]`, n.busybox, fromVolume)
	n.apply(n.team,
		workload("Deployment", "env", "", "", env),
		workload("Deployment", "opted-in", restartOnChange+`: "true"`, "", env),
		workload("Deployment", "volume", "", "", n.podSpec(n.container(fromVolume))),
		workload("Deployment", "subpath", "", "", n.podSpec(n.container(fromSubPath))),
		workload("Deployment", "init", "", "", n.podSpec(n.container(fromEnv), initContainer)),
		workload("Deployment", "paused", "", "", env),
		workload("StatefulSet", "rolling", "", "", env),
		workload("StatefulSet", "on-delete", "", "replicas: 2, updateStrategy: {type: OnDelete}", env),
		workload("DaemonSet", "daemon", "", "", env),
		fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {backoffLimit: 0, template: {spec: %s}}}", n.podSpec(n.container(fromEnv), "restartPolicy: Never")),
		pod("bare", env),
	)
	nodes, err := n.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	n.Must(err)
	pods := 11 + len(slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 }))
	n.expectSeen(pods, source.Data)
	n.shell("kubectl rollout pause deployment/paused -n "+n.team, "")

	n.rotate(source, next)
	ran := sets.New[string]()
	n.Expect(func() error {
		var left []string
		for _, item := range n.verify(next) {
			left = append(left, item.Object.Name)
			if item.Command != "" && item.Object.Name != "opted-in" && !ran.Has(item.Command) {
				t.Log(item.Command)
				ran.Insert(item.Command)
				n.shell(item.Command, "")
			}
		}
		slices.Sort(left)
		return Differ("what is left", left, []string{"job", "paused"})
	})
	Equal(t, "commands", len(ran), 9)
	Equal(t, "failures of the Job", n.shell("kubectl get job/job -o jsonpath={.status.failed} -n "+n.team, ""), "")

	t.Log("The advice for the other two works as well.")
	n.shell(fmt.Sprintf("kubectl delete job/job -n %[1]s; kubectl rollout resume deployment/paused -n %[1]s; kubectl rollout restart deployment/paused -n %[1]s", n.team), "")
	n.expectSeen(pods-1, next)
	n.Expect(func() error { return Differ("what is left", n.verify(next), nil) })
}

func TestNodePodThatIsSlowToStartHasTheOldValue(t *testing.T) {
	n := newNode(t, "slow")
	source, next := n.source(), n.value("two")
	n.Create(source)
	n.ExpectData(source.In(n.team), source.Data)

	// A registry that never answers holds up the first container's pull, and with it the start of the second.
	n.apply(n.team, pod("registry", n.podSpec(fmt.Sprintf(`{name: registry, image: %q, command: [sh, -c, "timeout 60 nc -l -p 5999 -e sleep 20; sleep 9999"]}`, n.busybox), "hostNetwork: true")))
	n.shell("kubectl wait --for=condition=Ready pod/registry --timeout=2m -n "+n.team, "")
	nodeName := n.shell("kubectl get pod/registry -o jsonpath={.spec.nodeName} -n "+n.team, "")
	n.apply(n.team,
		pod("pulling", n.podSpec(`{name: slow, image: "127.0.0.1:5999/slow:1"}, `+n.container(fromSubPath), "nodeName: "+nodeName)),
		pod("hooked", n.podSpec(n.container(fromEnv+`, lifecycle: {postStart: {exec: {command: [sleep, "20"]}}}`))),
	)
	n.ExpectEvent(Named("Pod", n.team+"/pulling"), "Pulling")
	n.ExpectEvent(Named("Pod", n.team+"/hooked"), "Started")
	n.rotate(source, next)
	Equal(t, "while they start", outcomesOf(n.verify(next)), Map{"Pod " + n.team + "/pulling": "stale StartedBefore", "Pod " + n.team + "/hooked": "unknown Starting"})

	n.expectSeen(2, source.Data)
	// A process has its log before the hook has ended, and so before the Pod's status shows it running.
	n.Expect(func() error {
		return Differ("once they run", outcomesOf(n.verify(next)), Map{"Pod " + n.team + "/pulling": "stale StartedBefore", "Pod " + n.team + "/hooked": "stale StartedBefore"})
	})
}

func TestNodeRestartDoesNotBringAnImmutableSecret(t *testing.T) {
	n := newNode(t, "immutable")
	source, next := n.source(), n.value("two")
	n.Create(source)
	n.Edit(n.ExpectData(source.In(n.team), source.Data), func(o *Object) { o.Immutable = true })
	n.apply(n.team, workload("Deployment", "web", restartOnChange+`: "true"`, "", n.podSpec(n.container(fromEnv))))
	n.expectSeen(1, source.Data)

	n.rotate(source, next)
	n.ExpectEvent(Named("Deployment", n.team+"/web"), "Warning RestartBlocked", "immutable")
	item := n.verify(next)[0]
	Equal(t, "reason and command", []string{item.Reason, item.Command}, []string{"Immutable", ""})

	t.Log("After a rolling restart the new process has the old value, and verify is not deceived.")
	web, old := "deployment/web -n "+n.team, n.seen(n.team)
	n.shell("kubectl rollout restart "+web+"; kubectl rollout status "+web, "")
	n.Expect(func() error {
		seen := n.seen(n.team)
		return Differ("whether only a new Pod runs", len(seen) == 1 && !maps.Equal(seen, old), true)
	})
	n.expectSeen(1, source.Data)
	Equal(t, "reason", n.verify(next)[0].Reason, "Immutable")

	t.Log("The advice works:", item.Advice)
	n.shell(fmt.Sprintf("kubectl scale --replicas=0 %[1]s; kubectl wait --for=delete pod --all --timeout=1m -n %[2]s; sleep 2; kubectl rollout restart %[1]s; kubectl scale --replicas=1 %[1]s", web, n.team), "")
	n.expectSeen(1, next)
	n.Expect(func() error { return Differ("what is left", n.verify(next), nil) })
	output, _ := n.keyferry("explain")
	Lacks(t, output, "RestartBlocked")
}

func TestNodeValueThatCrashesTheCanaryLateGoesNoFurther(t *testing.T) {
	n := newNode(t, "late")
	prod := n.team + "-prod"
	n.addNamespaces(prod)
	const soak = 15 * time.Second
	source := n.source(to, n.team+", "+prod, rolloutOrder, n.team, rolloutSoak, soak.String())
	n.Create(source)
	n.ExpectData(source.In(prod), source.Data)
	for _, namespace := range []string{n.team, prod} {
		n.apply(namespace, workload("Deployment", "web", restartOnChange+`: "true"`, "", n.podSpec(n.container(fromEnv))))
	}
	n.expectSeen(1, source.Data)

	n.SetData(source, n.value("late"))
	n.expectSeen(1, n.value("late"))
	n.ExpectEvent(source, "Warning RolloutHeld", "Deployment "+n.team+"/web")
	time.Sleep(2 * soak)
	n.ExpectData(source.In(prod), source.Data)

	t.Log("A rollback cures the canary, and a good value then reaches every Pod.")
	n.keyferry("rollback", "--yes")
	n.expectSeen(1, source.Data)
	n.SetData(source, n.value("two"))
	output, exitCode := n.keyferry("verify", "--wait=3m")
	Equal(t, "exit code after "+output, exitCode, 0)
	Equal(t, "values in production", slices.Collect(maps.Values(n.seen(prod))), []string{n.value("two")["k"]})
}

func TestNodeChartRunsAsAHubAndAsASpoke(t *testing.T) {
	n := newNode(t, "spoke")
	source := Secret(n.src+"/"+n.team, n.value("one"), toClusters, nodeNamespacePrefix+"cluster")
	n.Create(source)
	n.ExpectData(source.In(mirrorNamespace.Name), source.Data)
	n.SetData(source, n.value("two"))
	output, exitCode := n.keyferry("verify", "--wait=2m", "--output=json")
	Equal(t, "exit code after "+output, exitCode, 0)
	Contains(t, output, `"cluster": "`+nodeNamespacePrefix+`cluster"`)
	n.ExpectData(source.In(mirrorNamespace.Name), n.value("two"))
}
