package main

import (
	"fmt"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
)

// timesLarger is the ratio of the two clusters' copies. The small cluster's work is
// done that many times, so that both sides span about the same time and meet the same host.
const timesLarger = 10

// manyCopies compares how processor time grows from 10,000 copies to 100,000, for the daemon and for a bare informer.
func manyCopies(large *bench) {
	const namespaces = 2000
	const copies = sourceCount * namespaces
	small := large.twin
	small.newCluster(namespaces / timesLarger)
	small.seedCopies(namespaces / timesLarger)
	large.newCluster(namespaces)
	large.seedCopies(namespaces)
	var daemonCPU, informerCPU comparison
	var smallPeaks, largePeaks, statusPeaks samples
	for range large.runs {
		one, ten := &relisters{bench: large, copies: copies}, &relisters{bench: small, copies: copies / timesLarger}
		takeTurns(one.starting(1), ten.starting(timesLarger))
		large.onBoth((*bench).expireWatches)
		takeTurns(one.relisting(), ten.relisting())
		daemonCPU.add(one.cpu.mean(), ten.cpu.mean())
		largePeaks, smallPeaks = append(largePeaks, one.peaks...), append(smallPeaks, ten.peaks...)

		var largeInformer, smallInformers samples
		takeTurns(large.informing(1, &largeInformer), small.informing(timesLarger, &smallInformers))
		informerCPU.add(largeInformer.mean(), smallInformers.mean())
		statusPeaks = append(statusPeaks, large.statusPeak(copies+1))
	}
	large.reportPeak("100,000 copies, over a start and an API server restart", memoryLimit, largePeaks)
	large.reportPeak("The same for status", memoryLimit, statusPeaks)
	against := samples(daemonCPU.ratios()).over(samples(informerCPU.ratios()))
	large.report("From 10,000 to 100,000 copies: growth in processor time, against a bare informer's", against.mean(), 1.1, "×",
		fmt.Sprintf("%s; the daemon grows %.3g× and the informer %.3g×", against.spread(), daemonCPU.ratios().mean(), informerCPU.ratios().mean()))
	large.report("From 10,000 to 100,000 copies: peak RSS", growth(smallPeaks, largePeaks), timesLarger, "×",
		fmt.Sprintf("%.0f MiB to %.0f MiB", smallPeaks.median(), largePeaks.median()))
}

// relisters are daemons of one cluster that run one after another, first through their start and later through a second list.
//
// Every daemon must do the same work: one second list, streamed. A daemon that is awake during a restart
// of the API server may meet a server that is half started, and list in pages. So the daemons sleep through the restart.
type relisters struct {
	*bench
	copies   int
	sleepers []sleeper
	// cpu and peaks have each daemon's processor time and peak memory, after its second list.
	cpu, peaks samples
}

type sleeper struct {
	daemon *cluster.Daemon
	wake   func() error
}

// starting returns the side that starts n daemons, and suspends each when it has nothing left to do.
func (r *relisters) starting(n int) side {
	return side{r.bench, func() {
		for range n {
			r.startBusyDaemon()
			r.awaitPlans(r.copies)
			r.must(r.daemon.Idle(r.ctx))
			wake, err := r.cluster.Suspend(r.daemon.Process)
			r.must(err)
			r.sleepers = append(r.sleepers, sleeper{r.daemon, wake})
		}
	}}
}

// relisting returns the side that wakes each daemon, and stops it when it has copied a change that only a list could show it.
func (r *relisters) relisting() side {
	return side{r.bench, func() {
		for _, s := range r.sleepers {
			r.daemon = s.daemon
			r.must(r.changeOtherSource())
			r.awaitWrites(secretsNamed(otherName), 1, s.wake)
			r.expectSum("keyferry_writes_total", 1)
			r.cpu, r.peaks = append(r.cpu, r.daemonCPU()), append(r.peaks, r.stopDaemon())
		}
	}}
}

// informing returns the side that runs n bare informers one after another, and adds the processor time of each to cpu.
func (b *bench) informing(n int, cpu *samples) side {
	return side{b, func() {
		for range n {
			*cpu = append(*cpu, b.bareInformerCPU())
		}
	}}
}
