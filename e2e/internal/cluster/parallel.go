package cluster

import (
	"context"
	"sync"

	kubeworkqueue "k8s.io/client-go/util/workqueue"
)

// workers is enough to keep a local API server busy.
const workers = 16

// Parallel calls do for each number below n, and returns the first error.
func Parallel(ctx context.Context, n int, do func(i int) error) error {
	return ParallelOn(ctx, workers, n, do)
}

// ParallelOn is Parallel with another number of workers.
func ParallelOn(ctx context.Context, workers, n int, do func(i int) error) (first error) {
	var once sync.Once
	kubeworkqueue.ParallelizeUntil(ctx, workers, n, func(i int) {
		if err := do(i); err != nil {
			once.Do(func() { first = err })
		}
	})
	if first == nil {
		return ctx.Err()
	}
	return first
}
