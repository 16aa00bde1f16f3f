//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

type verifyItem struct {
	Outcome, Reason, Command, Advice string
	Object                           struct{ Kind, Namespace, Name string }
	Pods                             []string
}

// verify returns the items, and checks that the exit code agrees with them.
func (e *env) verify(access cluster.Access, args ...string) []verifyItem {
	e.T.Helper()
	result, err := access.Run(e.T.Context(), "verify", append(args, "--output=json")...)
	e.Must(err)
	expectNoRace(e.T, result.Stderr)
	expectNoValues(e.T, result.Stdout+result.Stderr)
	var answer struct {
		Items  []verifyItem
		Totals map[string]int
	}
	Equal(e.T, "error in the answer after "+result.Stderr, json.Unmarshal([]byte(result.Stdout), &answer), nil)
	Equal(e.T, "exit code after "+result.Stdout, result.ExitCode, min(1, answer.Totals["stale"]+answer.Totals["unknown"]))
	return answer.Items
}

// outcomesOf returns each object's outcome and reason, by "Kind namespace/name".
func outcomesOf(items []verifyItem) Map {
	outcomes := Map{}
	for _, item := range items {
		outcomes[item.Object.Kind+" "+path.Join(item.Object.Namespace, item.Object.Name)] = item.Outcome + " " + item.Reason
	}
	return outcomes
}

// createUsers has every kind of pod use the namespace's Secret s.
func (e *env) createUsers(namespace string) {
	e.T.Helper()
	ctx, secret := e.T.Context(), Named("Secret", "s")
	e.deploy(Named("Deployment", namespace+"/opted-in").Annotated(restartOnChange, "true"), secret)
	e.deploy(Named("Deployment", namespace+"/plain"), secret)
	for name, subPath := range (Map{"mounting": "", "subpath": "k"}) {
		d := NewDeployment(Named("Deployment", namespace+"/"+name))
		d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret.Name}}}}
		d.Spec.Template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v", MountPath: "/secret", SubPath: subPath}}
		_, err := e.Client.AppsV1().Deployments(namespace).Create(ctx, d, metav1.CreateOptions{})
		e.Must(err)
	}
	_, template := NewPodTemplate("job", secret)
	template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "job"}, Spec: batchv1.JobSpec{Template: template}}
	// A deleted pod would count as a failure, after which the next one waits for ten seconds.
	job.Spec.BackoffLimit = new(int32(1000))
	_, err := e.Client.BatchV1().Jobs(namespace).Create(ctx, job, metav1.CreateOptions{})
	e.Must(err)
	e.createPod(namespace + "/bare")
}

