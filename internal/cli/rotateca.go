package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/keyferry/keyferry/sync/servingcert"
)

func newRotateCACommand(o *options) *cobra.Command {
	var isCompromised bool
	cmd := &cobra.Command{
		Use:   "rotate-ca",
		Short: "Show what replacing keyferry's service CA would do, and with --yes do it",
		Long: `Replace the service CA that keyferry created, or make a new one in place of one that is lost. It uses your own
rights, and the daemon then issues every certificate again. Without --yes it only says what would happen.`,
		Example: `  # Rotate it, and keep the old root trusted until it expires
  keyferry rotate-ca --yes

  # Its key has leaked, so stop trusting it at once
  keyferry rotate-ca --compromised --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.canWrite = true
			return o.rotateCA(cmd.Context(), isCompromised)
		},
	}
	o.addOutputFlags(cmd)
	cmd.Flags().BoolVar(&isCompromised, "compromised", false, "drop the old root at once, also from bundles that have overlap")
	cmd.Flags().BoolVar(&o.yes, "yes", false, "rotate the CA, and do not only say what would happen")
	return cmd
}

func (o *options) rotateCA(ctx context.Context, isCompromised bool) error {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	p, policyNote, err := o.newPlanner(ctx)
	if err != nil {
		return err
	}
	rotation, err := servingcert.PlanRotation(ctx, p.Caches, p.Writer(servingcert.Queue), &o.config, isCompromised)
	if err != nil {
		return err
	}
	if policyNote != "" {
		fmt.Fprintln(o.Stderr, policyNote)
	}
	if err := o.print(rotation); err != nil {
		return err
	}
	if !o.yes {
		o.say("Nothing was changed. To rotate the CA, add --yes.")
		return nil
	}
	if err := rotation.Apply(ctx); err != nil {
		return err
	}
	o.say("Rotated the CA.")
	o.suggest([]string{"verify " + rotation.CA.KubectlArgs()})
	return nil
}
