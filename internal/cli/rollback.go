package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/cli/rollback"
	"github.com/keyferry/keyferry/internal/generated"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
)

func newRollbackCommand(o *options) *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "rollback secret/NAME | configmap/NAME",
		Short: "Say which keys an earlier value would change, and with --yes put it back",
		Long: `Put an earlier value from its history back into a source with waves or generated values, with your own rights. During a rollout
that is the stable value, and otherwise the one before it. A generated value that was lost with its history is taken from the targets.
Without --yes it only names the keys that would change. It prints no value.`,
		Example: `  # Which keys would change?
  keyferry rollback secret/db -n platform

  # Put the value back
  keyferry rollback secret/db -n platform --yes`,
		ValidArgsFunction: complete(dataKinds),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.checkNamespaceFlag(cmd); err != nil {
				return err
			}
			o.canWrite = true
			return o.rollBack(cmd.Context(), args, from)
		},
	}
	o.addCommandFlags(cmd, "the source's `namespace` (default: that of the kubeconfig's context)")
	cmd.Flags().BoolVar(&o.yes, "yes", false, "put the value back, and do not only name the keys")
	cmd.Flags().StringVar(&from, "from", "", "the target, as `namespace/name`, to take lost generated values from, if the targets differ")
	return cmd
}

// rollBack reads two objects and starts no cache, so it needs no rights outside the source's namespace. Only for a lost value does it read the targets.
func (o *options) rollBack(ctx context.Context, args []string, from string) error {
	k, name, err := parseObject(args, dataKinds)
	if err != nil {
		return err
	}
	config, ownNamespace, err := o.connectQuietly()
	if err != nil {
		return err
	}
	wiring, err := o.wire(config, ownNamespace)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()

	ref := object.Ref{Kind: k.Kind, Namespace: cmp.Or(o.namespace, ownNamespace), Name: name}
	source, kept, err := sources.ReadHistory(ctx, wiring.Caches.Objects(), ref)
	if err != nil {
		return err
	}
	if source == nil {
		return fmt.Errorf("%s does not exist", ref)
	}
	var planned *rollback.Rollback
	switch {
	case rollback.HasLost(source, kept):
		planned, err = o.planRecovery(ctx, source, from)
	case from != "":
		err = fmt.Errorf("--from is for generated values that were lost, and %s has lost none", ref)
	default:
		planned, err = rollback.Plan(source, kept)
	}
	if err != nil {
		return err
	}
	if err := o.print(planned); err != nil {
		return err
	}
	if !o.yes {
		o.say("Nothing was changed. To roll back, add --yes.")
		return nil
	}
	if err := wiring.Writer("rollback").Update(ctx, source, planned.Content); err != nil {
		return fmt.Errorf("cannot update %s: %s", ref, writer.ExplainToUser(err))
	}
	o.say("Rolled back.")
	o.suggest([]string{"verify " + ref.KubectlArgs()})
	return nil
}

func (o *options) planRecovery(ctx context.Context, source *informers.Loaded, from string) (*rollback.Rollback, error) {
	var finder generated.Finder
	p, err := o.startPlannerWith(ctx, func(p *planner) { p.objects, finder = p.Caches.Objects(), generated.FinderOf(p.Caches) })
	if err != nil {
		return nil, err
	}
	return rollback.PlanRecovery(ctx, p.objects, finder, source, from)
}
