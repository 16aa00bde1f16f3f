package main

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	replicateTo = "keyferry.io/replicate-to"
	kib         = 1024
	wide        = 5000
)

type fanOutResult struct {
	create, rotate, bareCreate, bareRotate timings
	requests, peak                         samples
	// Only at the widest.
	other, otherRotation, restartRequests samples
}

func fanOut(b *bench) {
	results := map[int]*fanOutResult{}
	for _, n := range []int{500, 1000, wide} {
		b.newCluster(n)
		b.bareFanOut(n, &fanOutResult{}) // a server that has just started is slower
		r := &fanOutResult{}
		results[n] = r
		for run := range b.runs {
			inTurn(run, func() { b.daemonFanOut(n, r) }, func() { b.bareFanOut(n, r) })
		}
		if n > 500 {
			b.reportAgainstBare(fmt.Sprintf("4 KiB Secret to %d namespaces: create", n), 1.25, r.create, r.bareCreate)
			b.reportAgainstBare(fmt.Sprintf("4 KiB Secret to %d namespaces: rotate", n), 1.25, r.rotate, r.bareRotate)
			b.report(fmt.Sprintf("Requests per copy and change, at %d", n), slices.Max(r.requests), 1, "", "the worst run")
		}
	}
	small, large := results[500], results[wide]
	b.report("Another source during that rotation", large.other.over(large.otherRotation).median(), 0.1, "×",
		fmt.Sprintf("%.2g s; the rotation %.3g s", large.other.median(), large.otherRotation.median()))
	b.report("Restart over 5000 copies: writes and reads", slices.Max(large.restartRequests), 0, "", "the worst run")

	// Linear is tenfold. Time gets the same allowance of a quarter as above.
	growth := func(small, large samples) float64 { return large.median() / small.median() }
	b.report("From 500 to 5000 namespaces: time to rotate", growth(small.rotate.seconds, large.rotate.seconds), 12.5, "×",
		fmt.Sprintf("bare client %.3g×", growth(small.bareRotate.seconds, large.bareRotate.seconds)))
	b.report("From 500 to 5000 namespaces: peak RSS", growth(small.peak, large.peak), 10, "×",
		fmt.Sprintf("%.0f MiB to %.0f MiB", small.peak.median(), large.peak.median()))
}

func payload(size int) fixture.Map {
	return fixture.Map{"value": randomText(size)}
}

func (b *bench) daemonFanOut(n int, r *fanOutResult) {
	source := fixture.Secret("source/wide", nil, replicateTo, "target-*")
	change := func() error { return b.put(source.Holding(payload(4 * kib))) }
	b.startDaemon()
	readsBefore := b.reads()
	b.timeDaemon(&r.create, n, source.String(), change)
	b.timeDaemon(&r.rotate, n, source.String(), change)
	writes, reads := b.requests()
	r.requests = append(r.requests, (writes+reads-readsBefore)/float64(2*n))

	if n == wide {
		other := fixture.Secret("source/other", payload(4*kib), replicateTo, target(0))
		r.otherRotation = append(r.otherRotation, b.timeWrites(n, source.String(), func() error {
			b.timeWrites(n/10, source.String(), change)
			r.other = append(r.other, b.timeWrites(1, other.String(), func() error { return b.put(other) }))
			return nil
		}))
	}
	r.peak = append(r.peak, b.stopDaemon())
	if n == wide {
		readsBefore = b.reads()
		b.startDaemon()
		writes, reads = b.requests()
		r.restartRequests = append(r.restartRequests, writes+reads-readsBefore)
		b.stopDaemon()
	}
	b.deleteSecrets(n, "source")
}

// bareFanOut writes what the daemon would, with its token and as many workers, and watches nothing.
func (b *bench) bareFanOut(n int, r *fanOutResult) {
	core, copies, data := b.cluster.Keyferry.Client.CoreV1(), make([]*corev1.Secret, n), payload(4*kib)
	b.timeBare(&r.bareCreate, n, func(i int) (err error) {
		replica := fixture.Secret(target(i)+"/wide", data, "state.keyferry.io/source", "source/wide", "state.keyferry.io/place", target(i)+"/wide",
			"state.keyferry.io/dialect", "native", "state.keyferry.io/deletion-policy", "Delete").Labelled("app.kubernetes.io/managed-by", "keyferry")
		copies[i], err = core.Secrets(target(i)).Create(b.ctx, replica.AsSecret(), metav1.CreateOptions{})
		return err
	})
	rotated := []byte(randomText(4 * kib))
	b.timeBare(&r.bareRotate, n, func(i int) error {
		copies[i].Data["value"], copies[i].ManagedFields = rotated, nil
		_, err := core.Secrets(target(i)).Update(b.ctx, copies[i], metav1.UpdateOptions{})
		return err
	})
	b.deleteSecrets(n)
}

// deleteSecrets empties the first n targets and the other namespaces. A missing copy is an error.
func (b *bench) deleteSecrets(n int, others ...string) {
	core := b.cluster.Admin.Client.CoreV1()
	b.parallel(n, func(i int) error { return core.Secrets(target(i)).Delete(b.ctx, "wide", metav1.DeleteOptions{}) })
	for _, namespace := range append(others, target(0)) {
		b.must(core.Secrets(namespace).DeleteCollection(b.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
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
		writesBefore, readsBefore := b.requests()
		for i := range tries {
			times = append(times, b.timeWrites(1, source.String(), func() error { return b.createNamespace(fmt.Sprint("new-", i)) }))
			time.Sleep(50 * time.Millisecond)
		}
		writes, reads := b.requests()
		return times, (writes - writesBefore + reads - readsBefore) / float64(tries)
	}
	empty, _ := measure(0, 0)
	full, requests := measure(wide, 100)
	b.report("A new namespace among 5000, with 100 other sources", full.median()/empty.median(), 2, "×",
		fmt.Sprintf("%.1f ms; empty cluster %.1f ms; medians of %d", 1000*full.median(), 1000*empty.median(), tries))
	b.report("Requests for that namespace", requests, 1, "", "its copy")
}
