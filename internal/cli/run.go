package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/workqueue"
)

func newRunCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long:  "Run the daemon until it gets SIGTERM. It writes to the cluster, so run only one, or use --leader-elect.",
		Example: `  # As the Deployment runs it
  keyferry run --leader-elect --max-deletes=10

  # With a Role in two namespaces, of which one may push
  keyferry run --namespaces=platform,team-a --source-namespaces=platform`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.runDaemon(cmd.Context()) },
	}
	o.addDaemonFlags(cmd.Flags())
	return cmd
}

func (o *options) runDaemon(ctx context.Context) error {
	if err := o.validate(); err != nil {
		return err
	}
	configureLogging(o.logFormat, o.verbosity, o.Stderr)
	config, podNamespace, err := o.connection()
	if err != nil {
		return err
	}
	env, functions, err := o.wire(ctx, config, podNamespace)
	if err != nil {
		return err
	}
	if err := metrics.Serve(ctx, o.metricsAddress, env.Metrics.Handler()); err != nil {
		return fmt.Errorf("--metrics-bind-address: %w", err)
	}
	if err := metrics.Serve(ctx, o.probeAddress, metrics.Probes(env.Caches.Ready)); err != nil {
		return fmt.Errorf("--health-probe-bind-address: %w", err)
	}

	klog.FromContext(ctx).Info("Starting keyferry", "version", o.Version, "dialects", o.policy.replication.Dialects.String())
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
