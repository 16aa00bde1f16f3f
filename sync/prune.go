package sync

import (
	"context"

	"github.com/keyferry/keyferry/internal/commands/prune"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/engine/report"
)

// PlanPruning lists the copies that no source wants, and that the daemon holds, freezes or keeps. It writes nothing.
func PlanPruning(ctx context.Context, functions ...Function) (prune.List, error) {
	byKey := map[report.QueueKey][]plan.Prunable{}
	err := planAll(ctx, functions, func(key report.QueueKey, p plan.Plan) {
		delete(byKey, key)
		if len(p.Prunable) > 0 {
			byKey[key] = p.Prunable
		}
	})
	if err != nil {
		return nil, err
	}
	var list prune.List
	for _, prunable := range byKey {
		list = append(list, prunable...)
	}
	list.Sort()
	return list, nil
}
