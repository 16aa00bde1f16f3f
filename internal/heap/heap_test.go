package heap

import (
	"context"
	"math"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestLimitLeavesRoomForTheProgram(t *testing.T) {
	for limit, want := range map[int64]int64{256 << 20: 216 << 20, 32 << 20: 16 << 20, math.MaxInt64: math.MaxInt64} {
		fixture.Equal(t, "the limit on the heap", limitWithin(limit), want)
	}
}

func TestManyWritesGiveTheHeapRoom(t *testing.T) {
	for live, want := range map[int]int{0: 200, 8 << 20: 200, 32 << 20: 100, 64 << 20: 50, 1 << 30: 50} {
		fixture.Equal(t, "percent after many writes", percentFor(live, busyWrites), want)
		fixture.Equal(t, "percent after few writes", percentFor(live, busyWrites-1), 50)
	}
	awaitPercent := func(writesEachTime int, holds func(percent uint64) bool) {
		t.Helper()
		err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			for range writesEachTime {
				NoteWrite()
			}
			runtime.GC()
			percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(percent)
			return holds(percent[0].Value.Uint64()), nil
		})
		fixture.Equal(t, "error", err, nil)
	}
	t.Setenv("GOGC", "")
	Tune()
	isUsual := func(percent uint64) bool { return percent == usualPercent }
	isMore := func(percent uint64) bool { return percent > usualPercent }
	awaitPercent(0, isUsual)
	awaitPercent(busyWrites, isMore)
	awaitPercent(0, isUsual)
}
