package main

import (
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

// time does the work without turns, and returns its seconds.
func (s side) time() float64 {
	start := time.Now()
	s.work()
	return time.Since(start).Seconds()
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

// oneAfterAnother prepares all the sides now, and returns the side that does their work in order.
func (b *bench) oneAfterAnother(preparations []func() side) side {
	var sides []side
	for _, prepare := range preparations {
		sides = append(sides, prepare())
	}
	return side{b, func() {
		for _, s := range sides {
			s.work()
		}
	}}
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

// takeTurns gives the machine to one side at a time, while the other's cluster is paused. A side's
// time is the sum of its turns. Both therefore meet the same host, however its speed changes.
func takeTurns(first, second side) (firstTime, secondTime time.Duration) {
	watches := []*stopwatch{{side: first}, {side: second}}
	first.cluster.Pause()
	second.cluster.Pause()
	for !watches[0].ended || !watches[1].ended {
		for _, watch := range watches {
			watch.takeTurn()
		}
	}
	first.cluster.Resume()
	second.cluster.Resume()
	return watches[0].elapsed, watches[1].elapsed
}

// takeTurns adds a run.
func (c *comparison) takeTurns(first, second side) {
	firstTime, secondTime := takeTurns(first, second)
	c.add(firstTime.Seconds(), secondTime.Seconds())
}

func (c *comparison) add(first, second float64) {
	c.first, c.second = append(c.first, first), append(c.second, second)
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
	w.cluster.Resume()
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
	w.cluster.Pause()
	w.elapsed += time.Since(start)
}
