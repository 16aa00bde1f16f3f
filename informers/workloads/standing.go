package workloads

import (
	"time"

	"github.com/keyferry/keyferry/internal/object"
)

// Standing says how a workload that has opted in to restarts fares on the data that its objects have now.
type Standing struct {
	Workload object.Ref
	State    State
	// Began is when its rollout did, if the State is Rolling.
	Began         time.Time
	StatusChanged time.Time
	// IsDownByItself says that it lacks available pods, and that no rollout explains it.
	IsDownByItself bool
}

// State is in the order of how much is wrong.
type State uint8

// The states.
const (
	// Unjudged is a workload whose pods may have any data, as with an invalid annotation.
	Unjudged State = iota
	// Blocked has pods with old data, and keyferry cannot restart it.
	Blocked
	// Rolling has been restarted, and may still have pods with old data.
	Rolling
	// Pending has yet to be restarted or marked.
	Pending
	// Unavailable has only pods with the present data, and too few of them are available.
	Unavailable
	// Idle has no pods, and so shows nothing about the data.
	Idle
	// Ready runs only on the present data, and is available.
	Ready
)
