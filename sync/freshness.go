package sync

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/informers/health"
	"github.com/keyferry/keyferry/internal/object"
)

const (
	freshnessPeriod = 50 * time.Millisecond
	// quietWait passes over the moment in which a watch is renewed.
	quietWait = time.Second
)

var errStaleCache = fmt.Errorf("%w: a cache is not current", object.ErrOutdated)

// freshness holds a queue up while a cache that it plans from is known to miss
// changes. A namespace may have been unlabelled meanwhile, or a consent withdrawn.
type freshness struct {
	caches   []*health.Cache
	isLogged atomic.Bool
}

func (f *freshness) isCurrent() bool {
	return health.Stale(f.caches) == ""
}

// await returns when all the caches are current, or with the error of ctx.
func (f *freshness) await(ctx context.Context) error {
	if f.isCurrent() {
		return nil
	}
	logger, began := klog.FromContext(ctx), time.Now()
	err := wait.PollUntilContextCancel(ctx, freshnessPeriod, false, func(context.Context) (bool, error) {
		stale := health.Stale(f.caches)
		if stale != "" && time.Since(began) > quietWait && !f.isLogged.Swap(true) {
			logger.Info("Writes wait for a cache that is not current", "resource", stale)
		}
		return stale == "", nil
	})
	if err == nil && f.isLogged.Swap(false) {
		logger.Info("The caches are current again")
	}
	return err
}
