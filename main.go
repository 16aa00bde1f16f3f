// keyferry keeps Secrets, ConfigMaps and certificates where a Kubernetes cluster needs them.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/slim"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/cabundle"
	"github.com/keyferry/keyferry/sync/dataplane"
	"github.com/keyferry/keyferry/sync/injection"
	"github.com/keyferry/keyferry/sync/propagation"
	"github.com/keyferry/keyferry/sync/replication"
	"github.com/keyferry/keyferry/sync/routecert"
	"github.com/keyferry/keyferry/sync/scope"
	"github.com/keyferry/keyferry/workqueue"
)

// release is set by the linker.
var release string

// unreleased is the version of a build that neither make nor Go has stamped.
const unreleased = "v0.1.0-dev"

// errUnsettled is exit code 1. The command has printed what is left to do.
var errUnsettled = errors.New("something is left to do")

// gcPercent lets the heap grow by half between two collections. At Go's default, which is double, 100,000 copies take 250 MiB.
const gcPercent = 50

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (exitCode int) {
	o, err := parseArgs(args, stdout)
	switch {
	case err != nil:
	case o.command == versionCommand:
		_, err = fmt.Fprintf(stdout, "keyferry %s (%s %s/%s)\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	case o.command == statusCommand:
		err = runStatus(ctx, o, stdout, stderr)
	case o.command == pruneCommand:
		err = runPrune(ctx, o, stdout, stderr)
	default:
		err = runDaemon(ctx, o, stderr)
	}
	switch {
	case err == nil, errors.Is(err, flag.ErrHelp):
		return 0
	case errors.Is(err, errUnsettled):
		return 1
	}
	fmt.Fprintln(stderr, "keyferry:", strings.Join(strings.Fields(err.Error()), " "))
	return 2
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return cmp.Or(release, info.Main.Version)
	}
	return cmp.Or(release, unreleased)
}

func runDaemon(ctx context.Context, o *options, logs io.Writer) error {
	configureLogging(o.logFormat, o.verbosity, logs)
	config, podNamespace, err := o.connection()
	if err != nil {
		return err
	}
	env, functions, err := wire(ctx, o, config)
	if err != nil {
		return err
	}
	if err := metrics.Serve(ctx, o.metricsAddress, env.Metrics.Handler()); err != nil {
		return fmt.Errorf("--metrics-bind-address: %w", err)
	}
	if err := metrics.Serve(ctx, o.probeAddress, metrics.Probes(env.Caches.Ready)); err != nil {
		return fmt.Errorf("--health-probe-bind-address: %w", err)
	}

	klog.FromContext(ctx).Info("Starting keyferry", "version", version(), "dialects", o.replication.Dialects.String())
	defer klog.FromContext(ctx).Info("Stopped")
	env.Metrics.CountClientRequests()
	env.Metrics.ExposeReadiness(env.Caches.Ready)
	env.Caches.Start(ctx)
	go env.Caches.Probe(ctx)

	work := func(ctx context.Context) { kfsync.Run(ctx, env, o.workers, functions...) }
	if !o.leaderElect {
		work(ctx)
		return nil
	}
	// A client of its own, so that --kube-api-qps cannot starve the renewals.
	config.QPS = -1
	leases, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	// A replica whose caches never fill would hold the Lease and do nothing.
	if !awaitReady(ctx, env.Caches) {
		return nil
	}
	return workqueue.Lead(ctx, leases.CoordinationV1(), cmp.Or(o.leaseNamespace, podNamespace), work)
}

func awaitReady(ctx context.Context, caches *informers.Caches) bool {
	isReady := func(context.Context) (bool, error) { return caches.Ready() == nil, nil }
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, isReady) == nil
}

// defaultQueues is what "*" stands for in --controllers. A queue that needs rights beyond theirs runs only if it is named.
var (
	defaultQueues = []string{replication.Queue, propagation.Queue, injection.Queue, routecert.Queue, dataplane.Queue}
	queues        = slices.Concat(defaultQueues, []string{cabundle.Queue})
)

// wire builds the sync functions that are on. Each asks for the caches that it needs.
func wire(ctx context.Context, o *options, config *rest.Config) (kfsync.Env, []kfsync.Function, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return kfsync.Env{}, nil, fmt.Errorf("kubeconfig: %w", err)
	}
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return kfsync.Env{}, nil, fmt.Errorf("kubeconfig: %w", err)
	}
	env := kfsync.Env{
		Client:   client,
		Dynamic:  dynamicClient,
		Caches:   informers.New(client, dynamicClient, o.replication.Dialects),
		Recorder: kfsync.NewRecorder(ctx, client),
		Metrics:  metrics.New(version()),
	}

	var functions []kfsync.Function
	if len(o.namespaces) > 0 {
		env.Caches.Factory().Scope = slim.NewScope(o.namespaces)
		functions = append(functions, scope.New(env))
	}
	if o.runs(replication.Queue) {
		functions = append(functions, replication.New(env, o.replication))
	}
	if o.runs(propagation.Queue) {
		functions = append(functions, propagation.New(env))
	}
	if o.runs(injection.Queue) {
		functions = append(functions, injection.New(env, o.caNamespace, o.caSecret))
	}
	if o.runs(cabundle.Queue) {
		functions = append(functions, cabundle.New(env, o.caNamespace, o.caSecret))
	}
	if o.runs(routecert.Queue) {
		functions = append(functions, routecert.New(env))
	}
	if o.runs(dataplane.Queue) && o.kong.AdminURL != "" {
		o.kong.DeletionDelay, o.kong.MaxDeletes = o.replication.DeletionDelay, o.replication.MaxDeletes
		function, err := dataplane.New(env, o.kong)
		if err != nil {
			return env, nil, err
		}
		functions = append(functions, function)
	}
	return env, functions, nil
}
