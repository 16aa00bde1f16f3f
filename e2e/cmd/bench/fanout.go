package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// daemonWorkers is the default of --workers.
const daemonWorkers = 32

type fanOutTimings struct {
	create, rotate samples
}

// compareFanOut also times the bare controller, which shows how much of keyferry's ratio any controller would have.
func (b *bench) compareFanOut(n, runs int) {
	b.newCluster(n)
	writers := b.fastestWriters(min(n, 1000))
	var daemon, bare, controller fanOutTimings
	var requests samples
	for run := range runs {
		inTurn(run, func() {
			requests = append(requests, b.daemonFanOut(n, &daemon))
			b.stopDaemon()
			b.eraseSecrets()
		}, func() { b.bareFanOut(n, writers, &bare) }, func() { b.bareControllerFanOut(n, &controller) })
	}
	compare := func(change string, daemon, bare, controller samples) {
		floor := controller.over(bare)
		b.reportRatio(fmt.Sprintf("4 KiB Secret to %d namespaces: %s", n, change), 1.15, daemon, bare,
			fmt.Sprintf("%d writers; a bare controller takes %.2f× (%s)", writers, floor.median(), floor.spread()))
	}
	compare("create", daemon.create, bare.create, controller.create)
	compare("rotate", daemon.rotate, bare.rotate, controller.rotate)
	b.reportRequests(n, requests)
}

func (b *bench) bareControllerFanOut(n int, into *fanOutTimings) {
	self, err := os.Executable()
	b.must(err)
	controller, err := b.cluster.Keyferry.WithBinary(self).SpawnCommand(bareControllerCommand, fmt.Sprint("--targets=", n))
	b.must(err)
	b.must(controller.Await(b.ctx, patience, func() error {
		if !strings.Contains(controller.Output(0), bareControllerIsReady) {
			return errors.New("the bare controller is not ready")
		}
		return nil
	}))
	b.measure(&into.create, secretsNamed(wideName), n, b.changeWideSource)
	b.measure(&into.rotate, secretsNamed(wideName), n, b.changeWideSource)
	controller.Kill()
	b.eraseSecrets()
}

func (b *bench) reportRequests(n int, perCopy samples) {
	worst := slices.Max(perCopy)
	b.report(fmt.Sprintf("Requests per copy and change, at %d", n), worst, 1, "", fmt.Sprintf("%.0f in the worst run", worst*float64(2*n)))
}

// fastestWriters also warms the API server up, which is slower when it has just started.
func (b *bench) fastestWriters(n int) int {
	candidates := []int{8, 16, 32}
	seconds := map[int]samples{}
	for range 3 {
		for _, writers := range candidates {
			var t fanOutTimings
			b.bareFanOut(n, writers, &t)
			seconds[writers] = append(seconds[writers], t.create[0]+t.rotate[0])
		}
	}
	return slices.MinFunc(candidates, func(a, b int) int { return cmp.Compare(seconds[a].median(), seconds[b].median()) })
}

// daemonFanOut leaves the daemon running, and returns its requests per copy and change.
func (b *bench) daemonFanOut(n int, into *fanOutTimings) float64 {
	b.startDaemon()
	readsBefore := b.reads()
	b.timeDaemon(&into.create, secretsNamed(wideName), n, b.changeWideSource)
	b.timeDaemon(&into.rotate, secretsNamed(wideName), n, b.changeWideSource)
	writes, reads := b.requests()
	return (writes + reads - readsBefore) / float64(2*n)
}

// bareFanOut writes the copies with the daemon's token, and watches nothing.
func (b *bench) bareFanOut(n, writers int, into *fanOutTimings) {
	core, copies, data := b.cluster.Keyferry.Client.CoreV1(), make([]*corev1.Secret, n), payload(4*kib)
	b.timeBare(&into.create, secretsNamed(wideName), n, writers, func(i int) (err error) {
		replica := withMarks(fixture.Secret(target(i)+"/"+wideName, data))
		copies[i], err = core.Secrets(target(i)).Create(b.ctx, replica.AsSecret(), metav1.CreateOptions{})
		return err
	})
	rotated := []byte(randomText(4 * kib))
	b.timeBare(&into.rotate, secretsNamed(wideName), n, writers, func(i int) error {
		copies[i].Data["value"], copies[i].ManagedFields = rotated, nil
		_, err := core.Secrets(target(i)).Update(b.ctx, copies[i], metav1.UpdateOptions{})
		return err
	})
	b.eraseSecrets()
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
