//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	kubeinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// poison is the value with which a pod never gets ready.
var poison = Map{"k": canary + "-poison"}

// kubelet stands in for the real one. It notes which value each pod starts with, and marks the pod as ready unless that is the poison.
type kubelet struct {
	*env
	mu sync.Mutex
	// started has the values that each workload's pods started with, in order.
	started map[string][]string
	// dataIn has what each pod's container read when it last started.
	dataIn map[types.UID]Map
	// starting has the namespace of each pod that is not ready, and mostStarting is the most namespaces that it has had.
	starting     map[types.UID]string
	mostStarting int
}

// startupTime lies between reading the data and the container's start. It makes rollouts overlap, if keyferry lets them.
const startupTime = 300 * time.Millisecond

func (e *env) startKubelet() *kubelet {
	k := &kubelet{env: e, started: map[string][]string{}, dataIn: map[types.UID]Map{}, starting: map[types.UID]string{}}
	ctx := e.T.Context()
	factory := kubeinformers.NewSharedInformerFactory(e.Client, 0)
	var pods sync.WaitGroup
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(added any) { pods.Go(func() { k.run(ctx, added.(*corev1.Pod)) }) },
	})
	e.Must(err)
	factory.Start(ctx.Done())
	e.T.Cleanup(func() {
		factory.Shutdown()
		pods.Wait()
	})
	return k
}

// usedBy returns the one object that the pod's container has in its environment, or as a volume.
func usedBy(pod *corev1.Pod) Object {
	switch from := pod.Spec.Containers[0].EnvFrom; {
	case len(from) == 0:
		return Named("Secret", pod.Namespace+"/"+pod.Spec.Volumes[0].Secret.SecretName)
	case from[0].SecretRef == nil:
		return Named("ConfigMap", pod.Namespace+"/"+from[0].ConfigMapRef.Name)
	default:
		return Named("Secret", pod.Namespace+"/"+from[0].SecretRef.Name)
	}
}

// awaitData waits for the object, as a container does.
func (k *kubelet) awaitData(ctx context.Context, o Object) (data Map, err error) {
	core := k.Client.CoreV1()
	err = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (exists bool, _ error) {
		if o.Kind == "Secret" {
			secret, err := core.Secrets(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
			data = FromSecret(secret).Data
			return err == nil, nil
		}
		configMap, err := core.ConfigMaps(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
		data = configMap.Data
		return err == nil, nil
	})
	return data, err
}

// run starts the pod's container, or starts it again.
func (k *kubelet) run(ctx context.Context, pod *corev1.Pod) {
	if pod.Namespace == cluster.Namespace {
		return
	}
	// Starting it again stands for a new Pod too, since the volumes are read afresh.
	arrived := time.Now().UTC().Format(time.RFC3339)
	data, err := k.awaitData(ctx, usedBy(pod))
	if err != nil {
		return
	}
	k.note(func() {
		workload := pod.Namespace + "/" + pod.Labels["app"]
		k.started[workload] = append(k.started[workload], data["k"])
		k.dataIn[pod.UID], k.starting[pod.UID] = data, pod.Namespace
		k.mostStarting = max(k.mostStarting, len(sets.New(slices.Collect(maps.Values(k.starting))...)))
	})
	time.Sleep(startupTime)
	ready := corev1.ConditionFalse
	if data["k"] != poison["k"] {
		ready = corev1.ConditionTrue
		k.note(func() { delete(k.starting, pod.UID) })
	}
	status := fmt.Appendf(nil, `{"status":{"phase":"Running","startTime":%[3]q,"conditions":[{"type":"Ready","status":%[1]q,"lastTransitionTime":%[2]q}],
		"containerStatuses":[{"name":"app","state":{"running":{"startedAt":%[2]q}}}]}}`, ready, time.Now().UTC().Format(time.RFC3339), arrived)
	// The pod may have been deleted meanwhile. Any other failure shows as a rollout that does not finish.
	_, _ = k.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
}

func (k *kubelet) note(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
}

// histories counts the workloads by the values that their pods have started with, such as "one two".
func (k *kubelet) histories() map[string]int {
	counts := map[string]int{}
	k.note(func() {
		for _, values := range k.started {
			counts[strings.ReplaceAll(strings.Join(values, " "), canary+"-", "")]++
		}
	})
	return counts
}

// expectHistories waits for them, and sees that they stay so for longer than a restart is delayed.
func (k *kubelet) expectHistories(want map[string]int) {
	k.T.Helper()
	check := func() error { return Differ("workloads by the values of their pods", k.histories(), want) }
	k.Expect(check)
	time.Sleep(2 * restartDelay)
	k.settle()
	k.Must(check())
}

// takeMostStarting returns the most namespaces that have had a starting pod at one time, since the last call.
func (k *kubelet) takeMostStarting() (most int) {
	k.note(func() { most, k.mostStarting = k.mostStarting, 0 })
	return most
}
