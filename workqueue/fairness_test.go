package workqueue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// source is "tenant/name".
type source string

func (s source) Tenant() string {
	tenant, _, _ := strings.Cut(string(s), "/")
	return tenant
}

type job struct {
	source source
	index  int
}

const (
	workers   = 16
	writeTime = 20 * time.Millisecond
)

// errChanged has timeBeside queue a key of another of that tenant's sources.
var errChanged = errors.New("another source has changed")

// timeBeside returns how long 1000 writes of one source take, once the neighbours' keys have been there for a while.
func timeBeside(t *testing.T, neighbours []job, headStart time.Duration, neighbour func(context.Context) error) (elapsed time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		queue := New[job, source]("", nil)
		var left, running sync.WaitGroup
		ctx, cancel := context.WithCancel(t.Context())
		running.Go(func() {
			queue.Run(ctx, workers, func(ctx context.Context, key job) error {
				if key.source == "platform/wide" {
					time.Sleep(writeTime)
					left.Done()
					return nil
				}
				if err := neighbour(ctx); !errors.Is(err, errChanged) {
					return err
				}
				next := job{source(fmt.Sprint(key.source.Tenant(), "/", key.index+1)), key.index + 1}
				queue.Add(next, next.source)
				return nil
			})
		})
		for _, key := range neighbours {
			queue.Add(key, key.source)
		}
		time.Sleep(headStart)
		start := time.Now()
		for i := range 1000 {
			left.Add(1)
			queue.Add(job{"platform/wide", i}, "platform/wide")
		}
		left.Wait()
		elapsed = time.Since(start)
		cancel()
		running.Wait()
	})
	return elapsed
}

func jobs(n int, sourceOf func(i int) string) []job {
	all := make([]job, n)
	for i := range all {
		all[i] = job{source(sourceOf(i)), i}
	}
	return all
}

func TestWideSourceYieldsOnlyWhileAnotherHasItsFirstKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := New[job, source]("", nil)
		const allButSpare = 14
		var wideKeys atomic.Int32
		var running sync.WaitGroup
		ctx, cancel := context.WithCancel(t.Context())
		running.Go(func() {
			queue.Run(ctx, workers, func(_ context.Context, key job) error {
				if key.source != "platform/wide" {
					time.Sleep(time.Duration(key.index) * writeTime)
					return nil
				}
				wideKeys.Add(1)
				defer wideKeys.Add(-1)
				time.Sleep(writeTime)
				return nil
			})
		})
		expectAfter := func(elapsed time.Duration, when string, want int) {
			t.Helper()
			time.Sleep(elapsed)
			synctest.Wait()
			fixture.Equal(t, "keys of the wide source "+when, int(wideKeys.Load()), want)
		}
		for _, key := range jobs(10_000, func(int) string { return "platform/wide" }) {
			queue.Add(key, key.source)
		}
		expectAfter(5*writeTime+writeTime/2, "while it is alone", allButSpare)
		queue.Add(job{"platform/other", 3}, "platform/other")
		expectAfter(2*writeTime, "beside another", 2)
		expectAfter(3*writeTime, "once the other is done", allButSpare)
		queue.Add(job{"platform/hanging", 100}, "platform/hanging")
		expectAfter(stallAfter+3*writeTime, "beside a write that hangs", allButSpare)
		cancel()
		running.Wait()
	})
}

func TestAnotherSourceStartsBeforeAnyWriteOfAWideSourceEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := New[job, source]("", nil)
		for _, key := range jobs(1000, func(int) string { return "platform/wide" }) {
			queue.Add(key, key.source)
		}
		const changeAt = 10*writeTime + writeTime/2
		time.AfterFunc(changeAt, func() { queue.Add(job{"platform/other", 0}, "platform/other") })
		ctx, cancel := context.WithTimeout(t.Context(), 2*changeAt)
		defer cancel()
		var startedAt time.Duration
		began := time.Now()
		queue.Run(ctx, workers, func(_ context.Context, key job) error {
			if key.source == "platform/other" {
				startedAt = time.Since(began)
			}
			time.Sleep(writeTime)
			return nil
		})
		fixture.Equal(t, "when the other source's key starts", startedAt, changeAt)
	})
}

func TestTenantCannotKeepAWideSourceYielding(t *testing.T) {
	// The write is as slow as it can be without stalling.
	changeAgain := func(context.Context) error {
		time.Sleep(stallAfter - time.Millisecond)
		return errChanged
	}
	fixture.AtMost(t, "time", timeBeside(t, []job{{"tenant/0", 0}}, time.Second, changeAgain), 2*timeBeside(t, nil, 0, nil))
}

func TestSourceStartsWithItsFirstKeysAndWidensByDegrees(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds = 6
		queue := New[job, source]("", nil)
		for _, key := range jobs(1000, func(int) string { return "platform/wide" }) {
			queue.Add(key, key.source)
		}
		ctx, cancel := context.WithTimeout(t.Context(), rounds*writeTime-writeTime/2)
		defer cancel()
		var mu sync.Mutex
		began, started := time.Now(), make([]int, rounds)
		queue.Run(ctx, 32, func(context.Context, job) error {
			mu.Lock()
			started[time.Since(began)/writeTime]++
			mu.Unlock()
			time.Sleep(writeTime)
			return nil
		})
		fixture.Equal(t, "keys that start at once", started[0], 8)
		fixture.AtMost(t, "keys that start after one round trip", started[1], 16)
		fixture.Equal(t, "keys that start after five", started[5], 28)
	})
}

func TestWritesThatHangHoldUpNoOtherSource(t *testing.T) {
	usual := timeBeside(t, nil, 0, nil)
	hang := func(context.Context) error {
		time.Sleep(30 * time.Second)
		return errors.New("timed out")
	}
	for name, c := range map[string]struct {
		hanging []job
		limit   time.Duration
	}{
		"of one source beside it": {jobs(100, func(int) string { return "platform/stuck" }), 2 * usual},
		// The tenant has a share for its first tries, and the retries have another.
		"of a tenant's many sources":   {jobs(1000, func(i int) string { return fmt.Sprint("tenant/", i) }), 3 * usual},
		"of one source in each tenant": {jobs(50, func(i int) string { return fmt.Sprint(i, "/stuck") }), 2 * usual},
	} {
		// The last is when all the keys are retries.
		for _, headStart := range []time.Duration{time.Second, 30 * time.Second, time.Hour} {
			fixture.AtMost(t, fmt.Sprintf("time beside those %s, after %s", name, headStart), timeBeside(t, c.hanging, headStart, hang), c.limit)
		}
	}
}

func TestTenantGetsOneShareHoweverManySourcesItHas(t *testing.T) {
	write := func(context.Context) error {
		time.Sleep(writeTime)
		return nil
	}
	busy := jobs(10_000, func(i int) string { return fmt.Sprint("tenant/", i) })
	fixture.AtMost(t, "time", timeBeside(t, busy, 0, write), 2*timeBeside(t, nil, 0, nil)+writeTime)
}

func TestTenantDoesLittleHeavyWorkAtOnce(t *testing.T) {
	var mu sync.Mutex
	var running, most int
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		running += change
		most = max(most, running)
	}
	timeBeside(t, jobs(100, func(i int) string { return fmt.Sprint("tenant/", i) }), time.Minute, func(ctx context.Context) error {
		if err := CheckHeavy(ctx); err != nil {
			return err
		}
		count(1)
		defer count(-1)
		time.Sleep(time.Second)
		return nil
	})
	fixture.Equal(t, "heavy keys at once", most, 4)
}
