package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/keyferry/keyferry/internal/cli/adopt"
)

func newAdoptCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt secret/NAME | configmap/NAME",
		Short: "List the objects that block a source, and with --yes make the equal ones its copies",
		Long: `List the existing objects that have the name of a source's copies. With --yes, mark those whose data already
equals the source's as its copies, in place and with your own rights. The daemon never does this by itself.

From then on keyferry updates them, and deletes them when the source no longer wants them.`,
		Example: `  # List them
  keyferry adopt secret/registry -n platform

  # Adopt them
  keyferry adopt secret/registry -n platform --yes`,
		ValidArgsFunction: complete(dataKinds),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.checkNamespaceFlag(cmd); err != nil {
				return err
			}
			o.canWrite = true
			return o.adopt(cmd.Context(), args)
		},
	}
	o.addCommandFlags(cmd, "the source's `namespace` (default: that of the kubeconfig's context)")
	cmd.Flags().BoolVar(&o.yes, "yes", false, "adopt the objects, and do not only list them")
	return cmd
}

func (o *options) adopt(ctx context.Context, args []string) error {
	p, source, err := o.startPlannerFor(ctx, args)
	if err != nil {
		return err
	}
	list, err := adopt.Plan(ctx, source, p.Functions)
	if err != nil {
		return cmp.Or(p.checkNamespace(source.Namespace), err)
	}
	if err := o.print(list); err != nil {
		return err
	}
	switch adoptable := list.Adoptable(); {
	case len(adoptable) == 0:
		o.say("Nothing to adopt.")
	case !o.yes:
		o.say("Nothing was changed. To adopt, add --yes.")
	default:
		return o.sayDone("Adopted", len(adoptable), adoptable.Apply(ctx, o.Stderr))
	}
	return nil
}
