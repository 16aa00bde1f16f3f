package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/retry"

	"github.com/keyferry/keyferry/internal/cli/lint"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

type statusOptions struct {
	*options
	fileOptions
	all    bool
	failOn []plan.Outcome
}

func newStatusCommand(shared *options) *cobra.Command {
	o := &statusOptions{options: shared}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what the daemon would do, now or after some files are applied",
		Long: `Show what the daemon would do and why, and what is blocked. It writes nothing, and prints no value.

It exits with 1 if no daemon runs, or anything is pending, rolling, held, blocked or unknown. With -f it checks the files
as lint does, shows only what applying them would change, and exits with 1 on an error, or if that blocks or holds anything.`,
		Example: `  # Everything that comes from or goes to one namespace, in sync or not
  keyferry status -n team-a --all

  # Before a migration
  keyferry status --dialects=default,reflector

  # Before a deployment, which must delete no copy
  kustomize build overlays/prod | keyferry status -f - --fail-on=delete`,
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
			if len(o.failOn) > 0 {
				return errors.New("--fail-on needs -f; without it, every pending write exits with 1")
			}
			return o.run(cmd.Context())
		},
	}
	o.addCommandFlags(cmd, "report only on what comes from or goes to this `namespace`; with -f, that of the objects that name none")
	f := cmd.Flags()
	f.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "report on all namespaces, as without -n")
	f.BoolVar(&o.all, "all", false, "print every target, also those that are in sync, and when certificates expire")
	o.addFileFlags(cmd)
	parsed(f, &o.failOn, "fail-on", "", "with -f, also exit with 1 on these `outcomes`, such as delete,widen", parseOutcomes)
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
	report, err := o.report(ctx, p)
	if err != nil {
		return err
	}
	// A namespace that was deleted is still of interest while its sources have copies.
	if o.namespace != "" && len(report.Items) == 0 {
		if err := p.checkNamespace(o.namespace); err != nil {
			return err
		}
	}
	if err := o.print(report); err != nil {
		return err
	}
	o.sayUnchecked(report.Unchecked...)
	if report.Settled() {
		return nil
	}
	o.suggest(report.NextCommands())
	return errUnsettled
}

func (o *statusOptions) report(ctx context.Context, p *planner) (*status.Report, error) {
	seesFailures, err := o.readFailures(ctx, p)
	if err != nil {
		return nil, err
	}
	builder, pushers := status.NewBuilder(o.namespace, o.all), status.NewPushers(&o.config)
	err = status.PlanAll(ctx, p.Functions, func(key plan.QueueKey, planned plan.Plan) {
		planned = o.view.Correct(planned)
		builder.Planned(key, planned)
		pushers.Planned(key, planned)
	})
	if err != nil {
		return nil, err
	}
	seesRequests, err := status.Advise(ctx, p.Caches, &o.config, builder)
	if err != nil {
		return nil, err
	}
	report := builder.Report()
	report.Daemon, report.SourceNamespaces = status.FindDaemon(ctx, p.Client, o.installed, o.Version), pushers.Flag()
	if !seesFailures && slices.ContainsFunc(report.Items, status.Item.IsPending) {
		report.Unchecked = append(report.Unchecked, uncheckedFailures)
	}
	if !seesRequests {
		report.Unchecked = append(report.Unchecked, "whether a workload, Job or Service asks a queue that is off, since you may not list them all")
	}
	return report, nil
}

func (o *statusOptions) runOnFiles(ctx context.Context) error {
	files, err := o.read(o.Stdin)
	if err != nil {
		return err
	}
	// A broken file needs no cluster to be found.
	if err := files.Err(); err != nil {
		return err
	}
	// A preview stops its caches, so if an object changes under it, it must start again.
	isOutdated := func(err error) bool { return errors.Is(err, object.ErrOutdated) }
	return retry.OnError(retry.DefaultRetry, isOutdated, func() error { return o.preview(ctx, files) })
}

func (o *statusOptions) preview(ctx context.Context, files *manifest.Files) error {
	ctx, stopCaches := context.WithCancel(ctx)
	defer stopCaches()
	p, err := o.startPlannerWithObjects(ctx)
	if err != nil {
		return err
	}
	inTime, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	applied, err := files.LayOver(inTime, manifest.Cluster{
		Client: p.Client, Dynamic: p.Dynamic, Coverage: p.Caches.Coverage(), DefaultNamespace: p.namespace, Watches: p.Caches.Factory().Watches, LacksNamespace: p.lacksNamespace,
		ReadsNamespace: p.readsNamespace,
	})
	if err != nil {
		return err
	}
	report, err := status.Compare(ctx, p.Caches, p.Functions, applied, p.widenings, o.all)
	if err != nil {
		return err
	}
	report.Include(lint.Gather(slices.Concat(lint.CheckEach(files, lint.Config{Config: &o.config, DefaultNamespace: p.namespace}), applied.Notes)))
	isUnwanted := func(outcome plan.Outcome) bool { return report.Totals[outcome] > 0 }
	if err := o.print(report); err != nil || !report.HasProblems() && !slices.ContainsFunc(o.failOn, isUnwanted) {
		return err
	}
	return errUnsettled
}

func parseOutcomes(text string) ([]plan.Outcome, error) {
	choices := slices.DeleteFunc(slices.Clone(status.Outcomes), func(o plan.Outcome) bool { return o == status.InSync })
	var outcomes []plan.Outcome
	for _, item := range match.Items(strings.ToLower(text)) {
		if !slices.Contains(choices, plan.Outcome(item)) {
			return nil, fmt.Errorf("%q is no outcome; choose from %s", item, choices)
		}
		outcomes = append(outcomes, plan.Outcome(item))
	}
	return outcomes, nil
}
