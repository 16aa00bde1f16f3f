package main

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	// memoryLimit is in MiB, for a large cluster and for the worst that a tenant can do.
	memoryLimit = 200
	sourceCount = 50
)

func manyCopies(b *bench) {
	const namespaces = 2000
	b.twin.newCluster(namespaces / 10)
	b.twin.seedCopies(namespaces / 10)
	b.newCluster(namespaces)
	b.seedCopies(namespaces)
	var cpu, floor comparison
	var smallPeaks, largePeaks, statusPeaks samples
	for range b.runs {
		cpu.add(b.againstSmallerTwin(func() float64 { return b.relistCPU(&largePeaks) }, func() float64 { return b.twin.relistCPU(&smallPeaks) }))
		floor.add(b.againstSmallerTwin(b.bareInformerCPU, b.twin.bareInformerCPU))
		statusPeaks = append(statusPeaks, b.statusPeak(sourceCount*namespaces+1))
	}
	b.reportPeak("100,000 copies, over a start and an API server restart", memoryLimit, largePeaks)
	b.reportPeak("The same for status", memoryLimit, statusPeaks)
	against := samples(cpu.ratios()).over(samples(floor.ratios()))
	b.report("From 10,000 to 100,000 copies: growth in processor time, against a bare informer's", against.mean(), 1.1, "×",
		fmt.Sprintf("%s; the daemon grows %.3g× and the informer %.3g×", against.spread(), cpu.ratios().mean(), floor.ratios().mean()))
	b.report("From 10,000 to 100,000 copies: peak RSS", growth(smallPeaks, largePeaks), 10, "×",
		fmt.Sprintf("%.0f MiB to %.0f MiB", smallPeaks.median(), largePeaks.median()))
}

// againstSmallerTwin repeats the twin's measurement for as long as the larger one takes, so that both meet the same host.
func (b *bench) againstSmallerTwin(measureLarge, measureSmall func() float64) (large, meanOfSmall float64) {
	var largeHasEnded atomic.Bool
	var small samples
	once := func() {
		large = measureLarge()
		largeHasEnded.Store(true)
	}
	repeatedly := func() {
		for !largeHasEnded.Load() {
			small = append(small, measureSmall())
		}
	}
	takeTurns(side{b, once}, side{b.twin, repeatedly})
	return large, small.mean()
}

// relistCPU returns a daemon's processor time over a start and a restart of the API server, and adds its peak memory to the peaks.
//
// Every run must do the same work: one second list, streamed. A daemon that is awake during the restart may instead resume its watch
// without a list, or meet a server that is half started and list in pages. So the daemon sleeps through the restart, and through a
// change that the new server cannot replay to a watch. Only a list then shows the change.
func (b *bench) relistCPU(peaks *samples) float64 {
	b.startDaemon()
	wake, err := b.cluster.Suspend(b.daemon.Process)
	b.must(err)
	b.must(b.changeOtherSource())
	b.must(b.cluster.RestartAPIServer(b.ctx))
	b.awaitWatchCaches()
	b.awaitWrites(secretsNamed(otherName), 1, wake)
	b.expectSum("keyferry_writes_total", 1)
	seconds := b.daemonCPU()
	*peaks = append(*peaks, b.stopDaemon())
	return seconds
}

func (b *bench) statusPeak(copies int) float64 {
	status, err := b.cluster.Keyferry.SpawnCommand("status")
	b.must(err)
	peak := status.LastPeakMiB()
	if status.Wait() != 0 || !strings.Contains(status.Output(0), fmt.Sprint(copies, " in-sync")) {
		b.fail("status does not find all the copies in sync: " + status.Output(0))
	}
	return peak
}

// modelCopies creates the sources. It has the API server make one copy of each in a dry run, so that all copies get real managedFields.
func (b *bench) modelCopies() (models []*corev1.Secret) {
	for i := range sourceCount {
		source := fixture.Secret(fmt.Sprint("source/shared-", i), payload(4*kib), replicateTo, "target-*")
		b.must(b.put(source))
		replica := withMarks(source.In(metav1.NamespaceDefault).Holding(source.Data)).AsSecret()
		model, err := b.cluster.Keyferry.Client.CoreV1().Secrets(replica.Namespace).Create(b.ctx, replica, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		b.must(err)
		models = append(models, model)
	}
	return models
}

// nthCopy changes one of the models, which is therefore good only until the next call.
func nthCopy(models []*corev1.Secret, i int) cluster.Stored {
	replica := models[i%sourceCount]
	replica.Namespace = target(i / sourceCount)
	replica.Annotations["state.keyferry.io/place"] = replica.Namespace + "/" + replica.Name
	return replica
}

func (b *bench) seedCopies(namespaces int) {
	models := b.modelCopies()
	b.cluster.StopAPIServer()
	b.must(b.cluster.Seed(b.ctx, "secrets", sourceCount*namespaces, func(i int) cluster.Stored { return nthCopy(models, i) }))
	b.must(b.cluster.RestartAPIServer(b.ctx))
}

// accessOfManyCopies lets the two commands take turns, since they read the same cluster.
func accessOfManyCopies(b *bench) {
	const namespaces = 2000
	b.newCluster(namespaces)
	b.seedCopies(namespaces)
	var times comparison
	var peaks samples
	timed := func(run func()) float64 {
		began := time.Now()
		run()
		return time.Since(began).Seconds()
	}
	// The API server is slower at its first list.
	b.statusPeak(sourceCount * namespaces)
	for range b.runs {
		for _, format := range []string{"text", "json"} {
			accessTime := timed(func() { peaks = append(peaks, b.accessPeak(format)) })
			times.add(accessTime, timed(func() { b.statusPeak(sourceCount * namespaces) }))
		}
	}
	b.report("access on 100,000 copies, as text and as JSON", slices.Max(peaks), memoryLimit, " MiB", fmt.Sprintf("the worst of %.0f", peaks))
	b.reportRatio("The same, against status", 1.5, times)
}

func (b *bench) accessPeak(format string) float64 {
	access, err := b.cluster.Keyferry.SpawnCommand("access", "--output="+format)
	b.must(err)
	peak := access.LastPeakMiB()
	if access.Wait() != 0 || strings.Count(access.Output(0), "target-*") < sourceCount {
		b.fail(fmt.Sprintf("access does not list every source: %.2000s", access.Output(0)))
	}
	return peak
}
