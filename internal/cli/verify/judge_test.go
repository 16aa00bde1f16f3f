package verify

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/annotations"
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

func offering(h holder) *offer {
	return &offer{holders: map[annotations.LocalRef]holder{{Kind: object.Secret, Name: "s"}: h}, pullSecrets: map[string][]string{"builder": {"registry"}}}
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
		"restarted after":              {-9, 2, nil, "current StartedAfter"},
		"a volume":                     {-9, -9, func(p *corev1.Pod, _ *holder) { mount(p, "") }, "mounted Volume"},
		"a subPath":                    {-9, -9, func(p *corev1.Pod, _ *holder) { mount(p, "k") }, "stale StartedBefore"},
		"an immutable volume":          {-9, 5, func(p *corev1.Pod, h *holder) { mount(p, ""); h.isImmutable = true }, "stale Immutable"},
		"a copy that lacks the value":  {5, 5, func(_ *corev1.Pod, h *holder) { h.hasValue = false }, "stale LacksValue"},
		"no managedFields":             {5, 5, func(_ *corev1.Pod, h *holder) { h.arrived = time.Time{} }, "unknown TimeUnknown"},
		"a write that left no time":    {5, 5, func(_ *corev1.Pod, h *holder) { h.version = "21" }, "unknown TimeUnknown"},
		"no container statuses":        {5, 5, func(p *corev1.Pod, _ *holder) { p.Status.ContainerStatuses = nil }, "unknown TimeUnknown"},
		"pending":                      {-9, -9, func(p *corev1.Pod, _ *holder) { p.Status = corev1.PodStatus{Phase: corev1.PodPending} }, " "},
		"finished":                     {-9, -9, func(p *corev1.Pod, _ *holder) { p.Status.Phase = corev1.PodSucceeded }, " "},
		"another Secret":               {-9, -9, func(p *corev1.Pod, _ *holder) { p.Spec.Containers[0].EnvFrom[0].SecretRef.Name = "other" }, " "},
		"terminating":                  {-9, -9, func(p *corev1.Pod, _ *holder) { p.DeletionTimestamp = new(secondsLater(5)) }, "stale StartedBefore"},
		"no pull secret":               {5, 5, func(p *corev1.Pod, _ *holder) { p.Spec.ServiceAccountName = "builder" }, "stale NoPullSecret"},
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
		pod, h := newPod(test.came, test.started), holder{hasValue: true, arrived: arrived, version: "10"}
		if test.change != nil {
			test.change(pod, &h)
		}
		got := judgePod(pod, offering(h))
		Equal(t, name, string(got.Outcome)+" "+string(got.Reason), test.want)
	}
}

func TestOldPodKeepsAnImmutableObjectOldOnItsNode(t *testing.T) {
	o := offering(holder{hasValue: true, isImmutable: true, arrived: arrived})
	pods := []judgedPod{
		{podVerdict: judgePod(newPod(-9, -9), o), node: "first"},
		{podVerdict: judgePod(newPod(5, 5), o), node: "first"},
		{podVerdict: judgePod(newPod(5, 5), o), node: "second"},
	}
	judgeNeighbours(pods)
	Equal(t, "outcomes", []Outcome{pods[0].Outcome, pods[1].Outcome, pods[2].Outcome}, []Outcome{Stale, Stale, Current})
}

func TestOwnersNameNeverBreaksOutOfTheCommand(t *testing.T) {
	pod := newPod(0, 0)
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "db; rm -r .", Controller: new(true)}}
	Equal(t, "command", commandToReplace(ownerOf(pod), []string{pod.Name}), "kubectl get pod/web -n a -o yaml | kubectl replace --force -f -")
}

func TestEveryReasonIsDocumented(t *testing.T) {
	Equal(t, "reasons", Literals(t, "../../../docs/verify.md", "(?m)^\\| `([A-Z]\\w+)` ", ""), Literals(t, "report.go", `Reason = "(\w+)"`, ""))
}

func TestTargetThatMatchesAStaleSourceIsStale(t *testing.T) {
	inSync := explain.LinkState{Outcome: status.InSync}
	Equal(t, "with a current source", judgeTarget(inSync, true, hasValue).Outcome, Current)
	Equal(t, "with a stale source", judgeTarget(inSync, true, Verdict{Outcome: Stale}).Outcome, Stale)
}
