package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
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
	seconds, etcdTicks samples
}

func (b *bench) reportAgainstBare(workload string, limit float64, daemon, bare timings) {
	ratios := daemon.seconds.over(bare.seconds)
	b.report(workload, ratios.median(), limit, "×", fmt.Sprintf("%.3g s; bare client %.3g s; ratios %.2f to %.2f; at equal machine speed %.2f",
		daemon.seconds.median(), bare.seconds.median(), slices.Min(ratios), slices.Max(ratios), ratios.over(daemon.etcdTicks.over(bare.etcdTicks)).median()))
}

// measure first has the API server collect its garbage. Otherwise a collection
// that one side has earned falls into the other's time.
func (b *bench) measure(into *timings, work func()) {
	b.must(b.cluster.Admin.Client.Discovery().RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").Do(b.ctx).Error())
	time.Sleep(250 * time.Millisecond)
	before, err := b.cluster.EtcdTicks()
	b.must(err)
	start := time.Now()
	work()
	into.seconds = append(into.seconds, time.Since(start).Seconds())
	after, err := b.cluster.EtcdTicks()
	b.must(err)
	into.etcdTicks = append(into.etcdTicks, after-before)
}

func (b *bench) timeBare(into *timings, n int, write func(i int) error) {
	b.measure(into, func() { b.parallel(n, write) })
}

func (b *bench) timeDaemon(into *timings, n int, source string, change func() error) {
	b.must(b.daemon.Idle(b.ctx))
	b.measure(into, func() { b.timeWrites(n, source, change) })
}

// timeWrites returns the seconds from the start of change until the daemon has logged n
// writes from that source. The log is read since a watch would be load that the baseline lacks.
func (b *bench) timeWrites(n int, source string, change func() error) float64 {
	offset, start := len(b.daemon.Output(0)), time.Now()
	b.must(change())
	for n > 0 {
		time.Sleep(max(100*time.Microsecond, time.Since(start)/200))
		lines := b.daemon.Output(offset)
		lines = lines[:strings.LastIndexByte(lines, '\n')+1]
		offset, n = offset+len(lines), n-strings.Count(lines, ` source="`+source+`"`)
		b.must(b.ctx.Err())
		if time.Since(start) > 10*time.Minute {
			b.fail(fmt.Sprintf("%d writes from %s did not come", n, source))
		}
	}
	return time.Since(start).Seconds()
}

// inTurn runs the two in an order that alternates, so that neither always has the fresher server.
func inTurn(run int, first, second func()) {
	if run%2 == 1 {
		first, second = second, first
	}
	first()
	second()
}
