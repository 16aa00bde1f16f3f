package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	replicateTo = "keyferry.io/replicate-to"
	kib         = 1024
	wide        = 5000
	wideName    = "wide"
	otherName   = "other"
)

func payload(size int) fixture.Map {
	return fixture.Map{"value": randomText(size)}
}

type wideResult struct {
	requests, peak, restartRequests samples
}

// wideSource compares one source in 500 namespaces with the same in 5000.
func wideSource(b *bench) {
	var small, large wideResult
	var rotations comparison
	b.twin.newCluster(wide / 10)
	b.newCluster(wide)
	for range b.runs {
		b.twin.startDaemon()
		b.startDaemon()
		large.requests = append(large.requests, b.requestsDuring(func() {
			b.awaitWrites(secretsNamed(wideName), wide, b.changeWideSource)
			b.twin.awaitWrites(secretsNamed(wideName), wide/10, b.twin.changeWideSource)
			rotations.takeTurns(b.changing(wide, 1), b.twin.changing(wide/10, 10))
		})/(2*wide))
		small.peak = append(small.peak, b.twin.stopDaemon())
		large.peak = append(large.peak, b.stopDaemon())
		readsBefore := b.reads()
		b.startDaemon()
		writes, reads := b.requests()
		large.restartRequests = append(large.restartRequests, writes+reads-readsBefore)
		b.stopDaemon()
		b.onBoth((*bench).eraseSecrets)
	}
	b.reportRequests(wide, large.requests)
	b.report("Restart over 5000 copies: writes and reads", slices.Max(large.restartRequests), 0, "", "the worst run")
	// With linear growth they take the same time. The quarter is for noise.
	b.reportRatio("One rotation to 5000 namespaces, against ten to 500", 1.25, rotations)
	b.report("From 500 to 5000 namespaces: peak RSS", growth(small.peak, large.peak), 10, "×",
		fmt.Sprintf("%.0f MiB to %.0f MiB", small.peak.median(), large.peak.median()))
}

// changing returns the side that changes the source of n copies, several times over.
func (b *bench) changing(n, times int) side {
	b.must(b.daemon.Idle(b.ctx))
	arrivals := b.watchFor(secretsNamed(wideName))
	return side{b, func() {
		defer arrivals.stop()
		for range times {
			arrivals.time(n, b.changeWideSource)
		}
	}}
}

func (b *bench) changeWideSource() error {
	return b.changeSource(wideName)
}

// changeSource gives new data to a source for all target namespaces.
func (b *bench) changeSource(name string) error {
	return b.put(fixture.Secret("source/"+name, payload(4*kib), replicateTo, "target-*"))
}

func (b *bench) changeOtherSource() error {
	return b.put(fixture.Secret("source/"+otherName, payload(4*kib), replicateTo, target(0)))
}

func newNamespace(b *bench) {
	tries := 10 * b.runs
	measure := func(namespaces, sources int) (times samples, requests float64) {
		b.newCluster(namespaces)
		source := fixture.Secret("source/welcome", payload(4*kib), replicateTo, "new-*")
		b.must(b.put(source))
		b.parallel(sources, func(i int) error {
			return b.put(fixture.Secret(fmt.Sprint("source/other-", i), payload(4*kib),
				replicateTo, fmt.Sprintf("team-%d-*, %s", i, target(i)), replicateTo+"-selector", fmt.Sprint("team=", i)))
		})
		b.startDaemon()
		copies := b.watchFor(secretsNamed(source.Name))
		defer copies.stop()
		requests = b.requestsDuring(func() {
			for i := range tries {
				times = append(times, copies.time(1, func() error { return b.createNamespace(fmt.Sprint("new-", i)) }))
				time.Sleep(50 * time.Millisecond)
			}
		})
		return times, requests / float64(tries)
	}
	empty, _ := measure(0, 0)
	full, requests := measure(wide, 100)
	b.report("A new namespace among 5000, with 100 other sources", full.median()/empty.median(), 2, "×",
		fmt.Sprintf("%.1f ms; empty cluster %.1f ms; medians of %d", 1000*full.median(), 1000*empty.median(), tries))
	b.report("Requests for that namespace", requests, 1, "", "its copy")
}
