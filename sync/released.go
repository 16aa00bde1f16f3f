package sync

import (
	"context"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/commands/adoption"
	"github.com/keyferry/keyferry/internal/commands/explain"
	"github.com/keyferry/keyferry/internal/commands/manifest"
	"github.com/keyferry/keyferry/internal/commands/prune"
	"github.com/keyferry/keyferry/internal/commands/simulation"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/engine/preview"
	"github.com/keyferry/keyferry/internal/engine/report"
	"github.com/keyferry/keyferry/internal/model/object"
)

// This file keeps released names working for importers. The commands use the internal packages directly.

// Preview makes the plans that Run would start with, and carries none out. With a
// namespace it reports on that one; with all it also lists the targets that are in sync.
func Preview(ctx context.Context, namespace string, all bool, functions ...Function) (*report.Status, error) {
	return preview.Status(ctx, namespace, all, plan.Functions(functions))
}

// PreviewApplied reports what applying some files would change. It writes nothing. The caches no longer follow the cluster afterwards.
func PreviewApplied(ctx context.Context, env Env, _ informers.Objects, applied *manifest.Result, all bool, functions ...Function) (*report.Status, error) {
	return simulation.Compare(ctx, env.Caches, plan.Functions(functions), applied, all)
}

// Explain tells where an object's data comes from and goes to.
// With a namespace in to, it tells why that one does or does not get the object.
func Explain(ctx context.Context, objects informers.Objects, ref object.Ref, to string, functions ...Function) (*explain.Explanation, error) {
	return explain.Explain(ctx, objects, ref, to, plan.Functions(functions))
}

// PlanAdoption lists the objects that block a source's copies, and for those with equal data the write that adopts them.
func PlanAdoption(ctx context.Context, source object.Ref, functions ...Function) (adoption.List, error) {
	return adoption.Plan(ctx, source, plan.Functions(functions))
}

// PlanPruning lists the copies that no source wants, and that the daemon holds, freezes or keeps. It writes nothing.
func PlanPruning(ctx context.Context, functions ...Function) (prune.List, error) {
	return prune.Plan(ctx, plan.Functions(functions))
}
