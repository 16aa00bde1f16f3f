package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/cli/explain"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

func newExplainCommand(o *options) *cobra.Command {
	var to string
	var all bool
	cmd := &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Show where an object's data comes from and goes to, and why",
		Long: `Show where the data of a Secret or ConfigMap comes from and where it goes, along the whole chain, and what
is pending or blocked on the way. It writes nothing, and prints no value.

It also takes a workload, a Service, an Ingress, a ServiceAccount, a Route, and the kinds that have a caBundle.`,
		Example: `  # Where does this Secret go?
  keyferry explain secret/registry -n platform

  # Where is this one from?
  keyferry explain secret/registry -n team-a

  # Why does team-x not have it?
  keyferry explain secret/registry -n platform --to team-x`,
		ValidArgsFunction: complete(allKinds),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.explain(cmd.Context(), args, to, all) },
	}
	o.addCommandFlags(cmd, "the object's `namespace` (default: that of the kubeconfig's context)")
	parsed(cmd.Flags(), &to, "to", "", "say why this `namespace` does or does not get the object", optional(parseName(match.Namespaces)))
	cmd.Flags().BoolVar(&all, "all", false, "list every target, and not only a few of those that fare alike")
	return cmd
}

func (o *options) explain(ctx context.Context, args []string, to string, all bool) error {
	p, ref, err := o.startPlannerToExplain(ctx, args)
	if err != nil {
		return err
	}
	if o.view.Hides(ref.Namespace) {
		return fmt.Errorf("%s is outside the --namespaces that you gave, so nothing is known of it", ref)
	}
	seesFailures, err := o.readFailures(ctx, p)
	if err != nil {
		return err
	}
	explanation, err := explain.Explain(ctx, p.objects, ref, to, p.Functions, o.view)
	if err != nil {
		return err
	}
	if to != "" && ref.HoldsData() && to != ref.Namespace {
		explanation.Answer.AddPulls(p.surveyor.MayPull(ref, to))
	}
	if explanation.IsEmpty() {
		return cmp.Or(p.checkNamespace(ref.Namespace), o.notFound(ref, explanation.NextCommands()))
	}
	explanation.IsUnabridged = all
	if err := o.print(explanation); err != nil {
		return err
	}
	if !seesFailures && slices.ContainsFunc(explanation.Items, status.Item.IsPending) {
		o.sayUnchecked(uncheckedFailures)
	}
	o.suggest(explanation.NextCommands())
	return nil
}

// startPlannerToExplain fails for a missing object, unless it is a Secret or ConfigMap. Those have sources and targets even then.
func (o *options) startPlannerToExplain(ctx context.Context, args []string) (p *planner, ref object.Ref, err error) {
	k, name, err := parseObject(args, allKinds)
	if err != nil {
		return nil, ref, err
	}
	p, err = o.startPlannerWithObjects(ctx)
	if err != nil {
		return nil, ref, err
	}
	ref = object.Ref{Kind: k.Kind, Name: name}
	if !k.IsClusterScoped {
		ref.Namespace = p.namespace
	}
	if !ref.HoldsData() {
		// The queues' rights have no get.
		list, err := p.Dynamic.Resource(k.API()).Namespace(ref.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
		if err != nil {
			return nil, ref, fmt.Errorf("cannot look for %s: %w", ref, err)
		}
		if len(list.Items) == 0 {
			return nil, ref, fmt.Errorf("%s does not exist", ref)
		}
	}
	return p, ref, nil
}

func (o *options) notFound(ref object.Ref, next []string) error {
	if len(next) == 0 {
		return fmt.Errorf("%s does not exist, and nothing asks for it", ref)
	}
	return fmt.Errorf("%s does not exist; to see why, run: %s %s", ref, o.program(), strings.Join(next, ", or: "+o.program()+" "))
}
