package sync

import (
	"context"
	"maps"
	"sync"

	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/report"
)

// Preview makes the plans that Run would start with, and carries none out. With a
// namespace it reports on that one; with all it also lists the targets that are in sync.
func Preview(ctx context.Context, namespace string, all bool, functions ...Function) (*report.Status, error) {
	plans, err := planAll(ctx, functions)
	if err != nil {
		return nil, err
	}
	return report.NewStatus(plans, namespace, all), nil
}

func planAll(ctx context.Context, functions []Function) (map[report.QueueKey]plan.Plan, error) {
	plans := map[report.QueueKey]plan.Plan{}
	for _, function := range functions {
		work, err := initialWork(ctx, function)
		if err != nil {
			return nil, err
		}
		for len(work) > 0 {
			next := plan.Work{}
			for key := range work {
				p, err := planInTime(ctx, function, key)
				if err != nil {
					return nil, err
				}
				plans[report.QueueKey{Queue: function.Queue(), Key: key}] = p
				maps.Copy(next, p.Next)
			}
			work = next
		}
	}
	return plans, nil
}

func initialWork(ctx context.Context, function Function) (plan.Work, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var mu sync.Mutex
	all := plan.Work{}
	err := function.Watch(ctx, func(work plan.Work) {
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(all, work)
	})
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(all), err
}
