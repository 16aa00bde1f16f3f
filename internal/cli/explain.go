package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keyferry/keyferry/internal/commands/explain"
	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/model/object"
)

func newExplainCommand(o *options) *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "explain secret/NAME | configmap/NAME",
		Short: "Show where an object's data comes from and goes to, and why",
		Long: `Show where the data of a Secret or ConfigMap comes from and where it goes, along the whole chain, and what
is pending or blocked on the way. It writes nothing, and prints no value.`,
		Example: `  # Where does this Secret go?
  keyferry explain secret/registry -n platform

  # Where is this one from?
  keyferry explain secret/registry -n team-a

  # Why does team-x not have it?
  keyferry explain secret/registry -n platform --to team-x`,
		ValidArgsFunction: completeKinds,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, ref, err := o.startPlannerFor(cmd.Context(), args)
			if err != nil {
				return err
			}
			explanation, err := explain.Explain(cmd.Context(), p.objects, ref, to, p.functions)
			if err != nil {
				return err
			}
			if explanation.IsEmpty() {
				return cmp.Or(p.checkNamespace(ref.Namespace), o.notFound(ref, explanation.NextCommands()))
			}
			if err := o.print(explanation); err != nil {
				return err
			}
			o.suggest(explanation.NextCommands())
			return nil
		},
	}
	o.addCommandFlags(cmd, "the object's `namespace` (default: that of the kubeconfig's context)")
	parsed(cmd.Flags(), &to, "to", "", "say why this `namespace` does or does not get the object", optional(parseName(match.Namespaces)))
	return cmd
}

func (o *options) notFound(ref object.Ref, next []string) error {
	if len(next) == 0 {
		return fmt.Errorf("%s does not exist, and nothing asks for it", ref)
	}
	return fmt.Errorf("%s does not exist; to see why, run: %s %s", ref, o.program(), strings.Join(next, ", or: "+o.program()+" "))
}
