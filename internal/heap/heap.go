// Package heap sets how much memory Go's garbage collector may use.
package heap

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// codeSize is a little more than the program itself takes in memory.
const codeSize = 40 << 20

// Between two collections, the heap grows by a share of its size.
const (
	// usualPercent is half of Go's default, at which 100,000 copies take 250 MiB.
	usualPercent = 50
	// maxPercent is low, since the heap may be much larger by the time that it applies.
	maxPercent = 200
)

// A wide rotation gets more room, or it would spend a fifth of its processor time on collections.
const (
	// busyWrites is how many writes between two collections make a wide rotation. The smallest heap has room for that many.
	busyWrites = 10
	busyGrowth = 32 << 20
)

// writes counts those since the last collection.
var writes atomic.Int64

// NoteWrite is called for each write, since many of them earn the heap more room.
func NoteWrite() {
	writes.Add(1)
}

// Tune is called once, at the start. A GOGC in the environment is left as it is.
func Tune() {
	debug.SetMemoryLimit(limitWithin(debug.SetMemoryLimit(-1)))
	if os.Getenv("GOGC") == "" {
		planNextCollection()
	}
}

// limitWithin leaves room for the program. The manifests set GOMEMLIMIT to the container's limit, but Go counts only what it allocates.
func limitWithin(containerLimit int64) int64 {
	if containerLimit == math.MaxInt64 {
		return containerLimit
	}
	return max(containerLimit-codeSize, containerLimit/2)
}

// planNextCollection runs again after each collection, because Go has no setting for the least growth.
func planNextCollection() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percentFor(int(live[0].Value.Uint64()), writes.Swap(0)))
	runtime.AddCleanup(new(*int), func(struct{}) { planNextCollection() }, struct{}{})
}

func percentFor(liveBytes int, recentWrites int64) int {
	if recentWrites < busyWrites {
		return usualPercent
	}
	return min(maxPercent, max(usualPercent, 100*busyGrowth/max(liveBytes, 1)))
}
