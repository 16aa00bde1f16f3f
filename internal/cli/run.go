package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/keyferry/keyferry/internal/cli/verify"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Daemon is what the flags make of the daemon. Nothing in it is started yet.
type Daemon struct {
	*kfsync.Wiring
	Workers int

	MetricsAddress, ProbeAddress string
	// Leases is nil without --leader-elect.
	Leases         coordinationv1.LeasesGetter
	LeaseNamespace string
}

func newRunCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long:  "Run the daemon until it gets SIGTERM. It writes to the cluster, so run only one, or use --leader-elect.",
		Example: `  # As the Deployment runs it
  keyferry run --leader-elect --source-namespaces=platform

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
	if o.config.Hub, err = o.newHub(cmp.Or(o.leaseNamespace, podNamespace)); err != nil {
		return err
	}
	wiring, err := o.wire(config, podNamespace)
	if err != nil {
		return err
	}
	if o.config.Hub != nil {
		o.config.Hub.CheckPods = verify.ForMirrors(wiring.Caches, wiring.Functions)
	}
	daemon := Daemon{
		Wiring: wiring, Workers: o.workers,
		MetricsAddress: o.metricsAddress, ProbeAddress: o.probeAddress, LeaseNamespace: o.config.OwnNamespace,
	}
	if o.leaderElect {
		// A client of its own, so that --kube-api-qps cannot starve the renewals.
		config.QPS = -1
		daemon.Leases, err = coordinationv1.NewForConfig(config)
		if err != nil {
			return err
		}
	}
	return o.RunDaemon(ctx, daemon)
}