func (e *env) createPod(at string) {
	e.T.Helper()
	o := Named("Pod", at)
	_, template := NewPodTemplate(o.Name, Named("Secret", "s"))
	e.Expect(func() error {
		// This fails until the namespace has its ServiceAccount.
		_, err := e.Client.CoreV1().Pods(o.Namespace).Create(e.T.Context(), &corev1.Pod{ObjectMeta: o.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
		return err
	})
}

// runningPods returns them by "namespace/name".
func (e *env) runningPods() map[string]*corev1.Pod {
	e.T.Helper()
	list, err := e.Client.CoreV1().Pods("").List(e.T.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"})
	e.Must(err)
	pods := map[string]*corev1.Pod{}
	for _, pod := range list.Items {
		pods[pod.Namespace+"/"+pod.Name] = &pod
	}
	return pods
}

func (e *env) expectRunningPods(count int) {
	e.T.Helper()
	e.Expect(func() error { return Differ("running pods", len(e.runningPods()), count) })
}

// expectNoStalePodCalledCurrent holds an answer against what the pods have really read, and returns how many are stale.
func (k *kubelet) expectNoStalePodCalledCurrent(source Object) (stale int) {
	k.T.Helper()
	before := k.runningPods()
	outcomes := Map{}
	for _, item := range k.verify(k.Admin, "secret/s") {
		for _, name := range item.Pods {
			outcomes[item.Object.Namespace+"/"+name] = item.Outcome
		}
	}
	for name, pod := range k.runningPods() {
		var data Map
		k.note(func() { data = k.dataIn[pod.UID] })
		if before[name] == nil || before[name].UID != pod.UID || maps.Equal(data, source.Data) {
			continue
		}
		stale++
		allowed := []string{"stale", "unknown"}
		Equal(k.T, fmt.Sprintf("whether %q is right for the stale Pod %s", outcomes[name], name), slices.Contains(allowed, outcomes[name]), true)
	}
	return stale
}

// restartContainers does so in place, once the copies have the value and the start can be told to be later.
func (k *kubelet) restartContainers() {
	k.T.Helper()
	k.settle()
	time.Sleep(2 * time.Second)
	var restarting sync.WaitGroup
	for _, pod := range k.runningPods() {
		restarting.Go(func() { k.run(k.T.Context(), pod) })
	}
	restarting.Wait()
}

func TestVerifyNeverCallsAStalePodCurrent(t *testing.T) {
	e := newEnv(t, cluster.Options{Workloads: true, Jobs: true})
	e.kubectl("apply", "-f", "manifests/restart/")
	k := e.startKubelet()
	e.start(restartArgs...)
	e.Namespaces("team-a", "team-pull")
	source := Secret("default/s", Map{"k": canary, "extra": canary}, to, "team-a", allowPull, "team-pull")
	e.Create(source, Secret("team-pull/s", nil, pullFrom, source.Path()))
	namespaces := []string{"default", "team-a", "team-pull"}
	for _, namespace := range namespaces {
		e.createUsers(namespace)
	}
	e.expectRunningPods(6 * len(namespaces))

	t.Log("seed", *modelSeed)
	random := rand.New(rand.NewPCG(*modelSeed, 0))
	nextValue := func() Map { return Map{"k": fmt.Sprint(canary, random.Uint32()), "extra": canary} }
	changes := map[string]func(){
		"a rotation": func() {
			source.Data = nextValue()
			e.SetData(source, source.Data)
		},
		"a removed key": func() {
			source.Data = Map{"k": source.Data["k"]}
			e.SetData(source, source.Data)
		},
		"a replaced object": func() {
			source.Data = nextValue()
			e.Delete(source)
			e.Create(source)
		},
		"a rotation while pods start": func() {
			for _, namespace := range namespaces {
				e.createPod(fmt.Sprint(namespace, "/racing-", random.Uint32()))
			}
			time.Sleep(time.Duration(random.Int64N(int64(startupTime))))
			source.Data = nextValue()
			e.SetData(source, source.Data)
		},
	}
	names := slices.Sorted(maps.Keys(changes))
	for _, i := range random.Perm(len(names)) {
		k.restartContainers()
		e.command(e.Admin, 0, "verify", "secret/s", "--wait=1m")
		t.Log("step:", names[i])
		changes[names[i]]()
		k.expectNoStalePodCalledCurrent(source)

		t.Log("Some containers restart, and an edit changes only a label.")
		e.settle()
		for _, namespace := range namespaces {
			if pod := e.runningPods()[namespace+"/bare"]; random.IntN(2) == 0 {
				k.run(t.Context(), pod)
			}
		}
		k.expectNoStalePodCalledCurrent(source)
		e.Edit(source, func(o *Object) { *o = o.Labelled("step", fmt.Sprint(i)) })
		AtMost(t, "the least number of stale pods", 3*len(namespaces), k.expectNoStalePodCalledCurrent(source))
	}
}

func TestVerifyAsAnOperatorUsesIt(t *testing.T) {
	e := newEnv(t, cluster.Options{Workloads: true, Jobs: true})
	e.kubectl("apply", "-f", "manifests/serviceaccount/")
	e.startKubelet()
	e.Namespaces("team-a", "team-b", "same", "other")
	source, registry := Secret("default/s", one, to, "team-*"), RegistrySecret("default/registry", to, "team-b")
	e.Create(source, registry, Secret("same/s", two), Secret("other/s", one))
	e.start()
	e.createUsers("team-a")
	e.createPod("team-b/bare")
	e.expectRunningPods(7)
	e.SetData(source, two)
	e.settle()

	want := Map{
		"Secret default/s": "current HasValue", "Secret team-a/s": "current HasValue", "Secret team-b/s": "current HasValue",
		"Secret same/s": "unrelated EqualData", "Secret other/s": "unrelated OtherData",
		"Deployment team-a/opted-in": "stale StartedBefore", "Deployment team-a/plain": "stale StartedBefore", "Deployment team-a/subpath": "stale StartedBefore",
		"Deployment team-a/mounting": "stale Volume", "Job team-a/job": "stale StartedBefore", "Pod team-a/bare": "stale StartedBefore", "Pod team-b/bare": "stale StartedBefore",
	}
	Equal(t, "outcomes", outcomesOf(e.verify(e.Admin, "secret/s")), want)
	text := e.command(e.Admin, 1, "verify", "secret", "s", "--wait=5s")
	Contains(t, text.Stdout, "kubectl rollout restart deployment/plain -n team-a\n", "let the Job finish", "Total: 7 stale, 2 unrelated, 3 current")
	Contains(t, text.Stderr, "Waiting: 7 stale")

	t.Log("With --strict=false, a volume counts as stale only if its workload asks for restarts.")
	Equal(t, "before opting in", outcomesOf(e.verify(e.Admin, "secret/s", "--strict=false"))["Deployment team-a/mounting"], "mounted Volume")
	e.kubectl("annotate", "deployment/mounting", "--namespace=team-a", restartOnChange+"=s")
	Equal(t, "after opting in", outcomesOf(e.verify(e.Admin, "secret/s", "--strict=false"))["Deployment team-a/mounting"], "stale Volume")

	t.Log("What the caller may not see is unknown.")
	reader := e.reader("secrets,configmaps,namespaces")
	e.kubectl("create", "role", "pods", "--namespace=team-b", "--verb=list", "--resource=pods")
	e.kubectl("create", "rolebinding", "pods", "--namespace=team-b", "--role=pods", "--serviceaccount="+cluster.Namespace+":reader")
	seen := outcomesOf(e.verify(reader, "secret/s", "-n", "default"))
	Equal(t, "outcomes", []string{seen["Namespace default"], seen["Namespace team-a"], seen["Pod team-b/bare"]}, []string{"unknown Forbidden", "unknown Forbidden", "stale StartedBefore"})
	e.kubectl("delete", "clusterrolebinding", "reader")
	e.kubectl("create", "rolebinding", "reader", "--namespace=default", "--clusterrole=reader", "--serviceaccount="+cluster.Namespace+":reader")
	Contains(t, e.command(reader, 2, "verify", "secret/s", "-n", "default").Stderr, "name them in --namespaces")
	seen = outcomesOf(e.verify(reader, "secret/s", "-n", "default", "--namespaces=default,team-a"))
	Equal(t, "outcomes", []string{seen["Namespace team-a"], seen["Secret team-b/s"]}, []string{"unknown Forbidden", ""})

	t.Log("A Pod from before its ServiceAccount got the pull secret lacks it.")
	attach := "--attach-pull-secrets=" + registry.Path()
	e.stop()
	e.start(attach)
	e.ExpectPullSecrets(Named("ServiceAccount", "team-b/default"), registry.Name)
	Equal(t, "outcome", outcomesOf(e.verify(e.Admin, "secret/registry", attach))["Pod team-b/bare"], "stale NoPullSecret")

	t.Log("--wait outlasts a source that is missing for a moment.")
	waiting, err := e.Admin.SpawnCommand("verify", "secret/late", "--wait=1m")
	e.Must(err)
	e.Expect(func() error {
		return Differ("whether it waits", strings.Contains(waiting.Output(0), "Waiting: Secret default/late does not exist"), true)
	})
	e.Create(Secret("default/late", three))
	Equal(t, "exit code", waiting.Wait(), 0)

	t.Log("Mistakes.")
	Contains(t, e.command(e.Admin, 2, "verify", "secret/s", "--ignore=team-a").Stderr, "no glob of namespace/name")
	Contains(t, e.command(e.Admin, 2, "verify", "secret/s", "-n", "team-a").Stderr, "is a copy", "verify secret/s -n default instead")
	Contains(t, e.command(e.Admin, 2, "verify", "configmap/s").Stderr, "ConfigMap default/s does not exist")
	Contains(t, e.command(e.Admin, 2, "verify", "secret/s", "-n", "team-x").Stderr, "namespace team-x does not exist")
}
