// keyferry keeps Secrets, ConfigMaps and certificates where a Kubernetes cluster needs them.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/cli"
	"github.com/keyferry/keyferry/internal/heap"
	"github.com/keyferry/keyferry/metrics"
	"github.com/keyferry/keyferry/workqueue/leader"
)

// release is set by the linker.
var release string

// unreleased is the version of a build that neither make nor Go has stamped.
const unreleased = "v0.1.0-dev"

func main() {
	heap.Tune()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	process := cli.Process{
		Args: os.Args, Version: version(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, AtTerminal: atTerminal(), RunDaemon: runDaemon,
	}
	code := process.Run(ctx)
	stop()
	os.Exit(code)
}

// runDaemon starts the informers, and as leader gives each sync function a workqueue and its workers.
// sync/functions.go has the list of the functions.
func runDaemon(ctx context.Context, d cli.Daemon) error {
	caches, registry := d.Caches, d.Metrics
	if err := metrics.Serve(ctx, d.MetricsAddress, registry.Handler()); err != nil {
		return fmt.Errorf("--metrics-bind-address: %w", err)
	}
	if err := metrics.Serve(ctx, d.ProbeAddress, metrics.Probes(caches.Ready)); err != nil {
		return fmt.Errorf("--health-probe-bind-address: %w", err)
	}
	klog.FromContext(ctx).Info("Starting keyferry", "version", version(), "dialects", caches.Dialects().String())
	defer klog.FromContext(ctx).Info("Stopped")
	registry.CountClientRequests()
	registry.ExposeReadiness(caches.Ready)
	registry.ExposeConfirmations(caches.TimeSpentConfirming)
	caches.Start(ctx)
	go caches.Probe(ctx)

	work := func(ctx context.Context) { d.Run(ctx, d.Workers) }
	if d.Leases == nil {
		work(ctx)
		return nil
	}
	// A replica whose caches never fill would hold the Lease and do nothing.
	if !awaitReady(ctx, caches) {
		return nil
	}
	return leader.Lead(ctx, d.Leases, d.LeaseNamespace, version(), work)
}

func awaitReady(ctx context.Context, caches *informers.Caches) bool {
	isReady := func(context.Context) (bool, error) { return caches.Ready() == nil, nil }
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, isReady) == nil
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return cmp.Or(release, info.Main.Version)
	}
	return cmp.Or(release, unreleased)
}

// atTerminal reports whether standard input is a terminal. In a container it is the null device, which has the same mode.
func atTerminal() bool {
	stdin, err := os.Stdin.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return err == nil && nullErr == nil && stdin.Mode()&os.ModeCharDevice != 0 && !os.SameFile(stdin, null)
}
