package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	kfsync "github.com/keyferry/keyferry/sync"
)

// startCommand fills the caches for a command that plans as the daemon does, with the caller's rights.
func startCommand(ctx context.Context, o *options, stderr io.Writer) (kfsync.Env, []kfsync.Function, error) {
	// Errors are returned; client-go's account of them is for -v.
	logs := stderr
	if o.verbosity == 0 {
		logs = io.Discard
	}
	configureLogging(o.logFormat, o.verbosity, logs)
	config, namespace, err := o.connection()
	if err != nil {
		return kfsync.Env{}, nil, err
	}
	if o.source.Name != "" {
		o.namespace = cmp.Or(o.namespace, namespace)
	}
	inTime, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	var policyNote string
	if !o.hasPolicyFlag {
		policyNote = o.readPolicyFromDeployment(inTime, config, namespace)
	}
	env, functions, err := wire(ctx, o, config)
	if err != nil {
		return env, nil, err
	}
	env.Caches.Start(ctx)
	switch err := env.Caches.WaitForSync(inTime); {
	case err != nil && errors.Is(inTime.Err(), context.DeadlineExceeded):
		return env, nil, fmt.Errorf("the cluster was not read within --timeout=%s: %w", o.timeout, cmp.Or(env.Caches.Ready(), err))
	case err != nil:
		return env, nil, err
	}
	if policyNote != "" {
		fmt.Fprintln(stderr, policyNote)
	}
	return env, functions, nil
}

func runStatus(ctx context.Context, o *options, stdout, stderr io.Writer) error {
	_, functions, err := startCommand(ctx, o, stderr)
	if err != nil {
		return err
	}
	status, err := kfsync.Preview(ctx, o.namespace, o.all, functions...)
	if err != nil {
		return err
	}
	write := status.WriteText
	if o.output == jsonFormat {
		write = status.WriteJSON
	}
	if err := write(stdout); err != nil || status.Settled() {
		return err
	}
	return errUnsettled
}

func runPrune(ctx context.Context, o *options, stdout, stderr io.Writer) error {
	env, functions, err := startCommand(ctx, o, stderr)
	if err != nil {
		return err
	}
	all, err := kfsync.PlanPruning(ctx, functions...)
	if err != nil {
		return err
	}
	source := o.source
	source.Namespace = o.namespace
	list := all.From(source)
	if len(list) == 0 {
		fmt.Fprintln(stdout, "Nothing to prune.")
		if len(all) > 0 {
			fmt.Fprintln(stderr, "Other sources have copies to prune. The name and -n select the source; leave them out to list all.")
		}
		return nil
	}
	if err := list.WriteText(stdout); err != nil {
		return err
	}
	if !o.yes {
		fmt.Fprintln(stdout, "Nothing was changed. To prune, add --yes.")
		return nil
	}
	failed := list.Apply(ctx, env.Client, stderr)
	fmt.Fprintf(stdout, "Pruned %d of %d.\n", len(list)-failed, len(list))
	if failed > 0 {
		return errUnsettled
	}
	return nil
}
