package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/keyferry/keyferry/internal/cli/access"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

func newAccessCommand(o *options) *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "access [secret/NAME | configmap/NAME]",
		Short: "Show who has which data through keyferry, and who could get it",
		Long: `Show who has the data of a Secret or ConfigMap through keyferry, and who could get it without the consent of
anyone else. It follows chains, every dialect that is on, and the flags. It writes nothing, and prints no value.`,
		Example: `  # Every source that lets data out, the widest first
  keyferry access
  # Where does this Secret go, and where may it?
  keyferry access secret/db -n platform
  # What does team-a have, what may it ask for, and who may push into it?
  keyferry access --to team-a`,
		ValidArgsFunction: complete(dataKinds),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("to") && to == "" {
				return errors.New("--to is empty; name a namespace, or leave it out")
			}
			return o.access(cmd.Context(), args, to)
		},
	}
	o.addCommandFlags(cmd, "the source's `namespace`; without a name, list only the sources there")
	parsed(cmd.Flags(), &to, "to", "", "list only what this `namespace` has and may get, and who may push into it", optional(parseName(match.Namespaces)))
	return cmd
}

// widenings is for status -f.
func (p *planner) widenings(ctx context.Context) (func() ([]status.Item, error), error) {
	before, err := p.surveyor.Snapshot(ctx)
	return func() ([]status.Item, error) {
		after, err := p.surveyor.Snapshot(ctx)
		return after.Widenings(before), err
	}, err
}

func (o *options) access(ctx context.Context, args []string, to string) error {
	query := access.Query{From: o.namespace, To: to}
	if len(args) > 0 {
		k, name, err := parseObject(args, dataKinds)
		if err != nil {
			return err
		}
		query = access.Query{Source: object.Ref{Kind: k.Kind, Name: name}, To: to}
	}
	p, err := o.startPlannerWithObjects(ctx)
	if err != nil {
		return err
	}
	if len(args) > 0 {
		query.Source.Namespace = p.namespace
		if source := p.objects.Get(query.Source); source != nil && source.Rules.Copy != nil {
			return fmt.Errorf("%s is a copy; ask about its source: %s access %s", query.Source, o.program(), source.Rules.Copy.Source.KubectlArgs())
		}
	}
	// A mistyped name must not read as "nobody has it".
	for _, namespace := range []string{query.From, query.To} {
		if namespace != "" {
			if err := p.checkNamespace(namespace); err != nil {
				return err
			}
		}
	}
	report, err := p.surveyor.Report(ctx, query)
	if err != nil {
		return err
	}
	if len(args) > 0 && len(report.Items) == 0 && p.objects.Get(query.Source) == nil {
		return cmp.Or(p.checkNamespace(p.namespace), fmt.Errorf("%s does not exist, and has no copies", query.Source))
	}
	if o.leavesKongOut {
		report.Unchecked = append(report.Unchecked, "Kong; pass --kong-admin-url and --kong-tag")
	}
	return o.print(report)
}
