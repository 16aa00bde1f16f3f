package main

import (
	"fmt"
	"slices"
	"time"
)

// secondSource changes a source of one copy while another goes to 2,000 namespaces. Each run has a new daemon, which has no connections open for writes yet.
func secondSource(b *bench) {
	const namespaces = 2000
	b.newCluster(namespaces)
	offsets := []time.Duration{0, 100 * time.Millisecond, time.Second}
	others, rotations := make([]samples, len(offsets)), make([]samples, len(offsets))
	var peaks, requests, restarts samples
	b.startDaemon()
	b.awaitWrites(secretsNamed(wideName), namespaces, b.changeWideSource)
	b.awaitWrites(secretsNamed(otherName), 1, b.changeOtherSource)
	peaks = append(peaks, b.stopDaemon())
	runs := b.runs
	if !b.leavesTimesOut {
		runs *= 8 // The other source's time varies threefold from run to run.
	}
	for range runs {
		for i, offset := range offsets {
			readsBefore := b.reads()
			b.startDaemon()
			writes, reads := b.requests()
			restarts = append(restarts, writes+reads-readsBefore)
			requests = append(requests, b.requestsDuring(func() {
				other, rotation := b.timeOtherAfter(offset, namespaces)
				others[i], rotations[i] = append(others[i], other), append(rotations[i], rotation)
			})/(namespaces+1))
			peaks = append(peaks, b.stopDaemon())
		}
	}
	for i, offset := range offsets {
		b.report(fmt.Sprintf("Another source, %s into a rotation of 2000, against that rotation", offset), others[i].over(rotations[i]).mean(), 0.05, "×",
			fmt.Sprintf("%.2g s to %.2g s; the rotation %.3g s", slices.Min(others[i]), slices.Max(others[i]), rotations[i].median()))
	}
	b.reportPeak("The same: memory", 64, peaks)
	b.reportRequests(namespaces, requests)
	b.report("Restart over 2000 copies: writes and reads", slices.Max(restarts), 0, "", "the worst run")
}

// timeOtherAfter rotates the wide source, and that long afterwards the other. It returns the seconds that each has taken.
func (b *bench) timeOtherAfter(offset time.Duration, copies int) (other, rotation float64) {
	wideCopies, otherCopy := b.watchFor(secretsNamed(wideName)), b.watchFor(secretsNamed(otherName))
	defer wideCopies.stop()
	defer otherCopy.stop()
	rotation = wideCopies.time(copies, func() error {
		err := b.changeWideSource()
		time.Sleep(offset)
		other = otherCopy.time(1, b.changeOtherSource)
		return err
	})
	return other, rotation
}
