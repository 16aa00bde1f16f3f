package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/keyferry/keyferry/internal/commands/manifest"
	"github.com/keyferry/keyferry/internal/commands/simulation"
	"github.com/keyferry/keyferry/internal/engine/preview"
	"github.com/keyferry/keyferry/internal/queues/restart"
	"github.com/keyferry/keyferry/internal/queues/servingcert"
)

type statusOptions struct {
	*options
	all       bool
	files     []string
	recursive bool
}

func newStatusCommand(shared *options) *cobra.Command {
	o := &statusOptions{options: shared}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what the daemon would do, now or after some files are applied",
		Long: `Show what the daemon would do and why, and what is blocked. It writes nothing, and prints no value.

It exits with 1 if anything is pending, rolling, held or blocked. With -f it shows only what applying the files would
change, and exits with 1 if that blocks or holds anything.`,
		Example: `  # Everything that comes from or goes to one namespace, in sync or not
  keyferry status -n team-a --all

  # Before a migration
  keyferry status --dialects=default,reflector

  # The check for a pull request
  kustomize build overlays/prod | keyferry status -f -`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q; for one object use explain, and put -f before each file", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(o.files) > 0 {
				return o.runOnFiles(cmd.Context())
			}
			return o.run(cmd.Context())
		},
	}
	o.addCommandFlags(cmd, "report only on what comes from or goes to this `namespace`; with -f, that of the objects that name none")
	f := cmd.Flags()
	f.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "report on all namespaces, as without -n")
	f.BoolVar(&o.all, "all", false, "print every target, also those that are in sync")
	f.StringArrayVarP(&o.files, "filename", "f", nil, "a `file` or folder of manifests, or - for standard input; it may be repeated")
	f.BoolVarP(&o.recursive, "recursive", "R", false, "also read the folders inside those of -f")
	return cmd
}

func (o *statusOptions) run(ctx context.Context) error {
	if o.allNamespaces {
		o.namespace = ""
	}
	p, err := o.startPlanner(ctx)
	if err != nil {
		return err
	}
	functions := append(slices.Clone(p.functions), restart.NewAdvice(p.env, o.policy.runs(restart.Queue)))
	if !o.policy.runs(servingcert.Queue) {
		functions = append(functions, servingcert.NewAdvice(p.env))
	}
	status, err := preview.Status(ctx, o.namespace, o.all, functions)
	if err != nil {
		return err
	}
	// A namespace that was deleted is still of interest while its sources have copies.
	if o.namespace != "" && len(status.Items) == 0 {
		if err := p.checkNamespace(o.namespace); err != nil {
			return err
		}
	}
	if err := o.print(status); err != nil || status.Settled() {
		return err
	}
	o.suggest(status.NextCommands())
	return errUnsettled
}

func (o *statusOptions) runOnFiles(ctx context.Context) error {
	files, err := manifest.Read(o.files, o.recursive, o.Stdin)
	if err != nil {
		return err
	}
	if err := files.CheckNamespace(o.namespace); err != nil {
		return err
	}
	p, err := o.startPlannerWithObjects(ctx)
	if err != nil {
		return err
	}
	cluster := manifest.Cluster{Client: p.env.Client, Scope: p.env.Caches.Factory().Scope, DefaultNamespace: p.namespace, CheckNamespace: p.checkNamespace}
	inTime, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	applied, err := files.LayOver(inTime, cluster)
	if err != nil {
		return err
	}
	status, err := simulation.Compare(ctx, p.env.Caches, p.functions, applied, o.all)
	if err != nil {
		return err
	}
	if err := o.print(status); err != nil || !status.HasProblems() {
		return err
	}
	return errUnsettled
}
