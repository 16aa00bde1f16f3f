package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"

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

func (b *bench) parallel(n int, do func(i int) error) {
	b.must(cluster.Parallel(b.ctx, n, do))
}

func (b *bench) startDaemon(args ...string) {
	var err error
	b.daemon, err = b.cluster.Keyferry.StartDaemon(b.ctx, args...)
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

func randomText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}
