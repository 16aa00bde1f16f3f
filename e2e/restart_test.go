//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	restartOnChange = "keyferry.io/restart-on-change"
	restartDelay    = time.Second
	maxRestarts     = 3
	teamCount       = 20
)

var (
	restartArgs = []string{"--controllers=*,restart", "--restart-delay=" + restartDelay.String(), fmt.Sprint("--max-restarts=", maxRestarts)}
	// restartFlags are for a command beside such a daemon.
	restartFlags = slices.Clip(append(restartArgs, "--leader-election-namespace="+cluster.Namespace))
)

func newWorkloadEnv(t *testing.T) (*env, *kubelet) {
	t.Helper()
	e := newEnv(t, cluster.Options{Workloads: true})
	e.kubectl("apply", "-f", "manifests/restart/")
	return e, e.startKubelet()
}

func (e *env) deploy(o Object, from Object) {
	e.T.Helper()
	_, err := e.Client.AppsV1().Deployments(o.Namespace).Create(e.T.Context(), NewDeployment(o, from), metav1.CreateOptions{})
	e.Must(err)
}

// deployTeams returns a source whose copies are each used by a Deployment. The daemon must be running.
func (k *kubelet) deployTeams() Object {
	k.T.Helper()
	source := Secret("default/s", one, to, "team-*")
	k.Create(source)
	for i := range teamCount {
		namespace := fmt.Sprint("team-", i)
		k.Namespaces(namespace)
		k.deploy(Named("Deployment", namespace+"/web").Annotated(restartOnChange, "true"), source)
	}
	k.expectHistories(map[string]int{"one": teamCount})
	k.expectRolledOut()
	k.takeMostStarting()
	return source
}

// expectRolledOut expects every Deployment to have only new and available pods, and to hold no place.
func (e *env) expectRolledOut() {
	e.T.Helper()
	e.Expect(func() error {
		list, err := e.Client.AppsV1().Deployments("").List(e.T.Context(), metav1.ListOptions{FieldSelector: "metadata.namespace!=" + cluster.Namespace})
		e.Must(err)
		for _, d := range list.Items {
			if d.Status.Replicas != 1 || d.Status.UpdatedReplicas != 1 || d.Status.AvailableReplicas != 1 || d.Annotations["state.keyferry.io/rollout"] != "" {
				return fmt.Errorf("%s/%s is still rolling: %+v", d.Namespace, d.Name, d.Status)
			}
		}
		return nil
	})
}

func TestRotationRollsEveryWorkloadOnceAndABadOneStops(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.start(restartArgs...)
	source := k.deployTeams()

	e.SetData(source, two)
	k.expectHistories(map[string]int{"one two": teamCount})
	Equal(t, "most namespaces that rolled at a time", k.takeMostStarting(), maxRestarts)
	e.ExpectEvent(Named("Deployment", "team-7/web"), "Normal Restarted", "Secret s")
	e.expectRolledOut()
	e.expectSilentRestart(restartArgs...)

	t.Log("A value that makes pods unready stops after the first namespaces.")
	e.SetData(source, poison)
	e.ExpectWarning(source, "RestartsHeld", "17 more of its namespaces")
	k.expectHistories(map[string]int{"one two poison": maxRestarts, "one two": teamCount - maxRestarts})
	Contains(t, e.status(e.Admin, 1, restartFlags...), "Total: 3 rolling, 17 held, 1 blocked")
	Contains(t, e.command(e.Admin, 0, "explain", append(restartFlags, "secret/s", "--all")...).Stdout, "\n  Deployment team-7/web ", "held (Waiting)", "RestartsHeld")

	t.Log("status -f shows what the correction would restart, and it recovers them all.")
	correction := fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: %s}}", three["k"])
	Contains(t, e.status(e.Admin, 0, append(restartFlags, "-f", e.manifestFile(correction))...), "20 update, 3 restart")
	e.SetData(source, three)
	k.expectHistories(map[string]int{"one two poison three": maxRestarts, "one two three": teamCount - maxRestarts})
	e.expectRolledOut()
	e.status(e.Admin, 0, restartFlags...)
}

