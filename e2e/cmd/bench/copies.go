package main

import (
	"fmt"
	"strings"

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

type copiesResult struct {
	peak, cpu, bareCPU, statusPeak samples
}

func manyCopies(b *bench) {
	small, large := b.convergedCopies(200), b.convergedCopies(2000)
	b.reportPeak("100,000 copies, over a start and an API server restart", memoryLimit, large.peak)
	b.reportPeak("The same for status", memoryLimit, large.statusPeak)
	b.report("From 10,000 to 100,000 copies: processor time", growth(small.cpu, large.cpu), 10, "×",
		fmt.Sprintf("%s; %.3g s to %.3g s; a bare informer grows %.3g× (%s), from %.3g s", large.cpu.over(small.cpu).spread(), small.cpu.median(), large.cpu.median(),
			growth(small.bareCPU, large.bareCPU), large.bareCPU.over(small.bareCPU).spread(), small.bareCPU.median()))
	b.report("From 10,000 to 100,000 copies: peak RSS", growth(small.peak, large.peak), 10, "×",
		fmt.Sprintf("%.0f MiB to %.0f MiB", small.peak.median(), large.peak.median()))
}

func (b *bench) convergedCopies(namespaces int) (r copiesResult) {
	b.newCluster(namespaces)
	b.seedCopies(namespaces)
	for range b.runs {
		b.startDaemon()
		b.must(b.cluster.RestartAPIServer(b.ctx))
		b.must(b.daemon.Await(b.ctx, patience, func() error { return b.daemon.Probe(b.ctx, "/readyz") }))
		// This is written only once the caches are current again.
		b.awaitWrites(secretsNamed(otherName), 1, b.changeOtherSource)
		b.expectSum("keyferry_writes_total", 1)
		r.cpu = append(r.cpu, b.daemonCPU())
		r.peak = append(r.peak, b.stopDaemon())
		r.bareCPU = append(r.bareCPU, b.bareInformerCPU())

		status, err := b.cluster.Keyferry.SpawnCommand("status")
		b.must(err)
		r.statusPeak = append(r.statusPeak, status.LastPeakMiB())
		if status.Wait() != 0 || !strings.Contains(status.Output(0), fmt.Sprint(sourceCount*namespaces+1, " in-sync")) {
			b.fail("status does not find all the copies in sync: " + status.Output(0))
		}
	}
	return r
}

// seedCopies has the API server make one copy of each source, so that all of them get real managedFields.
func (b *bench) seedCopies(namespaces int) {
	var models []*corev1.Secret
	for i := range sourceCount {
		source := fixture.Secret(fmt.Sprint("source/shared-", i), payload(4*kib), replicateTo, "target-*")
		b.must(b.put(source))
		replica := withMarks(source.In(metav1.NamespaceDefault).Holding(source.Data)).AsSecret()
		model, err := b.cluster.Keyferry.Client.CoreV1().Secrets(replica.Namespace).Create(b.ctx, replica, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		b.must(err)
		models = append(models, model)
	}
	b.cluster.StopAPIServer()
	b.must(b.cluster.Seed(b.ctx, "secrets", sourceCount*namespaces, func(i int) cluster.Stored {
		replica := models[i%sourceCount]
		replica.Namespace = target(i / sourceCount)
		replica.Annotations["state.keyferry.io/place"] = replica.Namespace + "/" + replica.Name
		return replica
	}))
	b.must(b.cluster.RestartAPIServer(b.ctx))
}
