// Package heap sets how much memory Go's garbage collector may use.
package heap

import (
	"math"
	"os"
	"runtime/debug"
)

// codeSize is a little more than the program itself takes in memory.
const codeSize = 40 << 20

// overshootShare is the part of the limit that stays free, since Go exceeds its limit when the collector cannot keep up.
const overshootShare = 16

// growthPercent is by how much the heap grows between two collections. It is half of Go's default, so that the peak stays near what is in use.
const growthPercent = 50

// ballast lets a small heap grow by 3 MiB more, for which Go has no setting. It is never touched, so it takes no memory itself.
// Without it, a rotation in a small cluster would collect its garbage after every 60 writes.
var ballast []byte //nolint:unused // Only the garbage collector counts it.

// Tune is called once, at the start. A GOGC in the environment is left as it is.
func Tune() {
	debug.SetMemoryLimit(limitWithin(debug.SetMemoryLimit(-1)))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(growthPercent)
		ballast = make([]byte, 6<<20)
	}
}

// limitWithin leaves room for the program. The manifests set GOMEMLIMIT to the container's limit, but Go counts only what it allocates.
func limitWithin(containerLimit int64) int64 {
	if containerLimit == math.MaxInt64 {
		return containerLimit
	}
	return max(containerLimit-containerLimit/overshootShare-codeSize, containerLimit/2)
}
