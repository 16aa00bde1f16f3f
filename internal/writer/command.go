package writer

import (
	"context"
	"errors"
	"slices"

	kubeworkqueue "k8s.io/client-go/util/workqueue"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// commandWorkers is how many writes a command makes at a time.
const commandWorkers = 8

// InParallel makes a command's n writes, and returns an error or nil for each.
func InParallel(ctx context.Context, n int, write func(i int) error) []error {
	errs := slices.Repeat([]error{context.Canceled}, n)
	kubeworkqueue.ParallelizeUntil(ctx, commandWorkers, n, func(i int) { errs[i] = write(i) })
	return errs
}

// ExplainToUser words the error of a command's write, which is not retried.
func ExplainToUser(err error) string {
	if errors.Is(err, object.ErrOutdated) {
		return "it or its source changed after it was listed; run the command again"
	}
	return plan.Printable(err.Error())
}
