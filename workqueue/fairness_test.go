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

// timeBeside returns how long 1000 writes of one source take, once the neighbours' keys have been there for a while.
func timeBeside(t *testing.T, neighbours []job, headStart time.Duration, neighbour func(context.Context) error) (elapsed time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		queue := New[job, source]("", nil)
		var left, running sync.WaitGroup
		ctx, cancel := context.WithCancel(t.Context())
		running.Go(func() {
			queue.Run(ctx, workers, func(ctx context.Context, key job) error {
				if key.source != "platform/wide" {
					return neighbour(ctx)
				}
				time.Sleep(writeTime)
				left.Done()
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

func TestWideSourceNarrowsOnlyWhileItsWritesWaitAtTheServer(t *testing.T) {
	for name, test := range map[string]struct {
		// The server takes one write at a time for this long, besides the round trip.
		serving, roundTrip time.Duration
		want               int
	}{
		"a busy server nearby": {serving: time.Millisecond, want: workers / 2},
		"a distant server":     {serving: time.Millisecond, roundTrip: writeTime, want: workers},
		"a slow, idle server":  {roundTrip: 10 * writeTime, want: workers},
	} {
		synctest.Test(t, func(t *testing.T) {
			queue, server := New[job, source]("", nil), make(chan struct{}, 1)
			var underWay atomic.Int32
			var running sync.WaitGroup
			ctx, cancel := context.WithCancel(t.Context())
			running.Go(func() {
				queue.Run(ctx, workers, func(_ context.Context, key job) error {
					underWay.Add(1)
					defer underWay.Add(-1)
					began := time.Now()
					server <- struct{}{}
					time.Sleep(test.serving)
					<-server
					time.Sleep(test.roundTrip)
					queue.NoteWrite(key, time.Since(began))
					return nil
				})
			})
			for _, key := range jobs(2000, func(int) string { return "platform/wide" }) {
				queue.Add(key, key.source)
			}
			time.Sleep(time.Second + time.Microsecond)
			synctest.Wait()
			fixture.Equal(t, "writes under way to "+name, int(underWay.Load()), test.want)
			cancel()
			running.Wait()
		})
	}
}

func TestWideSourceNarrowsOnlyWhileAnotherHasItsFirstKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := New[job, source]("", nil)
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
		expectAfter(5*writeTime+writeTime/2, "while it is alone", workers)
		queue.Add(job{"platform/other", 3}, "platform/other")
		expectAfter(2*writeTime, "beside another", workers/4)
		expectAfter(3*writeTime, "once the other is done", workers)
		queue.Add(job{"platform/hanging", 100}, "platform/hanging")
		expectAfter(stallAfter+3*writeTime, "beside a write that hangs", workers)
		cancel()
		running.Wait()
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
