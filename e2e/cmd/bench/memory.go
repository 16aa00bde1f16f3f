package main

import (
	"fmt"
	"slices"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func (b *bench) reportPeak(workload string, limit float64, peaks samples) {
	b.report(workload, peaks.median(), limit, " MiB", fmt.Sprintf("peak RSS; %.0f to %.0f MiB", slices.Min(peaks), slices.Max(peaks)))
}

// unrelatedSecrets puts the large ones next to each other, which is the worst case for a paged list.
func unrelatedSecrets(b *bench) {
	b.newCluster(100)
	b.parallel(10_000, func(i int) error {
		return b.put(fixture.Secret(fmt.Sprint(target(i%100), "/small-", i), payload(10*kib)))
	})
	b.parallel(200, func(i int) error {
		return b.put(fixture.Secret(fmt.Sprint(target(50), "/large-", i), payload(1000*kib)))
	})
	peaks := func() (peaks samples) {
		for range b.runs {
			b.startDaemon()
			peaks = append(peaks, b.stopDaemon())
		}
		return peaks
	}
	b.reportPeak("300 MB of unrelated Secrets, streamed", 64, peaks())
	b.cluster.NoStreaming = true
	b.must(b.cluster.RestartAPIServer(b.ctx))
	b.reportPeak("The same, without streaming lists", 128, peaks())
}

// largeCopies has each daemon but the first start over the copies, and each write them all.
func largeCopies(b *bench) {
	b.newCluster(wide)
	source := fixture.ConfigMap("source/large", nil, replicateTo, "target-*")
	var peaks samples
	for range b.runs {
		b.startDaemon()
		b.awaitWrites(configMapsNamed(source.Name), wide, func() error { return b.put(source.Holding(payload(100 * kib))) })
		peaks = append(peaks, b.stopDaemon())
	}
	b.reportPeak("5000 copies of a 100 KiB ConfigMap", 128, peaks)
}

// reportAddedPeak compares the peak over a start with those arguments, before and after some objects are added.
func (b *bench) reportAddedPeak(workload string, limit float64, args []string, add func()) {
	peaks := func() (peaks samples) {
		for range b.shortRuns() {
			b.startDaemon(args...)
			peaks = append(peaks, b.stopDaemon())
		}
		return peaks
	}
	without := peaks().median()
	add()
	with := peaks()
	b.report(workload, with.median()-without, limit, " MiB", fmt.Sprintf("%.0f to %.0f MiB, against %.0f MiB without them", slices.Min(with), slices.Max(with), without))
}
