package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/pager"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	rotated                   = 1000
	rolloutOrder, rolloutSoak = "keyferry.io/rollout-order", "keyferry.io/rollout-soak"
)

// threeWaves compares a rotation through waves of 10, 90 and 900 namespaces with one that has no waves.
func threeWaves(b *bench) {
	b.newCluster(rotated)
	b.startDaemon()
	b.awaitWrites(secretsNamed(wideName), rotated, b.changeWideSource)
	// The first value makes the history.
	b.awaitWrites(secretsNamed(wideName), rotated, func() error {
		return b.put(fixture.Secret("source/"+wideName, payload(4*kib), replicateTo, "target-*", rolloutOrder, "target-000*", rolloutSoak, "0s"))
	})
	b.must(b.daemon.Idle(b.ctx))
	var history samples
	rotate := func(into *samples, annotations ...string) (perCopy float64) {
		source := fixture.Secret("source/"+wideName, payload(4*kib), replicateTo, "target-*").Annotated(annotations...)
		before := b.historyWrites()
		requests := b.requestsDuring(func() {
			*into = append(*into, b.timeWrites(secretsNamed(wideName), func() error { return b.put(source) }))
		})
		history = append(history, b.historyWrites()-before)
		return (requests - history[len(history)-1]) / rotated
	}
	var ordered, plain samples
	var orderedRequests, plainRequests samples
	for run := range b.runs {
		alternate(run,
			func() {
				orderedRequests = append(orderedRequests, rotate(&ordered, rolloutOrder, "target-000*; target-00*", rolloutSoak, "0s"))
			},
			func() { plainRequests = append(plainRequests, rotate(&plain)) })
	}
	b.report("Three waves to 1000 namespaces: requests per copy", slices.Max(orderedRequests), slices.Min(plainRequests), "",
		fmt.Sprintf("the worst run, against the best without waves; it takes %.2f× their time", ordered.over(plain).mean()))
	b.report("The same: writes of the history", slices.Max(history), 4, "", "without a soak, the steps are that each wave opens, and that the value is stable")
}

func (b *bench) historyWrites() float64 {
	b.must(b.daemon.Idle(b.ctx))
	writes, err := b.daemon.Sum(b.ctx, `keyferry_writes_total\{queue="rotation"`)
	b.must(err)
	return writes
}

// sourcesWithWaves compares them with the same sources without waves, at rest and when all of them soak.
func sourcesWithWaves(b *bench) {
	const namespaces = 100
	b.newCluster(namespaces)
	putAll := func(data []fixture.Map, hasWaves bool) {
		b.startDaemon()
		b.parallel(rotated, func(i int) error {
			canary, other := target(i%namespaces), target((i+1)%namespaces)
			source := fixture.Secret(fmt.Sprint("source/s-", i), data[i], replicateTo, canary+","+other)
			if hasWaves {
				source = source.Annotated(rolloutOrder, canary, rolloutSoak, "1h")
			}
			return b.put(source)
		})
	}
	var first, second []fixture.Map
	for range rotated {
		first, second = append(first, payload(4*kib)), append(second, payload(4*kib))
	}
	putAll(first, false)
	b.stopDaemon()
	b.reportAddedPeak("Waves on 1000 sources of 4 KiB, added to the peak", 16, nil, func() {
		putAll(first, true)
		b.stopDaemon()
	})

	putAll(second, true)
	// The daemon is hardly ever idle now: each source is surveyed every ten seconds, and they began at different times.
	b.must(b.daemon.Await(b.ctx, patience, func() error {
		waiting, err := b.daemon.Sum(b.ctx, "keyferry_waiting_copies")
		return cmp.Or(err, fixture.Differ("waiting copies", waiting, rotated))
	}))
	b.must(b.daemon.Stop())
	b.startDaemon()
	b.expectSum("keyferry_waiting_copies", rotated)
	waiting := b.requestsDuring(func() { time.Sleep(12 * time.Second) })
	b.report("The same while all of them soak: requests", waiting, 0, "", fmt.Sprintf("in 12 seconds; the whole peak is then %.0f MiB", b.stopDaemon()))
}

func verifyManyPods(b *bench) {
	const pods = 20_000
	b.newCluster(rotated)
	b.startDaemon()
	b.awaitWrites(secretsNamed(wideName), rotated, b.changeWideSource)
	b.stopDaemon()
	b.seedPods(pods)

	var verifying, listing, peaks samples
	for run := range b.runs {
		alternate(run, func() {
			start := time.Now()
			verify, err := b.cluster.Admin.SpawnCommand("verify", "secret/"+wideName, "--namespace=source")
			b.must(err)
			peaks = append(peaks, verify.LastPeakMiB())
			code := verify.Wait()
			verifying = append(verifying, time.Since(start).Seconds())
			if output := verify.Output(0); code != 1 || !strings.Contains(output, fmt.Sprint("Total: ", pods/podsPerWorkload, " stale")) {
				b.fail("verify does not find all the workloads stale: " + output[max(0, len(output)-2000):])
			}
		}, func() { listing = append(listing, b.timeLists("namespaces", "secrets", "configmaps", "pods")) })
	}
	b.reportRatio("verify over 1000 namespaces and 20,000 Pods", 3, comparison{verifying, listing})
	b.reportPeak("The same: memory", memoryLimit, peaks)
}

const podsPerWorkload = 4

// seedPods has the API server make the first one, so that all have its defaults and managedFields.
func (b *bench) seedPods(n int) {
	_, err := b.cluster.Kubectl(b.ctx, "create", "serviceaccount", "default")
	b.must(err)
	template := newRealisticDeployment(fixture.Named("Deployment", "default/app"), fixture.Named("Secret", wideName)).Spec.Template
	model, err := b.cluster.Admin.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(b.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: template.Spec},
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	b.must(err)
	started := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-time.Hour))}}
	model.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "app", State: started}}}
	b.cluster.StopAPIServer()
	b.must(b.cluster.Seed(b.ctx, "pods", n, func(i int) cluster.Stored {
		owner := fmt.Sprint("app-", i/podsPerWorkload)
		model.Namespace, model.Name = target(i/podsPerWorkload%rotated), fmt.Sprint(owner, "-", i)
		model.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: owner, UID: "none", Controller: new(true)}}
		return model
	}))
	b.must(b.cluster.RestartAPIServer(b.ctx))
}

// timeLists returns the seconds that a bare client takes to list and decode core resources, one after the other, in pages of 500.
func (b *bench) timeLists(resources ...string) float64 {
	start := time.Now()
	for _, resource := range resources {
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return b.cluster.Admin.Client.CoreV1().RESTClient().Get().UseProtobufAsDefault().Resource(resource).VersionedParams(&options, scheme.ParameterCodec).Do(ctx).Get()
		})
		b.must(pages.EachListItem(b.ctx, metav1.ListOptions{}, func(runtime.Object) error { return nil }))
	}
	return time.Since(start).Seconds()
}
