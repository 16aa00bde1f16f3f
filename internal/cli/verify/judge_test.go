package verify

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers/workloads"
	"github.com/keyferry/keyferry/internal/cli/explain"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

var arrived = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func secondsLater(n int) metav1.Time {
	return metav1.NewTime(arrived.Add(time.Duration(n) * time.Second))
}

func running(name string, since int) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: secondsLater(since)}}}
}

// newPod has the Secret s in its environment. It came to its node, and started, that many seconds after the value.
func newPod(came, started int) *corev1.Pod {
	_, template := NewPodTemplate("web", Named("Secret", "s"))
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "web", ResourceVersion: "20"},
		Spec:       template.Spec,
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(secondsLater(came)), ContainerStatuses: []corev1.ContainerStatus{running("app", started)}},
	}
}

func mount(pod *corev1.Pod, subPath string) {
	pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "s"}}}}
	pod.Spec.Containers[0].EnvFrom, pod.Spec.Containers[0].VolumeMounts = nil, []corev1.VolumeMount{{Name: "v", SubPath: subPath}}
}

// judge holds the Pod against the Secret s. The ServiceAccount builder has a pull secret.
func judge(pod *corev1.Pod, h holder) podVerdict {
	pullSecrets := map[string][]string{"builder": {"registry"}}
	return judgePod(pod, func(ref object.Ref) (holder, bool) { return h, ref.Name == "s" }, pullSecrets[pod.Spec.ServiceAccountName])
}

// starting makes it a Pod that has a node, and whose container is being created.
func starting(pod *corev1.Pod, _ *holder) {
	pod.Spec.NodeName, pod.Status.Phase = "node", corev1.PodPending
	pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
}

func TestJudgePod(t *testing.T) {
	for name, test := range map[string]struct {
		came, started int
		change        func(*corev1.Pod, *holder)
		want          string
	}{
		"started before":               {-9, -9, nil, "stale StartedBefore"},
		"started in the same second":   {0, 0, nil, "stale StartedBefore"},
		"may have read it just before": {0, 1, nil, "stale StartedBefore"},
		"came after":                   {1, 1, nil, "current StartedAfter"},
		"came after, by another clock": {5, -9, nil, "stale StartedBefore"},
		"restarted after":              {-9, 2, nil, "current StartedAfter"},
		"a volume":                     {-9, -9, func(p *corev1.Pod, _ *holder) { mount(p, "") }, "mounted Volume"},
		"a subPath":                    {-9, -9, func(p *corev1.Pod, _ *holder) { mount(p, "k") }, "stale StartedBefore"},
		"an immutable volume":          {-9, 5, func(p *corev1.Pod, h *holder) { mount(p, ""); h.isImmutable = true }, "stale Immutable"},
		"a copy that lacks the value":  {5, 5, func(_ *corev1.Pod, h *holder) { h.holding = lacksValue }, "stale LacksValue"},
		"no managedFields":             {5, 5, func(_ *corev1.Pod, h *holder) { h.arrived = time.Time{} }, "unknown TimeUnknown"},
		"a copy that was deleted":      {5, 5, func(_ *corev1.Pod, h *holder) { h.holding = isDeleted }, "stale CopyDeleted"},
		"a subPath during a slow pull": {-9, 0, func(p *corev1.Pod, h *holder) { starting(p, h); mount(p, "k") }, "stale StartedBefore"},
		"a subPath after a slow pull":  {-9, 5, func(p *corev1.Pod, _ *holder) { mount(p, "k") }, "stale StartedBefore"},
		"a volume after a slow pull":   {-9, 5, func(p *corev1.Pod, _ *holder) { mount(p, "") }, "mounted Volume"},
		"in a long postStart hook":     {-9, 0, starting, "unknown Starting"},
		"starting after the value":     {5, 0, starting, "current StartedAfter"},
		"an init container that has read a volume and ended": {-9, 5, func(p *corev1.Pod, _ *holder) {
			mount(p, "")
			p.Spec.InitContainers, p.Spec.Containers = p.Spec.Containers, nil
			ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: secondsLater(-9)}}
			p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: ended}}
		}, "stale StartedBefore"},
		"no container statuses": {-9, 5, func(p *corev1.Pod, _ *holder) { p.Status.ContainerStatuses = nil }, "unknown Starting"},
		"without a node":        {-9, -9, func(p *corev1.Pod, _ *holder) { p.Status = corev1.PodStatus{Phase: corev1.PodPending} }, " "},
		"finished":              {-9, -9, func(p *corev1.Pod, _ *holder) { p.Status.Phase = corev1.PodSucceeded }, " "},
		"another Secret":        {-9, -9, func(p *corev1.Pod, _ *holder) { p.Spec.Containers[0].EnvFrom[0].SecretRef.Name = "other" }, " "},
		"terminating":           {-9, -9, func(p *corev1.Pod, _ *holder) { p.DeletionTimestamp = new(secondsLater(5)) }, "stale StartedBefore"},
		"no pull secret":        {5, 5, func(p *corev1.Pod, _ *holder) { p.Spec.ServiceAccountName = "builder" }, "stale NoPullSecret"},
		"the pull secret": {5, 5, func(p *corev1.Pod, _ *holder) {
			p.Spec.ServiceAccountName, p.Spec.ImagePullSecrets = "builder", PullSecrets("registry")
		}, "current StartedAfter"},
		"an older sidecar": {-9, 5, func(p *corev1.Pod, _ *holder) {
			p.Spec.InitContainers = []corev1.Container{{Name: "sidecar", EnvFrom: p.Spec.Containers[0].EnvFrom}}
			p.Status.InitContainerStatuses = []corev1.ContainerStatus{running("sidecar", -9)}
		}, "stale StartedBefore"},
		"an init container that has ended": {-9, 5, func(p *corev1.Pod, _ *holder) {
			p.Spec.InitContainers = []corev1.Container{{Name: "init", EnvFrom: p.Spec.Containers[0].EnvFrom}}
			ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: secondsLater(-9)}}
			p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "init", State: ended}}
		}, "stale StartedBefore"},
	} {
		pod, h := newPod(test.came, test.started), holder{arrived: arrived}
		if test.change != nil {
			test.change(pod, &h)
		}
		got := judge(pod, h)
		Equal(t, name, string(got.Outcome)+" "+string(got.Reason), test.want)
	}
}

