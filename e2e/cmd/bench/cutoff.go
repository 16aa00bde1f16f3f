package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// cutOff measures the check for those who are cut off. No copy is written while the Namespaces are listed, and
// the single reads overlap with that list, so the time of all those reads is the most that the check adds.
func cutOff(b *bench) {
	const namespaces, spent = 10_000, "keyferry_namespace_confirmation_seconds_total"
	b.newCluster(namespaces)
	b.startDaemon()
	change := func() {
		b.awaitWrites(secretsNamed(wideName), namespaces, func() error { return b.changeSource(wideName) })
	}
	change()
	measure := func() (seconds, reads float64) {
		b.must(b.daemon.Idle(b.ctx))
		seconds, err := b.daemon.Sum(b.ctx, spent)
		b.must(err)
		return seconds, b.countReads(func(read string) bool { return strings.HasPrefix(read, confirmingRead) })
	}
	var shares, requests samples
	for range b.runs {
		secondsBefore, readsBefore := measure()
		began := time.Now()
		change()
		whole := time.Since(began).Seconds()
		seconds, reads := measure()
		checking := seconds - secondsBefore
		shares, requests = append(shares, 100*checking/(whole-checking)), append(requests, reads-readsBefore)
	}
	b.stopDaemon()
	b.report("What the check for those who are cut off adds to a rotation over 10,000 namespaces", shares.median(), 5, "%", fmt.Sprintf("%.1f in the runs", shares))
	b.report("Its requests for each change", slices.Max(requests), 15, "", "four single Namespaces, and the pages of one list")
}
