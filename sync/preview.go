package sync

import (
	"context"
	"maps"
	"sync"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/commands/manifest"
	"github.com/keyferry/keyferry/internal/commands/simulation"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/engine/report"
)

// Preview makes the plans that Run would start with, and carries none out. With a
// namespace it reports on that one; with all it also lists the targets that are in sync.
func Preview(ctx context.Context, namespace string, all bool, functions ...Function) (*report.Status, error) {
	builder := report.NewStatusBuilder(namespace, all)
	if err := planAll(ctx, functions, builder.Planned); err != nil {
		return nil, err
	}
	return builder.Status(), nil
}

// PreviewApplied reports what applying some files would change: every write that follows from it, and the
// findings that come and go. It writes nothing. The caches no longer follow the cluster afterwards.
func PreviewApplied(ctx context.Context, env Env, objects informers.Objects, applied *manifest.Result, all bool, functions ...Function) (*report.Status, error) {
	return simulation.Simulation{
		Overlay: env.Caches.Factory().Freeze(),
		Objects: objects,
		PlanAll: func(ctx context.Context, planned func(report.QueueKey, plan.Plan)) error {
			return planAll(ctx, functions, planned)
		},
	}.Compare(ctx, applied, all)
}

// planAll keeps no plan, because each holds a target's data. It may plan a key twice, and then the later plan counts.
func planAll(ctx context.Context, functions []Function, planned func(report.QueueKey, plan.Plan)) error {
	for _, function := range functions {
		keys, err := initialKeys(ctx, function)
		if err != nil {
			return err
		}
		for len(keys) > 0 {
			next := keySet{}
			for key := range keys {
				p, err := planInTime(ctx, function, key.Key())
				if err != nil {
					return err
				}
				planned(report.QueueKey{Queue: function.Queue(), Key: key}, p)
				next.add(p.Next)
			}
			keys = next
		}
	}
	return nil
}

type keySet map[plan.CompactKey]struct{}

func (s keySet) add(work plan.Work) {
	for key := range work {
		s[key.Compact()] = struct{}{}
	}
}

func initialKeys(ctx context.Context, function Function) (keySet, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var mu sync.Mutex
	keys := keySet{}
	err := function.Watch(ctx, func(work plan.Work) {
		mu.Lock()
		defer mu.Unlock()
		keys.add(work)
	})
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(keys), err
}
