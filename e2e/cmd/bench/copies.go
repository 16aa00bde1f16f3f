package main

import (
	"fmt"
	"slices"
	"strings"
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
