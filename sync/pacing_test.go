package sync

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

var key = plan.Key{}.Compact()

func TestDelayRunsForAsLongAsTheSameThingIsAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		delays, minute := newDelays(), plan.Delay{Duration: time.Minute}
		fixture.Equal(t, "the first wait", delays.Observe(key, minute), time.Minute)
		time.Sleep(20 * time.Second)
		fixture.Equal(t, "the rest", delays.Observe(key, minute), 40*time.Second)
		fixture.Equal(t, "the rest of a shortened delay", delays.Observe(key, plan.Delay{Duration: time.Second}), 0)
		fixture.Equal(t, "the wait for something else", delays.Observe(key, plan.Delay{Duration: time.Minute, For: "else"}), time.Minute)

		time.Sleep(time.Hour)
		delays.Observe(key, plan.Delay{})
		fixture.Equal(t, "the wait after a plan without delay", delays.Observe(key, plan.Delay{Duration: time.Minute, For: "else"}), time.Minute)
	})
}

func TestSecondWriteWaitsUntilTheCacheShowsTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writes := newRecentWrites()
		fixture.Equal(t, "the first wait", writes.Observe(key, new("1")), 0)
		writes.Wrote(key, new("1"), plan.Update)
		fixture.Equal(t, "the wait on the same version", writes.Observe(key, new("1")), cacheTimeout)
		fixture.Equal(t, "the wait on the next version", writes.Observe(key, new("2")), 0)
		fixture.Equal(t, "writes that are remembered", len(writes.writes), 0)
		writes.Wrote(key, new("2"), plan.Replace)
		fixture.Equal(t, "the wait while a replaced target seems gone", writes.Observe(key, new("")), cacheTimeout)
	})
}

func TestOnlyRepairsOfTheSameStateAreContention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		contention := newContention()
		for state := range plan.Fingerprint(2 * maxRepairs) {
			contention.Reached(key, state+1, true)
		}
		const last = 2 * maxRepairs
		fixture.Equal(t, "the wait after many changes", contention.Observe(key, last), 0)
		for range maxRepairs {
			contention.Reached(key, last, true)
		}
		fixture.Equal(t, "the wait after many repairs", contention.Observe(key, last), contestedInterval)
		time.Sleep(repairWindow)
		fixture.Equal(t, "the time left as contested", contention.ContestedFor(key), 0)
	})
}