func TestOldPodKeepsAnImmutableObjectOldOnItsNode(t *testing.T) {
	o := holder{isImmutable: true, arrived: arrived}
	pods := []judgedPod{
		{podVerdict: judge(newPod(-9, -9), o), node: "first"},
		{podVerdict: judge(newPod(5, 5), o), node: "first"},
		{podVerdict: judge(newPod(5, 5), o), node: "second"},
	}
	judgeNeighbours(pods)
	Equal(t, "outcomes", []Outcome{pods[0].Outcome, pods[1].Outcome, pods[2].Outcome}, []Outcome{Stale, Stale, Current})
}

func TestOwnersNameNeverBreaksOutOfTheCommand(t *testing.T) {
	pod := newPod(0, 0)
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "db; rm -r .", Controller: new(true)}}
	Lacks(t, fmt.Sprint(remedyFor([]judgedPod{keep(pod, podVerdict{})}, workload{})), "rm -r")
}

func TestEveryReasonIsDocumented(t *testing.T) {
	Equal(t, "reasons", Literals(t, "../../../docs/commands.md", "(?m)^\\| `([A-Z]\\w+)` ", ""), Literals(t, "report.go", `Reason = "(\w+)"`, ""))
}

func TestTargetThatMatchesAStaleSourceIsStale(t *testing.T) {
	inSync := explain.LinkState{Outcome: status.InSync}
	Equal(t, "with a current source", judgeTarget(inSync, nil, true, hasValue).Outcome, Current)
	Equal(t, "with a stale source", judgeTarget(inSync, nil, true, Verdict{Outcome: Stale}).Outcome, Stale)
}

