//go:build e2e && argo

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// startArgo runs the real controller. Its two servers would listen on every address, so they get a port that cannot be opened.
func (e *env) startArgo() {
	e.T.Helper()
	directory := os.Getenv("ARGO_ROLLOUTS")
	if directory == "" {
		e.T.Fatal("ARGO_ROLLOUTS is not set; use make test-argo, which sets it")
	}
	e.kubectl("apply", "--server-side", "-f", filepath.Join(directory, "crds"))
	e.kubectl("wait", "--for=condition=Established", "crd", "--all")
	controller, err := cluster.Spawn(filepath.Join(directory, "rollouts-controller"), "--kubeconfig="+e.Admin.Kubeconfig, "--leader-elect=false", "--healthzPort=-1", "--metricsPort=-1")
	e.Must(err)
	e.T.Cleanup(controller.Kill)
}

// createRollout has two replicas. Its canary pauses half-way, until someone promotes it.
func (e *env) createRollout(namespace, annotations, spec string) {
	e.T.Helper()
	e.pipe(fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: web, namespace: %s, annotations: {%s}},
		spec: {replicas: 2, selector: {matchLabels: {app: web}}, strategy: {canary: {steps: [{setWeight: 50}, {pause: {}}]}}, %s}}`, namespace, annotations, spec), "apply", "-f", "-")
}

const (
	argoOptIn    = restartOnChange + `: "true"`
	argoTemplate = `template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app, envFrom: [{secretRef: {name: s}}]}]}}`
)

// expectPodsOn expects the two pods in the namespace to have started on the data.
func (k *kubelet) expectPodsOn(namespace string, data Map) {
	k.T.Helper()
	k.Expect(func() error {
		var values []string
		for _, pod := range k.runningPods() {
			if pod.Namespace == namespace {
				k.note(func() { values = append(values, k.dataIn[pod.UID]["k"]) })
			}
		}
		return Differ("values of the pods in "+namespace, values, slices.Repeat([]string{data["k"]}, 2))
	})
}

func TestArgoRolloutsVouchForAValueAndStopABadOne(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.startArgo()
	e.start(restartArgs...)
	e.Namespaces("team-canary", "team-lent", "team-prod")
	source := Secret("default/s", one, to, "team-*", rolloutOrder, "team-canary; team-lent", rolloutSoak, "2s")
	e.Create(source)
	e.ExpectData(source.In("team-prod"), one)
	lender := NewDeployment(Named("Deployment", "team-lent/web"), source)
	lender.Spec.Replicas = new(int32(0))
	_, err := e.Client.AppsV1().Deployments(lender.Namespace).Create(t.Context(), lender, metav1.CreateOptions{})
	e.Must(err)
	e.createRollout("team-canary", argoOptIn, argoTemplate)
	e.createRollout("team-lent", argoOptIn, "workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}")
	e.createRollout("team-prod", "", argoTemplate)
	e.expectRunningPods(6)

	t.Log("A good value restarts both, without a canary and without a write to the lender.")
	writes := len(e.writes())
	e.SetData(source, two)
	e.ExpectData(source.In("team-prod"), two)
	k.expectPodsOn("team-canary", two)
	k.expectPodsOn("team-lent", two)
	Equal(t, "order of the writes", e.namespacesWritten(writes), []string{"team-canary", "team-lent", "team-prod"})
	Lacks(t, strings.Join(e.writes(), "\n"), "deployments")
	Equal(t, "number of ReplicaSets", strings.Count(e.kubectl("get", "replicasets", "-n", "team-canary", "-o", "name"), "replicaset"), 1)
	e.expectStable()

	t.Log("verify finds the Rollout that has not opted in, and its command works.")
	items := e.verify(e.Admin, "secret/s")
	Equal(t, "outcome", outcomesOf(items[:1]), Map{"Rollout team-prod/web": "stale StartedBefore"})
	time.Sleep(2 * time.Second)
	output, err := exec.CommandContext(t.Context(), "sh", "-c", strings.Replace(items[0].Command, "kubectl", e.KubectlPath()+" --kubeconfig="+e.Admin.Kubeconfig, 1)).CombinedOutput()
	Equal(t, "error after "+string(output), err, nil)
	e.command(e.Admin, 0, "verify", "secret/s", "--wait=2m")
	k.expectPodsOn("team-prod", two)

	t.Log("A bad value stops at the canary, and a rollback cures it.")
	e.SetData(source, poison)
	e.ExpectWarning(source, "RolloutHeld", "Rollout team-canary/web")
	e.ExpectData(source.In("team-lent"), two)
	e.command(e.Admin, 0, "rollback", "secret/s", "--yes")
	e.ExpectData(source.In("team-canary"), two)
	// The controller evicts no pod while too few are available. A real kubelet would restart the failing container.
	k.restartContainers()
	k.expectPodsOn("team-canary", two)
	e.Expect(func() error {
		e.standInForLeader()
		result, err := e.Admin.Run(t.Context(), "status", restartFlags...)
		return cmp.Or(err, Differ("exit code after "+result.Stdout, result.ExitCode, 0))
	})
}

func TestArgoRestartThatANewTemplateCancelsIsMadeAgain(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.startArgo()
	e.start(restartArgs...)
	secret := Secret("default/s", one)
	e.Create(secret)
	e.createRollout("default", argoOptIn, argoTemplate)
	e.expectRunningPods(2)

	// No disruption controller runs. Without a status, the API server would tell Argo to try each eviction again, which stalls it for minutes.
	e.kubectl("create", "poddisruptionbudget", "web", "--selector=app=web", "--min-available=2")
	e.kubectl("patch", "poddisruptionbudget/web", "--subresource=status", "--type=merge",
		`--patch={"status":{"observedGeneration":1,"disruptionsAllowed":0,"currentHealthy":2,"desiredHealthy":2,"expectedPods":2}}`)
	e.SetData(secret, two)
	e.ExpectEvent(Named("Rollout", "default/web"), "Normal Restarted")
	e.kubectl("patch", "rollout/web", "--type=json", "--patch", `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"newer"}]`)
	e.kubectl("wait", "rollout/web", "--for=jsonpath={.status.updatedReplicas}=1", "--timeout=1m")
	e.kubectl("delete", "poddisruptionbudget", "web")
	k.expectPodsOn("default", two)
}
