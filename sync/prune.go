package sync

import (
	"context"

	"github.com/keyferry/keyferry/sync/internal/prune"
)

// PlanPruning lists the copies that no source wants, and that the daemon holds, freezes or keeps. It writes nothing.
func PlanPruning(ctx context.Context, functions ...Function) (prune.List, error) {
	plans, err := planAll(ctx, functions)
	if err != nil {
		return nil, err
	}
	var list prune.List
	for _, p := range plans {
		list = append(list, p.Prunable...)
	}
	list.Sort()
	return list, nil
}
