package workqueue

import (
	"bytes"
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestCausesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := New[string, lane]("", nil)
		for _, key := range strings.Fields("a1 a2 a3 a4 a1 b1 b2 c1") {
			queue.Add(key, lane(key[0]))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var order []string
		queue.Run(ctx, 1, func(_ context.Context, key string) error {
			order = append(order, key)
			return nil
		})
		fixture.Equal(t, "order", order, strings.Fields("a1 b1 c1 a2 b2 a3 a4"))
	})
}

func TestRunJoinsItsWorkersAndLeavesTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := New[int, lane]("", nil)
		for key := range 10 {
			queue.Add(key, 0)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var finished atomic.Int32
		queue.Run(ctx, 2, func(context.Context, int) error {
			time.Sleep(time.Minute)
			finished.Add(1)
			return nil
		})
		fixture.Equal(t, "keys finished", finished.Load(), 2)
	})
}

func TestGoroutinesOfKeysThatHungDoNotStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers, keys = 4, 36
		queue := New[int, lane]("", nil)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			queue.Run(ctx, workers, func(context.Context, int) error {
				time.Sleep(time.Minute)
				return nil
			})
		})
		expectAfter := func(elapsed time.Duration, when string, want int) {
			t.Helper()
			time.Sleep(elapsed)
			stacks := make([]byte, 1<<20)
			fixture.Equal(t, "goroutines for keys "+when, bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("workqueue.(*Queue[...]).Run.func")), want)
		}
		for key := range keys {
			queue.Add(key, lane(key))
		}
		expectAfter(time.Minute/2, "that hang", keys)
		expectAfter(time.Hour, "that have ended", 2*workers)
		cancel()
		running.Wait()
	})
}

// lane belongs to the same tenant as every other.
type lane byte

func (lane) Tenant() string { return "" }