func TestKillsAndAChangeOfLeaderLoseAndRepeatNoRestart(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.start(restartArgs...)
	source := k.deployTeams()
	rolled := func(count int) {
		t.Helper()
		e.Expect(func() error { return Differ("whether enough have rolled", k.histories()["one two"] >= count, true) })
	}

	e.daemon.Kill()
	e.SetData(source, two)
	for _, count := range []int{1, 5} {
		e.start(restartArgs...)
		rolled(count)
		e.daemon.Kill()
	}
	elected := append([]string{"--leader-elect"}, restartArgs...)
	e.start(elected...)
	rolled(k.histories()["one two"] + 1)
	standby := e.startAs(e.Keyferry, elected...)
	e.stop()
	Equal(t, "whether restarts are left for the standby", k.histories()["one"] > 0, true)
	e.daemon = standby
	k.expectHistories(map[string]int{"one two": teamCount})
	AtMost(t, "most namespaces that rolled at a time", k.takeMostStarting(), maxRestarts)
}

func TestEveryKindOfWorkloadAndAMigrationFromReloader(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.pipe(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"node"}}`, "apply", "-f", "-")
	secret := Secret("default/s", one)
	e.Create(secret)
	const template = `{metadata: {labels: {app: %[1]s}, annotations: {reloader.stakater.com/last-reloaded-from: "{}"}}, spec: {%[2]s tolerations: [{operator: Exists}],
		containers: [{name: app, image: app, envFrom: [{secretRef: {name: s}}], env: [{name: STAKATER_S_SECRET, value: f83e99e3}]}]}}`
	for kind, name := range (Map{"Deployment": "web", "StatefulSet": "db", "DaemonSet": "agent"}) {
		e.pipe(fmt.Sprintf("---\n{apiVersion: apps/v1, kind: %[3]s, metadata: {name: %[1]s, annotations: {reloader.stakater.com/auto: 'true'}},"+
			"spec: {selector: {matchLabels: {app: %[1]s}}, template: "+template+"}}", name, "", kind), "apply", "-f", "-")
	}
	e.pipe(fmt.Sprintf("---\n{apiVersion: batch/v1, kind: Job, metadata: {name: %[1]s, annotations: {reloader.stakater.com/auto: 'true'}}, spec: {template: "+template+"}}",
		"job", "restartPolicy: Never,"), "apply", "-f", "-")
	e.pipe(fmt.Sprintf("---\n{apiVersion: batch/v1, kind: CronJob, metadata: {name: %[1]s, annotations: {keyferry.io/restart-on-change: 'true'}},"+
		"spec: {schedule: '@yearly', suspend: true, jobTemplate: {spec: {template: "+template+"}}}}", "cron", "restartPolicy: Never,"), "apply", "-f", "-")
	jobs := func() string { return e.kubectl("get", "jobs,cronjobs", "--output=yaml") }
	templates := func() string {
		return e.kubectl("get", "deployments,statefulsets,daemonsets", "--output=jsonpath={.items[*].spec}")
	}
	before, jobsBefore := templates(), jobs()

	args := append([]string{"--dialects=default,reloader"}, restartArgs...)
	e.start(args...)
	k.expectHistories(map[string]int{"one": 3})
	Equal(t, "specs after the migration", templates(), before)

	e.SetData(secret, two)
	k.expectHistories(map[string]int{"one two": 3})
	e.Expect(func() error {
		marks := e.kubectl("get", "deployments,statefulsets,daemonsets", "--output=jsonpath={.items[*].metadata.annotations}")
		return Differ("whether a rollout still has its place", strings.Contains(marks, `"state.keyferry.io/rollout"`), false)
	})
	Equal(t, "the Job and the CronJob", jobs(), jobsBefore)

	t.Log("kubectl rollout undo brings an old mark back, and is not fought.")
	e.kubectl("rollout", "undo", "deployment/web")
	k.expectHistories(map[string]int{"one two": 2, "one two two": 1})
	e.expectSilentRestart(args...)
}

func TestPodInANewNamespaceGetsThePullSecret(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.kubectl("apply", "-f", "manifests/serviceaccount/")
	source, settings := RegistrySecret("default/registry", to, "team-*"), ConfigMap("default/settings", one, to, "team-*")
	e.Create(source, settings)
	proxy := e.newProxy()
	e.daemon = e.startAs(proxy.access, "--attach-pull-secrets="+source.Path())
	account := Named("ServiceAccount", "team-a/default")

	t.Log("Another controller adds its entry while keyferry's write is under way.")
	proxy.race(http.MethodPatch, "team-a/serviceaccounts/default", func() { e.Namespaces("team-a") }, func() {
		e.EditAccount(account, func(a *corev1.ServiceAccount) { a.ImagePullSecrets = PullSecrets("default-dockercfg") })
	})
	e.ExpectPullSecrets(account, "default-dockercfg", "registry")
	e.deploy(Named("Deployment", "team-a/web"), settings)
	k.expectHistories(map[string]int{"one": 1})
	Equal(t, "the pod's pull secrets", e.kubectl("get", "pods", "--namespace=team-a", "--output=jsonpath={.items[*].spec.imagePullSecrets[*].name}"), "default-dockercfg registry")

	t.Log("That controller applies its list by force, as OpenShift's does, and there is no fight.")
	writes := len(e.writes())
	e.pipe(`{"apiVersion":"v1","kind":"ServiceAccount","metadata":{"name":"default"},"imagePullSecrets":[{"name":"registry"},{"name":"other"}]}`,
		"apply", "--server-side", "--force-conflicts", "--field-manager=other", "--namespace=team-a", "-f", "-")
	e.settle()
	Equal(t, "writes", e.writes()[writes:], nil)

	e.Unannotate(source, to)
	e.ExpectPullSecrets(account, "other")
	e.ExpectPullSecrets(account.In("default"), "registry")
}

func TestQueuesThatAreOffWatchNothing(t *testing.T) {
	e := newEnv(t, cluster.Options{AuditAll: true})
	e.start()
	e.settle()
	resources := sets.New[string]()
	for _, request := range e.requests("get", "list", "watch", "create") {
		resources.Insert(strings.Fields(request)[1])
	}
	Equal(t, "resources", sets.List(resources), []string{"configmaps", "namespaces", "secrets"})
}

// What keyferry assumes of kubectl and of the controllers is tested against them.
func TestRotationIsDoneOnlyWhenTheOldPodsAreGone(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.start(restartArgs...)
	secret, web := Secret("default/s", one), Named("Deployment", "default/web")
	e.Create(secret)
	const workload = `---
{apiVersion: apps/v1, kind: %s, metadata: {name: %[2]s, annotations: {keyferry.io/restart-on-change: 'true'}}, spec: {%s selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: app, image: app, envFrom: [{secretRef: {name: s}}]}]}}}}`
	deployment := fmt.Sprintf(workload, web.Kind, web.Name, "")
	e.pipe(deployment, "create", "-f", "-")
	k.expectHistories(map[string]int{"one": 1})

	t.Log("The new pod never gets ready.")
	e.SetData(secret, poison)
	k.expectHistories(map[string]int{"one poison": 1})
	Contains(t, e.status(e.Admin, 1, restartFlags...), "rolling  Secret default/s -> Deployment default/web (since 20")
	Contains(t, e.command(e.Admin, 0, "explain", append(restartFlags, "secret/s")...).Stdout, "rolling")

	t.Log("A GitOps tool removes the annotation, so the controller goes back to the old pod.")
	e.kubectl("patch", "deployment/web", "--patch", `{"spec":{"template":{"metadata":{"annotations":null}}}}`)
	e.ExpectWarning(web, "RestartUndone")
	k.expectHistories(map[string]int{"one poison": 1})
	Contains(t, e.status(e.Admin, 1, restartFlags...), "RestartUndone")

	t.Log("kubectl replace drops the marks while the Secret changes, and leaves the pod template as it is.")
	e.SetData(secret, two)
	// kubectl reads the resourceVersion first, and so loses against a write to the status.
	e.Expect(func() error {
		_, err := e.Pipe(t.Context(), deployment, "replace", "-f", "-")
		return err
	})
	k.expectHistories(map[string]int{"one poison two": 1})
	e.expectRolledOut()
	e.status(e.Admin, 0, restartFlags...)
	e.kubectl("delete", "deployment/web")

	t.Log("A partition spares both pods of a StatefulSet, then one, and then none.")
	db := Named("StatefulSet", "default/db")
	setPartition := func(partition int) {
		e.kubectl("patch", "statefulset/db", "--patch", fmt.Sprintf(`{"spec":{"updateStrategy":{"rollingUpdate":{"partition":%d}}}}`, partition))
	}
	e.pipe(fmt.Sprintf(workload, db.Kind, db.Name, "replicas: 2, updateStrategy: {rollingUpdate: {partition: 2}},"), "create", "-f", "-")
	k.expectHistories(map[string]int{"one poison two": 1, "two two": 1})
	e.SetData(secret, three)
	e.ExpectWarning(db, "RestartBlocked", "spares every pod")
	setPartition(1)
	e.ExpectWarning(db, "RestartBlocked", "pods with the old data still run")
	setPartition(0)
	k.expectHistories(map[string]int{"one poison two": 1, "two two three three": 1})
	e.status(e.Admin, 0, restartFlags...)
}
