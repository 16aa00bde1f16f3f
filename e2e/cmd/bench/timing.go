package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
)

type samples []float64

func (s samples) median() float64 {
	return slices.Sorted(slices.Values(s))[len(s)/2]
}

// over divides each run by the same run of other.
func (s samples) over(other samples) samples {
	ratios := make(samples, len(s))
	for i := range s {
		ratios[i] = s[i] / other[i]
	}
	return ratios
}

// timings is how long the same writes took in each run. etcd does the same work
// whoever makes them, so its processor time tells how fast the machine was just then.
type timings struct {
	seconds, etcdCPU samples
}

// growth is how many times the median of large is that of small.
func growth(small, large samples) float64 {
	return large.median() / small.median()
}

func (b *bench) reportAgainstBare(workload string, limit float64, daemon, bare timings, remarks ...string) {
	ratios := daemon.seconds.over(bare.seconds)
	detail := fmt.Sprintf("%.3g s; bare client %.3g s; ratios %.2f to %.2f; at equal machine speed %.2f",
		daemon.seconds.median(), bare.seconds.median(), slices.Min(ratios), slices.Max(ratios), ratios.over(daemon.etcdCPU.over(bare.etcdCPU)).median())
	b.report(workload, ratios.median(), limit, "×", strings.Join(append([]string{detail}, remarks...), "; "))
}

// measure first has the API server collect its garbage. Otherwise a collection
// that one side has earned falls into the other's time.
func (b *bench) measure(into *timings, t targets, n int, change func() error) {
	arrivals := b.watchFor(t)
	defer arrivals.stop()
	b.must(b.cluster.Admin.Client.Discovery().RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").Do(b.ctx).Error())
	time.Sleep(250 * time.Millisecond)
	before, err := b.cluster.EtcdCPU()
	b.must(err)
	into.seconds = append(into.seconds, arrivals.time(n, change))
	after, err := b.cluster.EtcdCPU()
	b.must(err)
	into.etcdCPU = append(into.etcdCPU, after-before)
}

func (b *bench) timeBare(into *timings, t targets, n, writers int, write func(i int) error) {
	b.measure(into, t, n, func() error { return cluster.ParallelOn(b.ctx, writers, n, write) })
}

func (b *bench) timeDaemon(into *timings, t targets, n int, change func() error) {
	b.must(b.daemon.Idle(b.ctx))
	b.measure(into, t, n, change)
}

// inTurn runs the two in an order that alternates, so that neither always has the fresher server.
func inTurn(run int, first, second func()) {
	if run%2 == 1 {
		first, second = second, first
	}
	first()
	second()
}
