package heap

import (
	"math"
	"testing"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestLimitLeavesRoomForTheProgram(t *testing.T) {
	for limit, want := range map[int64]int64{256 << 20: 200 << 20, 32 << 20: 16 << 20, math.MaxInt64: math.MaxInt64} {
		fixture.Equal(t, "the limit on the heap", limitWithin(limit), want)
	}
}
