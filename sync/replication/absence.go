package replication

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
)

// batchPause is the longest pause between two removals that share a confirmation.
const batchPause = time.Second

// absence asks the API server whether a source is gone, so that no copy
// is removed only because the cache lags. It asks once for a batch of copies.
type absence struct {
	mu       sync.Mutex
	lastUsed time.Time
}

func (a *absence) confirm(ctx context.Context, objects informers.Objects, source object.Ref) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.lastUsed) > batchPause {
		live, err := objects.Read(ctx, source)
		if err != nil {
			return err
		}
		if live != nil && live.Rules.Copy == nil {
			return fmt.Errorf("%w: %s exists", object.ErrOutdated, source)
		}
	}
	a.lastUsed = time.Now()
	return nil
}
