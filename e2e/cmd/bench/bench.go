package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

type row struct {
	workload      string
	result, limit float64
	unit, detail  string
	// isGoal says that the limit is no budget.
	isGoal bool
}

func (r row) isOverBudget() bool {
	return r.result > r.limit && !r.isGoal
}

func (r row) String() string {
	holds := "yes"
	if r.isOverBudget() {
		holds = "NO"
	} else if r.result > r.limit {
		holds = "no, a goal"
	}
	return fmt.Sprintf("| %s | %.4g%s | %g%[3]s | %[5]s | %s |", r.workload, r.result, r.unit, r.limit, holds, r.detail)
}

// bench holds the cluster and daemon of the workload that is running. Any error ends the program.
type bench struct {
	ctx    context.Context
	runs   int
	binary string
	// leavesTimesOut drops the rows that depend on how busy the machine is.
	leavesTimesOut bool

	rows    []row
	cluster *cluster.Cluster
	daemon  *cluster.Daemon
	// twin holds the other cluster of a workload that compares two. It reports nothing.
	twin *bench
}

// guard runs a workload and stops what it has started.
func (b *bench) guard(workload func(*bench)) {
	defer b.onBoth((*bench).tearDown)
	workload(b)
}

// tearDown may be called again. It keeps the daemon and the cluster, because after a failure the other side of a comparison still uses them.
func (b *bench) tearDown() {
	if b.daemon != nil {
		b.daemon.Kill()
	}
	if b.cluster != nil {
		b.cluster.Stop()
	}
}

// failing keeps the errors that the first failure causes on the other side from hiding it.
var failing sync.Once

func (b *bench) fail(cause string) {
	failing.Do(func() {
		fmt.Fprintln(os.Stderr, "bench:", cause)
		b.onBoth((*bench).tearDown)
		os.Exit(1)
	})
}

func (b *bench) must(err error) {
	if err != nil {
		b.fail(err.Error())
	}
}

func (b *bench) report(workload string, result, limit float64, unit, detail string) {
	b.add(row{workload: workload, result: result, limit: limit, unit: unit, detail: detail})
}

func (b *bench) add(r row) {
	if b.leavesTimesOut && r.unit != "" && r.unit != " MiB" {
		return
	}
	b.rows = append(b.rows, r)
	fmt.Fprintln(os.Stderr, r)
}

// newCluster starts one with a namespace "source" and n that are named by target.
func (b *bench) newCluster(n int) {
	b.tearDown()
	var err error
	b.cluster, err = cluster.Start(b.ctx, cluster.Options{AuditReadsOnly: true, Binary: b.binary})
	b.must(err)
	b.must(b.createNamespace("source"))
	b.must(b.cluster.Seed(b.ctx, "namespaces", n, func(i int) cluster.Stored { return activeNamespace(target(i)) }))
	b.awaitWatchCaches()
}

func activeNamespace(name string) *corev1.Namespace {
	return &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: fixture.Map{corev1.LabelMetadataName: name}},
		Spec:       corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{corev1.FinalizerKubernetes}},
		Status:     corev1.NamespaceStatus{Phase: corev1.NamespaceActive},
	}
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

// seedSecrets is put for many new Secrets.
func (b *bench) seedSecrets(n int, secret func(i int) fixture.Object) {
	b.must(b.cluster.Seed(b.ctx, "secrets", n, func(i int) cluster.Stored { return secret(i).Typed(corev1.SecretTypeOpaque).AsSecret() }))
	b.awaitWatchCaches()
}

// awaitWatchCaches returns when the API server has seen all that was done straight in etcd. It takes a
// revision as seen from its first key on, so there must be a later one. A list then waits for that.
func (b *bench) awaitWatchCaches() {
	b.must(b.put(fixture.ConfigMap("default/barrier", payload(16))))
	core, none := b.cluster.Admin.Client.CoreV1(), metav1.ListOptions{FieldSelector: "metadata.name=none"}
	_, secretsErr := core.Secrets("").List(b.ctx, none)
	_, namespacesErr := core.Namespaces().List(b.ctx, none)
	b.must(errors.Join(secretsErr, namespacesErr))
}

// expireWatches restarts the API server, and changes a Secret while it is down. The new server cannot replay that change, so no watch of Secrets can resume.
func (b *bench) expireWatches() {
	b.cluster.StopAPIServer()
	b.must(b.cluster.Seed(b.ctx, "secrets", 1, func(int) cluster.Stored {
		return fixture.Secret("default/missed", payload(16)).Typed(corev1.SecretTypeOpaque).AsSecret()
	}))
	b.must(b.cluster.RestartAPIServer(b.ctx))
	b.awaitWatchCaches()
}

// startDaemon returns when the daemon has nothing left to do.
func (b *bench) startDaemon(args ...string) {
	b.startBusyDaemon(args...)
	b.must(b.daemon.Idle(b.ctx))
}

// startBusyDaemon returns as soon as the daemon is ready.
func (b *bench) startBusyDaemon(args ...string) {
	var err error
	b.daemon, err = b.cluster.Keyferry.WithFlags(cluster.SingleTeam).StartDaemon(b.ctx, args...)
	b.must(err)
}

// awaitPlans returns when the daemon has planned n copies. A large cache can be ready, and the queue still empty, well before that.
func (b *bench) awaitPlans(n int) {
	b.must(b.daemon.Await(b.ctx, patience, func() error {
		time.Sleep(250 * time.Millisecond) // A scrape costs the daemon processor time.
		synced, err := b.daemon.Sum(b.ctx, `keyferry_syncs_total\{queue="replication",result="success"`)
		return cmp.Or(err, fixture.Differ("whether every copy was planned", synced >= float64(n), true))
	}))
}

// daemonCPU returns the daemon's processor time, once it has nothing left to do.
func (b *bench) daemonCPU() float64 {
	b.must(b.daemon.Idle(b.ctx))
	seconds, err := b.daemon.CPUSeconds()
	b.must(err)
	return seconds
}

// expectSum fails unless the daemon's matching series add up to want, so that no figure comes from a workload that was refused.
func (b *bench) expectSum(pattern string, want float64) {
	b.must(b.daemon.Idle(b.ctx))
	sum, err := b.daemon.Sum(b.ctx, pattern)
	b.must(err)
	if sum != want {
		output := b.daemon.Output(0)
		b.fail(fmt.Sprintf("%s is %g and not %g; the log ends with:\n%s", pattern, sum, want, output[max(0, len(output)-2000):]))
	}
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

// requestsDuring counts the writes and the reads together.
func (b *bench) requestsDuring(work func()) float64 {
	writesBefore, readsBefore := b.requests()
	work()
	writes, reads := b.requests()
	return writes - writesBefore + reads - readsBefore
}

// confirmingRead begins the requests by which the daemon reads Namespaces again before a new value. They have a budget of their own.
const confirmingRead = "list namespaces "

func (b *bench) reads() float64 {
	return b.countReads(func(read string) bool {
		return !strings.HasPrefix(read, "watch ") && !strings.HasPrefix(read, confirmingRead)
	})
}

func (b *bench) countReads(counts func(read string) bool) float64 {
	reads, err := b.cluster.Requests()
	b.must(err)
	return float64(len(slices.DeleteFunc(reads, func(read string) bool { return !counts(read) })))
}

func randomText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}
