package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

type row struct {
	workload      string
	result, limit float64
	unit, detail  string
}

func (r row) missed() bool {
	return r.result > r.limit
}

// bench holds the cluster and daemon of the workload that is running. Any error ends the program.
type bench struct {
	ctx     context.Context
	runs    int
	rows    []row
	cluster *cluster.Cluster
	daemon  *cluster.Daemon
}

// guard runs a workload and stops what it has started.
func (b *bench) guard(workload func(*bench)) {
	defer b.tearDown()
	workload(b)
}

func (b *bench) tearDown() {
	if b.daemon != nil {
		b.daemon.Kill()
	}
	if b.cluster != nil {
		b.cluster.Stop()
	}
	b.daemon, b.cluster = nil, nil
}

func (b *bench) fail(cause string) {
	b.tearDown()
	fmt.Fprintln(os.Stderr, "bench:", cause)
	os.Exit(1)
}

func (b *bench) must(err error) {
	if err != nil {
		b.fail(err.Error())
	}
}

func (b *bench) report(workload string, result, limit float64, unit, detail string) {
	b.rows = append(b.rows, row{workload, result, limit, unit, detail})
}

// reportRatio reports the median of each run's own ratio.
func (b *bench) reportRatio(workload string, limit float64, times, baseline samples, baselineName string) {
	ratios := make(samples, len(times))
	for i := range times {
		ratios[i] = times[i] / baseline[i]
	}
	b.report(workload, ratios.median(), limit, "×", fmt.Sprintf("%.3g s; %s %.3g s; ratios %.2g to %.3g",
		times.median(), baselineName, baseline.median(), slices.Min(ratios), slices.Max(ratios)))
}

type samples []float64

func (s samples) median() float64 {
	return slices.Sorted(slices.Values(s))[len(s)/2]
}

// newCluster starts one with a namespace "source" and n that are named by target.
func (b *bench) newCluster(n int) {
	b.tearDown()
	var err error
	b.cluster, err = cluster.Start(b.ctx, cluster.Options{AuditReadsOnly: true})
	b.must(err)
	b.must(b.createNamespace("source"))
	b.parallel(n, func(i int) error { return b.createNamespace(target(i)) })
}

func target(i int) string {
	return fmt.Sprintf("target-%04d", i)
}

func (b *bench) createNamespace(name string) error {
	return fixture.Named("Namespace", name).Create(b.ctx, b.cluster.Admin.Client)
}

// put creates or overwrites an object as the administrator.
func (b *bench) put(o fixture.Object) error {
	return o.Put(b.ctx, b.cluster.Admin.Client)
}

// calm has the API server collect its garbage. Otherwise a collection that one
// side has earned falls into the other's time, and decides the ratio.
func (b *bench) calm() {
	b.must(b.cluster.Admin.Client.Discovery().RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").Do(b.ctx).Error())
	time.Sleep(250 * time.Millisecond)
}

// timeBare returns how many seconds the bare client takes for n writes.
func (b *bench) timeBare(n int, write func(i int) error) float64 {
	b.calm()
	start := time.Now()
	b.parallel(n, write)
	return time.Since(start).Seconds()
}

// timeDaemon is timeWrites from the same calm start.
func (b *bench) timeDaemon(n int, source string, change func() error) float64 {
	b.must(b.daemon.Idle(b.ctx))
	b.calm()
	return b.timeWrites(n, source, change)
}

func (b *bench) parallel(n int, do func(i int) error) {
	b.must(cluster.Parallel(b.ctx, n, do))
}

func (b *bench) startDaemon() {
	var err error
	b.daemon, err = b.cluster.Keyferry.StartDaemon(b.ctx)
	b.must(err)
	b.must(b.daemon.Idle(b.ctx))
}

// stopDaemon returns its peak memory.
func (b *bench) stopDaemon() float64 {
	b.must(b.daemon.Idle(b.ctx))
	peak, err := b.daemon.PeakMiB()
	b.must(err)
	b.must(b.daemon.Stop())
	return peak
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
		if b.must(b.ctx.Err()); time.Since(start) > 10*time.Minute {
			b.fail(fmt.Sprintf("%d writes from %s did not come", n, source))
		}
	}
	return time.Since(start).Seconds()
}

// requests counts the daemon's writes, failed ones too, and its reads. Watches and discovery are left out.
func (b *bench) requests() (writes, reads float64) {
	b.must(b.daemon.Idle(b.ctx))
	writes, err := b.daemon.Sum(b.ctx, `rest_client_requests_total\{.*method="(?:POST|PUT|PATCH|DELETE)"`)
	b.must(err)
	return writes, b.reads()
}

func (b *bench) reads() float64 {
	reads, err := b.cluster.Requests()
	b.must(err)
	return float64(len(reads))
}

// inTurn runs the two in an order that alternates, so that neither always has the fresher server.
func inTurn(run int, first, second func()) {
	if run%2 == 1 {
		first, second = second, first
	}
	first()
	second()
}

func randomText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}