func TestRollingRestartHandsImmutableDataOn(t *testing.T) {
	lives := func(name string, from, until int) life {
		l := life{replicaSet: name, from: secondsLater(from).Time}
		if until != 0 {
			l.until = secondsLater(until).Time
		}
		return l
	}
	for name, test := range map[string]struct {
		lives []life
		want  []string
	}{
		"two rolling restarts":    {[]life{lives("old", -99, 12), lives("second", 10, 22), lives("third", 20, 0)}, []string{"old", "second", "third"}},
		"all were stopped first":  {[]life{lives("old", -99, 12), lives("new", 13, 0)}, []string{"old"}},
		"the object is the older": {[]life{lives("first", 1, 12), lives("second", 10, 0)}, nil},
	} {
		Equal(t, name, sets.List(mayHaveInherited(test.lives, arrived)), test.want)
	}
}

func TestCommandIsPrintedOnlyWhereItWorksAndDoesNoHarm(t *testing.T) {
	describe := func(kind object.Kind, raw runtime.Object) workload {
		return workload{Progress: new(workloads.KindOf(kind).Describe(raw).Progress)}
	}
	set := func(available int32, strategy appsv1.StatefulSetUpdateStrategy) workload {
		return describe(object.StatefulSet, &appsv1.StatefulSet{
			Spec: appsv1.StatefulSetSpec{Replicas: new(int32(2)), UpdateStrategy: strategy}, Status: appsv1.StatefulSetStatus{AvailableReplicas: available},
		})
	}
	rollout := func(replicas int64) workload {
		return describe(object.Rollout, &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"replicas": replicas}}})
	}
	var rolling appsv1.StatefulSetUpdateStrategy
	onDelete := appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	for name, test := range map[string]struct {
		apiVersion, kind, label string
		workload
		hasUnready      bool
		command, advice string
	}{
		"a Deployment":        {"apps/v1", "ReplicaSet", "pod-template-hash", describe(object.Deployment, &appsv1.Deployment{}), false, "kubectl rollout restart deployment/web -n a", ""},
		"a paused one":        {"apps/v1", "ReplicaSet", "pod-template-hash", describe(object.Deployment, &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Paused: true}}), false, "", "resume it"},
		"a hidden one":        {"apps/v1", "ReplicaSet", "pod-template-hash", workload{isHidden: true}, false, "", "you may not list it"},
		"a Rollout":           {"apps/v1", "ReplicaSet", "rollouts-pod-template-hash", rollout(2), false, "kubectl patch rollouts.argoproj.io/web -n a", ""},
		"a Rollout of one":    {"apps/v1", "ReplicaSet", "rollouts-pod-template-hash", rollout(1), false, "", "give it two replicas"},
		"a StatefulSet":       {"apps/v1", "StatefulSet", "", set(2, rolling), false, "kubectl rollout restart statefulset/web-x -n a", ""},
		"OnDelete":            {"apps/v1", "StatefulSet", "", set(2, onDelete), false, "kubectl delete pod/first -n a", "verify again"},
		"OnDelete, half down": {"apps/v1", "StatefulSet", "", set(1, onDelete), false, "", "wait until its other Pods are ready"},
		"a stuck one":         {"apps/v1", "StatefulSet", "", set(1, rolling), true, "kubectl delete pod/second -n a", "verify again"},
		"another group's":     {"apps.kruise.io/v1beta1", "StatefulSet", "", set(2, rolling), false, "", "its controller"},
		"a Job":               {"batch/v1", "Job", "", workload{}, false, "", "let the Job finish"},
	} {
		pod := newPod(0, 0)
		pod.Labels, pod.OwnerReferences = Map{test.label: "x"}, []metav1.OwnerReference{{APIVersion: test.apiVersion, Kind: test.kind, Name: "web-x", Controller: new(true)}}
		command, advice := remedyFor([]judgedPod{{name: "first", owner: ownerOf(pod), isReady: true}, {name: "second", owner: ownerOf(pod), isReady: !test.hasUnready}}, test.workload)
		Equal(t, name+": whether there is a command, and advice", []bool{command != "", advice != ""}, []bool{test.command != "", test.advice != ""})
		Contains(t, command, test.command)
		Contains(t, advice, test.advice)
	}
}
