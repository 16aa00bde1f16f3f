package main

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	// mostWriters is the most that the bare client has.
	mostWriters = 32
	// timedWrites is about how many writes one time of a fan-out spans. A garbage collection of the API server
	// takes as long as hundreds of writes, so a shorter time would mostly show whether it had one.
	timedWrites = 10_000
)

// fanOut is a way to create copies of Secrets and then to rotate them.
type fanOut struct {
	create, rotate func() side
}

// inSeries joins the fanOuts of several Secrets. The copies of one have all arrived before the next one changes.
func (b *bench) inSeries(secrets int, of func(name string) fanOut) fanOut {
	var creations, rotations []func() side
	for i := range secrets {
		one := of(fmt.Sprint(wideName, "-", i))
		creations, rotations = append(creations, one.create), append(rotations, one.rotate)
	}
	return fanOut{
		create: func() side { return b.oneAfterAnother(creations) },
		rotate: func() side { return b.oneAfterAnother(rotations) },
	}
}

func (b *bench) compareFanOut(n int) {
	b.onBoth(func(b *bench) { b.newCluster(n) })
	b.timeFanOut(n, bareYardstick, "")
	b.timeFanOut(n, clientGoYardstick, "")
}

func (b *bench) timeFanOut(n int, y yardstick, circumstance string) {
	secrets, writers := timedWrites/n, b.fastestWriters(y)
	var creations, rotations comparison
	var requests samples
	runs := b.evenRuns()
	if !y.isGoal {
		runs *= 3 // One ratio can be off by a tenth, which is more than the budget leaves.
	}
	for run := range runs {
		daemon, bare := b.swapped(run)
		daemon.startDaemon()
		first, second := daemon.daemonFanOut(secrets, n), bare.fanOutBy(y, secrets, n, writers)
		requests = append(requests, daemon.requestsDuring(func() {
			creations.takeTurns(first.create(), second.create())
			b.must(daemon.daemon.Idle(b.ctx))
			rotations.takeTurns(first.rotate(), second.rotate())
		})/(2*timedWrites))
		daemon.stopDaemon()
		b.onBoth((*bench).eraseSecrets)
	}
	workload := fmt.Sprintf("%d × 4 KiB to %d namespaces%s, with %d writers", secrets, n, circumstance, writers)
	b.reportAgainst(y, "Create "+workload, 1.15, creations)
	b.reportAgainst(y, "Rotate "+workload, 1.15, rotations)
	b.reportRequests(n, requests)
}

func (b *bench) reportRequests(n int, perCopy samples) {
	b.report(fmt.Sprintf("Requests per copy and change, at %d", n), slices.Max(perCopy), 1, "", "the worst run")
}

// calibration shows that the method finds a known ratio: that of two bare clients, of which one creates more copies.
func calibration(b *bench) {
	const fewer, secrets = 1000, timedWrites / 1000
	b.onBoth(func(b *bench) { b.newCluster(2 * fewer) })
	writers := b.fastestWriters(bareYardstick)
	for _, more := range []int{1150, 1300} {
		var times comparison
		for run := range b.evenRuns() {
			first, second := b.swapped(run)
			times.takeTurns(first.fanOutBy(bareYardstick, secrets, more, writers).create(), second.fanOutBy(bareYardstick, secrets, fewer, writers).create())
			b.onBoth((*bench).eraseSecrets)
		}
		found, known := times.ratios(), float64(more)/fewer
		// An error of half the way from one known ratio to the other would confuse them.
		b.report(fmt.Sprintf("The method's error for a known ratio of %g", known), math.Abs(found.mean()-known), 0.075, "",
			fmt.Sprintf("it finds %.2f×; %s", found.mean(), found.spread()))
	}
}

// fastestWriters also warms the API servers up, which are slower when they have just started.
func (b *bench) fastestWriters(y yardstick) int {
	fastest := 8
	for _, writers := range []int{16, 32} {
		var times comparison
		for run := range 4 {
			first, second := b.swapped(run)
			more, fewer := first.fanOutBy(y, 1, 1000, writers), second.fanOutBy(y, 1, 1000, fastest)
			times.takeTurns(more.create(), fewer.create())
			times.takeTurns(more.rotate(), fewer.rotate())
			b.onBoth((*bench).eraseSecrets)
		}
		if times.ratios().mean() < 1 {
			fastest = writers
		}
	}
	return fastest
}

// daemonFanOut needs a running daemon.
func (b *bench) daemonFanOut(secrets, n int) fanOut {
	return b.inSeries(secrets, func(name string) fanOut {
		change := func() side { return b.writing(secretsNamed(name), n, func() error { return b.changeSource(name) }) }
		return fanOut{create: change, rotate: change}
	})
}

// fanOutBy has the yardstick write the copies with the daemon's token. It watches nothing.
func (b *bench) fanOutBy(y yardstick, secrets, n, writers int) fanOut {
	client := y.clientOf(b)
	return b.inSeries(secrets, func(name string) fanOut {
		by := func(write func(*corev1.Secret) error) func() side {
			data := payload(4 * kib)
			return func() side {
				return b.writingBare(secretsNamed(name), n, writers, func(i int) error {
					return write(withMarks(fixture.Secret(target(i)+"/"+name, data)).AsSecret())
				})
			}
		}
		return fanOut{create: by(client.create), rotate: by(client.update)}
	})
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
