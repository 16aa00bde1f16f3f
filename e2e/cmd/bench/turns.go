package main

import (
	"errors"
	"time"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
)

// turn is far shorter than the spells in which a shared host runs at half or twice its speed.
const turn = 200 * time.Millisecond

// side is work on one cluster that is compared with work on another.
type side struct {
	*bench
	work func()
}

// writing returns the side that makes a change, and has ended when n writes have arrived.
func (b *bench) writing(t targets, n int, change func() error) side {
	arrivals := b.watchFor(t)
	return side{b, func() {
		defer arrivals.stop()
		arrivals.time(n, change)
	}}
}

// writingBare is writing by a bare client.
func (b *bench) writingBare(t targets, n, writers int, write func(i int) error) side {
	return b.writing(t, n, func() error { return cluster.ParallelOn(b.ctx, writers, n, write) })
}

// swapped changes the roles of the two clusters from run to run, so that neither role always has the faster one.
func (b *bench) swapped(run int) (*bench, *bench) {
	if run%2 == 1 {
		return b.twin, b
	}
	return b, b.twin
}

// onBoth does the same on the two clusters, one after the other.
func (b *bench) onBoth(do func(*bench)) {
	do(b)
	do(b.twin)
}

// comparison holds the seconds of two sides, run by run.
type comparison struct {
	first, second samples
}

// takeTurns gives the machine to one side at a time, while the other's processes are stopped. A side's
// time is the sum of its turns. Both therefore meet the same host, however its speed changes.
func (c *comparison) takeTurns(first, second side) {
	watches := []*stopwatch{{side: first}, {side: second}}
	first.pause()
	second.pause()
	for !watches[0].ended || !watches[1].ended {
		for _, watch := range watches {
			watch.takeTurn()
		}
	}
	first.resume()
	second.resume()
	c.first = append(c.first, watches[0].elapsed.Seconds())
	c.second = append(c.second, watches[1].elapsed.Seconds())
}

// ratios divides the first side by the second.
func (c *comparison) ratios() ratios {
	return c.first.over(c.second)
}

// stopwatch runs a side's work, and only counts its turns.
type stopwatch struct {
	side
	// done is nil before the first turn.
	done    chan struct{}
	ended   bool
	elapsed time.Duration
}

func (w *stopwatch) takeTurn() {
	if w.ended {
		return
	}
	start := time.Now()
	w.resume()
	if w.done == nil {
		w.done = make(chan struct{})
		go func() {
			defer close(w.done)
			w.work()
		}()
	}
	select {
	case <-w.done:
		w.ended = true
	case <-time.After(turn):
	}
	w.pause()
	w.elapsed += time.Since(start)
}

// pause stops the control plane, and the daemon if there is one. A bare client then waits for its answers.
func (b *bench) pause() {
	b.signalAll((*cluster.Process).Pause)
}

func (b *bench) resume() {
	b.signalAll((*cluster.Process).Resume)
}

func (b *bench) signalAll(signal func(*cluster.Process) error) {
	if b.daemon != nil {
		b.must(signal(b.daemon.Process))
	}
	etcd, apiServer := b.cluster.Servers()
	b.must(errors.Join(signal(apiServer), signal(etcd)))
}
