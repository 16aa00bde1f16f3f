package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/internal/cli/cluster"
)

func newClusterCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "Add, list and resume the clusters of a hub",
		Example: "  keyferry cluster list",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, sub := range []*cobra.Command{newClusterManifestCommand(o), newClusterListCommand(o), newClusterResumeCommand(o)} {
		o.tolerateDaemonFlags(sub.Flags())
		cmd.AddCommand(sub)
	}
	return cmd
}

func newClusterManifestCommand(o *options) *cobra.Command {
	var acceptFrom string
	cmd := &cobra.Command{
		Use:     "manifest NAME --accept-from=NAMESPACES",
		Short:   "Print what a cluster needs on the hub: its Namespace, ServiceAccount, Role, RoleBinding and Lease",
		Example: "  keyferry cluster manifest cluster-eu-1 --accept-from=platform | kubectl apply -f -",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return cluster.WriteManifest(o.Stdout, args[0], acceptFrom)
		},
	}
	cmd.Flags().StringVar(&acceptFrom, "accept-from", "", "`globs` of the hub's namespaces whose sources may go to the cluster")
	return cmd
}

func newClusterListCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show each cluster's last report, and exit with 1 if any is silent or has an object that is not done",
		Example: "  keyferry cluster list",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.withClusters(cmd.Context(), func(_ context.Context, _ kubernetes.Interface, all cluster.List) error {
				if err := o.print(all); err != nil || all.IsSettled() {
					return err
				}
				return errUnsettled
			})
		},
	}
	o.addOutputFlags(cmd)
	return cmd
}

func newClusterResumeCommand(o *options) *cobra.Command {
	var isForAll bool
	cmd := &cobra.Command{
		Use:   "resume NAME | --all",
		Short: "List the mirrors that are held since the hub was restored, and with --yes let them follow the hub again",
		Long: `After a hub was restored or rebuilt, its clusters keep what they have, since the hub may have an older password, or lack a source.
Correct the sources on the hub first. With --yes, each held mirror then gets what the hub has, or is deleted if the hub has none.`,
		Example: `  # What would change?
  keyferry cluster resume --all
  # Accept the hub's state for one cluster
  keyferry cluster resume cluster-eu-1 --yes`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if isForAll == (len(args) == 1) {
				return errors.New("name one cluster, or pass --all")
			}
			return o.withClusters(cmd.Context(), func(ctx context.Context, client kubernetes.Interface, all cluster.List) error {
				return o.resume(ctx, client, all, args)
			})
		},
	}
	o.addOutputFlags(cmd)
	cmd.Flags().BoolVar(&isForAll, "all", false, "resume every cluster")
	cmd.Flags().BoolVar(&o.yes, "yes", false, "resume, and do not only list what would change")
	return cmd
}

// withClusters reads Namespaces and Leases, and starts no cache.
func (o *options) withClusters(ctx context.Context, use func(context.Context, kubernetes.Interface, cluster.List) error) error {
	connection, _, err := o.connectQuietly()
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(connection)
	if err != nil {
		return fmt.Errorf("kubeconfig: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	all, err := cluster.Read(ctx, client)
	if err != nil {
		return err
	}
	return use(ctx, client, all)
}

func (o *options) resume(ctx context.Context, client kubernetes.Interface, all cluster.List, names []string) error {
	held, err := cluster.PlanResume(ctx, client, all, names...)
	if err != nil {
		return err
	}
	if err := o.print(held); err != nil {
		return err
	}
	switch {
	case len(held.Items) == 0:
		o.say("Nothing is held.")
	case !o.yes:
		o.say("Nothing was changed. To resume, add --yes.")
	default:
		if err := held.Apply(ctx, client); err != nil {
			return err
		}
		o.say("Resumed. Each cluster follows within seconds.")
	}
	return nil
}
