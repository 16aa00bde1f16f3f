package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/keyferry/keyferry/internal/cli/prune"
	"github.com/keyferry/keyferry/internal/match"
)

func newPruneCommand(o *options) *cobra.Command {
	var to match.List
	cmd := &cobra.Command{
		Use:   "prune [secret/NAME | configmap/NAME]",
		Short: "List the unwanted copies that the daemon leaves, and with --yes delete them",
		Long: `List the copies that no source wants, and that are held, kept, or frozen by a flag. With --yes, delete them
with your own rights. A copy that has keys of its own is released instead.

The name and -n select the source, which need not exist any more. With neither, it covers the whole cluster.
--to narrows that to the copies in some namespaces.`,
		Example: `  # List the unwanted copies of one source
  keyferry prune secret/registry -n platform

  # Delete those of every source in a namespace
  keyferry prune -n tenant-x --yes

  # Delete those that a tenant's namespaces still have
  keyferry prune --to='acme-*' --yes`,
		ValidArgsFunction: complete(dataKinds),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.allNamespaces && (o.namespace != "" || len(args) > 0) {
				return errors.New("-A covers every source, so it cannot be combined with -n or a name")
			}
			if err := o.checkNamespaceFlag(cmd); err != nil {
				return err
			}
			o.canWrite = true
			return o.prune(cmd.Context(), args, to)
		},
	}
	o.addCommandFlags(cmd, "prune only the copies of the sources in this `namespace`")
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "prune the copies of all sources, as without -n")
	parsed(cmd.Flags(), &to, "to", "", "prune only the copies in the namespaces that these `globs` match", match.Namespaces.Selection)
	cmd.Flags().BoolVar(&o.yes, "yes", false, "delete the copies, and do not only list them")
	return cmd
}

// startPruning also returns the function that keeps the copies which the arguments select.
func (o *options) startPruning(ctx context.Context, args []string) (*planner, func(prune.List) prune.List, error) {
	if len(args) > 0 {
		p, source, err := o.startPlannerFor(ctx, args)
		return p, func(all prune.List) prune.List { return all.From(source) }, err
	}
	p, err := o.startPlanner(ctx)
	if o.namespace == "" {
		return p, slices.Clone[prune.List], err
	}
	return p, func(all prune.List) prune.List { return all.FromNamespace(o.namespace) }, err
}

func (o *options) prune(ctx context.Context, args []string, to match.List) error {
	p, selectFrom, err := o.startPruning(ctx, args)
	if err != nil {
		return err
	}
	all, err := prune.Plan(ctx, p.Functions)
	if err != nil {
		return err
	}
	list := selectFrom(all)
	if to.HasInclusions() {
		list = list.To(to)
	}
	if err := o.print(list); err != nil {
		return err
	}
	switch {
	case len(list) == 0 && len(all) > 0:
		fmt.Fprintln(o.Stderr, "There are other copies to prune. The name and -n select the source, and --to where the copies are; leave them out to list all.")
	case len(list) == 0:
	case !o.yes:
		o.say("Nothing was changed. To prune, add --yes.")
	default:
		return o.sayDone("Pruned", len(list), list.Apply(ctx, p.Client, o.Stderr))
	}
	return nil
}

// sayDone ends a command that has written.
func (o *options) sayDone(verb string, total, failed int) error {
	o.say("%s %d of %d.", verb, total-failed, total)
	if failed > 0 {
		return errUnsettled
	}
	return nil
}
