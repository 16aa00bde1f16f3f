package main

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// daemonWorkers is the default of --workers.
const daemonWorkers = 32

// fanOut is a way to create copies of one Secret and then to rotate them.
type fanOut struct {
	create, rotate func() side
}

// fanOutComparison holds the seconds of two fanOuts.
type fanOutComparison struct {
	create, rotate comparison
}

func (c *fanOutComparison) takeTurns(first, second fanOut) {
	c.create.takeTurns(first.create(), second.create())
	c.rotate.takeTurns(first.rotate(), second.rotate())
}

// ratios has those of both changes.
func (c *fanOutComparison) ratios() ratios {
	return slices.Concat(c.create.ratios(), c.rotate.ratios())
}

func (b *bench) compareFanOut(n, runs int) {
	b.onBoth(func(b *bench) { b.newCluster(n) })
	writers := b.fastestWriters(min(n, 1000))
	var times fanOutComparison
	var requests samples
	for run := range runs {
		daemon, bare := b.swapped(run)
		daemon.startDaemon()
		requests = append(requests, daemon.requestsDuring(func() { times.takeTurns(daemon.daemonFanOut(n), bare.bareFanOut(n, writers)) })/float64(2*n))
		daemon.stopDaemon()
		b.onBoth((*bench).eraseSecrets)
	}
	workload := fmt.Sprintf("4 KiB Secret to %d namespaces, against %d bare writers", n, writers)
	b.reportRatio(workload+": create", 1.15, times.create)
	b.reportRatio(workload+": rotate", 1.15, times.rotate)
	b.reportRequests(n, requests)
}

func (b *bench) reportRequests(n int, perCopy samples) {
	worst := slices.Max(perCopy)
	b.report(fmt.Sprintf("Requests per copy and change, at %d", n), worst, 1, "", fmt.Sprintf("%.0f in the worst run", worst*float64(2*n)))
}

// calibration shows that the method finds a known ratio: that of two bare clients, of which one writes more copies.
func calibration(b *bench) {
	const fewer = 1000
	b.onBoth(func(b *bench) { b.newCluster(2 * fewer) })
	writers := b.fastestWriters(fewer)
	for _, more := range []int{1150, 1300} {
		var times fanOutComparison
		for run := range 2 * b.runs {
			first, second := b.swapped(run)
			times.takeTurns(first.bareFanOut(more, writers), second.bareFanOut(fewer, writers))
			b.onBoth((*bench).eraseSecrets)
		}
		found, known := times.ratios(), float64(more)/fewer
		// An error of half the way from one known ratio to the other would confuse them.
		b.report(fmt.Sprintf("The method's error for a known ratio of %g", known), math.Abs(found.mean()-known), 0.075, "",
			fmt.Sprintf("it finds %.2f×; %s", found.mean(), found.spread()))
	}
}

// fastestWriters also warms the API servers up, which are slower when they have just started.
func (b *bench) fastestWriters(n int) int {
	fastest := 8
	for _, writers := range []int{16, 32} {
		var times fanOutComparison
		for run := range 4 {
			first, second := b.swapped(run)
			times.takeTurns(first.bareFanOut(n, writers), second.bareFanOut(n, fastest))
			b.onBoth((*bench).eraseSecrets)
		}
		if times.ratios().mean() < 1 {
			fastest = writers
		}
	}
	return fastest
}

// daemonFanOut needs a running daemon.
func (b *bench) daemonFanOut(n int) fanOut {
	change := func() side { return b.changing(n, 1) }
	return fanOut{create: change, rotate: change}
}

// bareFanOut writes the copies with the daemon's token, and watches nothing.
func (b *bench) bareFanOut(n, writers int) fanOut {
	core, copies := b.cluster.Keyferry.Client.CoreV1(), make([]*corev1.Secret, n)
	data, rotated := payload(4*kib), []byte(randomText(4*kib))
	create := func(i int) (err error) {
		replica := withMarks(fixture.Secret(target(i)+"/"+wideName, data))
		copies[i], err = core.Secrets(target(i)).Create(b.ctx, replica.AsSecret(), metav1.CreateOptions{})
		return err
	}
	rotate := func(i int) error {
		copies[i].Data["value"], copies[i].ManagedFields = rotated, nil
		_, err := core.Secrets(target(i)).Update(b.ctx, copies[i], metav1.UpdateOptions{})
		return err
	}
	return fanOut{
		create: func() side { return b.writingBare(secretsNamed(wideName), n, writers, create) },
		rotate: func() side { return b.writingBare(secretsNamed(wideName), n, writers, rotate) },
	}
}

// withMarks returns the object as keyferry's copy of its namesake in the namespace "source".
func withMarks(o fixture.Object) fixture.Object {
	return o.Labelled("app.kubernetes.io/managed-by", "keyferry").Annotated(
		"state.keyferry.io/source", "source/"+o.Name, "state.keyferry.io/place", o.Path(),
		"state.keyferry.io/dialect", "native", "state.keyferry.io/deletion-policy", "Delete")
}

// eraseSecrets returns when the API server has caught up.
func (b *bench) eraseSecrets() {
	b.must(b.cluster.Erase(b.ctx, "secrets", ""))
	b.awaitWatchCaches()
}
