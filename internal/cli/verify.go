package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keyferry/keyferry/internal/cli/verify"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/sync/restart"
)

// verifyPeriod is the pause between two looks at the cluster.
const verifyPeriod = 2 * time.Second

type verifyOptions struct {
	*options
	verify.Options
	wait time.Duration
}

func newVerifyCommand(shared *options) *cobra.Command {
	o := &verifyOptions{options: shared}
	cmd := &cobra.Command{
		Use:   "verify secret/NAME | configmap/NAME",
		Short: "Check that an object's present value has reached every target and every Pod",
		Long: `Check that the present value of a Secret or ConfigMap has reached its copies, the other targets, and the Pods
that use them, whether or not those have opted in to restarts. It writes nothing, and prints no value.

It exits with 0 only if everything that names the object, or has had its data, is shown to be current.`,
		Example: `  # Is the rotation done?
  keyferry verify secret/db -n platform

  # Wait for it, and pass over an unrelated Secret of the same name
  keyferry verify secret/db -n platform --wait=10m --ignore=legacy/db`,
		ValidArgsFunction: complete(dataKinds),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	}
	o.addCommandFlags(cmd, "the object's `namespace` (default: that of the kubeconfig's context)")
	cmd.Flags().BoolVar(&o.IsStrict, "strict", true, "count a Pod as stale that has had the object as a volume since before the value")
	cmd.Flags().BoolVar(&o.ListsCurrent, "all", false, "also list what is current")
	cmd.Flags().StringSliceVar(&o.Ignored, "ignore", nil, "`globs` of namespace/name for the objects and workloads to pass over")
	parsed(cmd.Flags(), &o.wait, "wait", "", "`time` to wait for everything to be current, such as 10m", optional(parseTimeout))
	return cmd
}

func (o *verifyOptions) run(ctx context.Context, args []string) error {
	k, name, err := parseObject(args, dataKinds)
	if err != nil {
		return err
	}
	for _, pattern := range o.Ignored {
		if err := verify.CheckIgnored(pattern); err != nil {
			return fmt.Errorf("--ignore: %w", err)
		}
	}
	// No wait would end a mistake in the flags or the kubeconfig.
	if _, _, err := o.connectQuietly(); err != nil {
		return err
	}
	// The Pods tell more than the workloads, so the caller needs no rights to watch those.
	o.leftOutQueue, o.IsNarrowed = restart.Queue, o.policyFlags.Changed("namespaces")

	result, err := o.await(ctx, func(ctx context.Context) (verifier *verify.Verifier, err error) {
		var source object.Ref
		var unread error
		p, err := o.startPlannerWith(ctx, func(p *planner) {
			inTime, cancel := context.WithTimeout(ctx, o.timeout)
			defer cancel()
			source, o.LeavesKongOut = object.Ref{Kind: k.Kind, Namespace: p.namespace, Name: name}, o.leavesKongOut
			verifier, unread = verify.New(inTime, p.Caches, p.Functions, source, o.Options)
		})
		if err != nil {
			return nil, err
		}
		return verifier, cmp.Or(p.checkNamespace(source.Namespace), unread)
	})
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

// await looks again until all is current or --wait is over, also after a failure, and for up to --timeout more while the objects keep changing under it.
func (o *verifyOptions) await(ctx context.Context, start func(context.Context) (*verify.Verifier, error)) (result *verify.Report, err error) {
	var verifier *verify.Verifier
	look := func() (*verify.Report, error) {
		if verifier == nil {
			// The watches of a start that fails end with it, and the others with the command.
			watching, stop := context.WithCancel(ctx)
			context.AfterFunc(ctx, stop)
			started, err := start(watching)
			if err != nil {
				stop()
				return nil, err
			}
			verifier = started
		}
		inTime, cancel := context.WithTimeout(ctx, o.timeout)
		defer cancel()
		return verifier.Verify(inTime)
	}

	began, said := time.Now(), ""
	err = wait.PollUntilContextCancel(ctx, verifyPeriod, true, func(context.Context) (isOver bool, err error) {
		result, err = look()
		patience, state := o.wait, ""
		switch {
		case errors.Is(err, verify.ErrIsCopy), apierrors.IsForbidden(err), err == nil && result.IsDone():
			return true, err
		case errors.Is(err, object.ErrOutdated):
			patience += o.timeout
		case err != nil:
			state = plan.Printable(err.Error())
		default:
			state = result.Summary()
		}
		if time.Since(began) >= patience {
			return true, err
		}
		if state != said && state != "" {
			said = state
			fmt.Fprintln(o.Stderr, "Waiting:", said)
		}
		return false, nil
	})
	return result, err
}
