package status

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// PlanAll keeps no plan, because each holds a target's data. It may plan a key twice, and then the later plan counts.
func PlanAll(ctx context.Context, functions []plan.Function, planned func(plan.QueueKey, plan.Plan)) error {
	for _, function := range functions {
		controller := function.NewController()
		keys, err := initialKeys(ctx, controller)
		if err != nil {
			return err
		}
		for len(keys) > 0 {
			next := keySet{}
			for key := range keys {
				p, err := planOnCurrentCaches(ctx, controller, key.Key())
				if err != nil {
					return err
				}
				planned(plan.QueueKey{Queue: function.Queue, Key: key}, p)
				next.add(p.Next)
			}
			keys = next
		}
	}
	return nil
}

// catchingUp gives a cache about two and a half seconds to show a change that a read has met.
var catchingUp = wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Steps: 8}

func planOnCurrentCaches(ctx context.Context, controller plan.Controller, key plan.Key) (p plan.Plan, err error) {
	isOutdated := func(err error) bool { return errors.Is(err, object.ErrOutdated) && ctx.Err() == nil }
	_ = retry.OnError(catchingUp, isOutdated, func() error { // It returns the last err.
		p, err = plan.Make(ctx, controller, key)
		return err
	})
	return p, err
}

type keySet map[plan.CompactKey]struct{}

func (s keySet) add(work plan.Work) {
	for key := range work {
		s[key.Compact()] = struct{}{}
	}
}

func initialKeys(ctx context.Context, controller plan.Controller) (keySet, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var mu sync.Mutex
	keys := keySet{}
	err := plan.Watch(ctx, controller, func(work plan.Work) {
		mu.Lock()
		defer mu.Unlock()
		keys.add(work)
	})
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(keys), err
}
