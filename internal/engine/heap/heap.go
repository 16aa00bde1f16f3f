// Package heap sets how much memory Go's garbage collector may use.
package heap

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// codeSize is a little more than the program itself takes in memory.
const codeSize = 40 << 20

// Between two collections, the heap grows by the larger of these.
const (
	// growthPercent is half of Go's default, at which 100,000 copies take 250 MiB.
	growthPercent = 50
	// minGrowth is for small clusters, where a rotation would otherwise spend a third of its processor time on collections.
	minGrowth = 8 << 20
)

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
	debug.SetGCPercent(percentFor(int(live[0].Value.Uint64())))
	runtime.AddCleanup(new(*int), func(struct{}) { planNextCollection() }, struct{}{})
}

// percentFor is never more than 200, since the heap may be much larger by the time that it applies.
func percentFor(liveBytes int) int {
	return max(growthPercent, 100*minGrowth/max(liveBytes, minGrowth/2))
}
