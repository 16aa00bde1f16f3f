package sync

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// How long a key may fail without a Warning. A refusal gets one at once.
const (
	failureGrace = 3 * time.Second
	// outdatedGrace is longer, because a cache that lags is no fault.
	outdatedGrace = 20 * time.Second
)

// In an outage every key fails alike. After errorBurst lines, the log gets one in ten seconds.
const (
	errorBurst      = 3
	errorsPerSecond = 0.1
)

// failures decides which of a queue's failures are worth a Warning or a log line.
type failures struct {
	mu    sync.Mutex
	since map[plan.CompactKey]time.Time

	lines    flowcontrol.PassiveRateLimiter
	unlogged atomic.Int64
}

func newFailures() *failures {
	return &failures{since: map[plan.CompactKey]time.Time{}, lines: flowcontrol.NewTokenBucketPassiveRateLimiter(errorsPerSecond, errorBurst)}
}

// deservesWarning records a try that began at that time and failed. It goes by
// the time and not by the number of tries, because one try can hang for half a minute.
func (f *failures) deservesWarning(key plan.CompactKey, began time.Time, err error) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, isFailing := f.since[key]; !isFailing {
		f.since[key] = began
	}
	switch elapsed := time.Since(f.since[key]); {
	case errors.Is(err, object.ErrRefused):
		return true
	case errors.Is(err, object.ErrOutdated):
		return elapsed >= outdatedGrace
	default:
		return elapsed >= failureGrace
	}
}

func (f *failures) forget(key plan.CompactKey) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.since, key)
}

func (f *failures) log(logger klog.Logger, key plan.Key, err error) {
	if f.lines.TryAccept() {
		logger.Error(err, "Sync failed and will be retried", "key", key.String(), "unloggedFailures", f.unlogged.Swap(0))
		return
	}
	f.unlogged.Add(1)
	logger.V(2).Info("Sync failed and will be retried", "key", key.String(), "err", err)
}
