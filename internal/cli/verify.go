package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keyferry/keyferry/internal/cli/verify"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/restart"
)

// verifyPeriod is the pause between two looks at the cluster.
const verifyPeriod = 2 * time.Second

type verifyOptions struct {
	*options
	strict, all bool
	wait        time.Duration
}

func newVerifyCommand(shared *options) *cobra.Command {
	o := &verifyOptions{options: shared}
	cmd := &cobra.Command{
		Use:   "verify secret/NAME | configmap/NAME",
		Short: "Check that an object's present value has reached every target and every Pod",
		Long: `Check that the present value of a Secret or ConfigMap has reached its copies, the other targets, and the Pods
that use them, whether or not those have opted in to restarts. It writes nothing, and prints no value.

It exits with 0 only if nothing is stale or unknown.`,
		Example: `  # Is the rotation done?
  keyferry verify secret/db -n platform

  # Wait for it, and also for the Pods that have it as a volume
  keyferry verify secret/db -n platform --strict --wait=10m`,
		ValidArgsFunction: complete(dataKinds),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	}
	o.addCommandFlags(cmd, "the object's `namespace` (default: that of the kubeconfig's context)")
	cmd.Flags().BoolVar(&o.strict, "strict", false, "count a Pod as stale that has had the object as a volume since before the value")
	cmd.Flags().BoolVar(&o.all, "all", false, "also list what is current")
	parsed(cmd.Flags(), &o.wait, "wait", "", "`time` to wait for everything to be current, such as 10m", optional(parseTimeout))
	return cmd
}

func (o *verifyOptions) run(ctx context.Context, args []string) error {
	// The Pods tell more than the workloads, so the caller needs no rights on those.
	o.leftOutQueue = restart.Queue
	isNarrowed := o.policyFlags.Changed("namespaces")
	p, source, err := o.startPlannerFor(ctx, args)
	if err != nil {
		return err
	}
	if err := p.checkNamespace(source.Namespace); err != nil {
		return err
	}
	verifier := verify.Verifier{
		Client: p.Client, Objects: p.objects, Dialects: p.Caches.Dialects(), Functions: p.Functions,
		IsStrict: o.strict, ListsCurrent: o.all, IsNarrowed: isNarrowed, LeavesKongOut: o.leavesKongOut,
	}
	result, err := o.await(ctx, verifier, source)
	if err != nil {
		return err
	}
	if err := o.print(result); err != nil {
		return err
	}
	if !result.IsDone() {
		return errUnsettled
	}
	return nil
}

// await looks again until all is current or --wait is over, and for up to --timeout while the objects keep changing under it.
func (o *verifyOptions) await(ctx context.Context, verifier verify.Verifier, source object.Ref) (result *verify.Report, err error) {
	began, said := time.Now(), ""
	err = wait.PollUntilContextCancel(ctx, verifyPeriod, true, func(ctx context.Context) (isOver bool, err error) {
		ctx, cancel := context.WithTimeout(ctx, o.timeout)
		defer cancel()
		result, err = verifier.Verify(ctx, source)
		if errors.Is(err, object.ErrOutdated) && time.Since(began) < o.wait+o.timeout {
			return false, nil
		}
		if err != nil || result.IsDone() || time.Since(began) >= o.wait {
			return true, err
		}
		if result.Summary() != said {
			said = result.Summary()
			fmt.Fprintln(o.Stderr, "Waiting:", said)
		}
		return false, nil
	})
	return result, err
}
