// Package plan is what a sync function decides for a key. The workers carry
// plans out, and the status command prints them.
package plan

import (
	"hash/maphash"
	"time"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/metrics"
)

// Plan is the outcome for one key. The zero Plan has nothing to do or say.
type Plan struct {
	Steps    []Step
	Findings []Finding
	// EventSubject gets the Warning if a step fails, or if another writer keeps undoing it.
	EventSubject Subject

	// Sources are those that the key's object is linked to, even if a link is blocked.
	Sources []object.Ref
	// Prunable is what the daemon leaves in place, and keyferry prune would remove.
	Prunable []Prunable
	// Holding is what the key's target has now, before the steps.
	Holding Holding
	// KeepsDroppedRoots says that the target's bundle has certificates which its sources no longer have.
	KeepsDroppedRoots bool
	// TargetChanged is when the target last changed, for explain and verify. It is zero if that is not known.
	TargetChanged time.Time

	// Delay makes the steps wait, except those that are Immediate.
	Delay Delay
	// TargetVersion is the resourceVersion of the cached target. After a write, the next
	// one waits until the cache shows another version. It is nil if the target is not cached.
	TargetVersion *string
	// DesiredState stays the same for as long as the same result is wanted. Writing for it
	// again shows that another writer undid it. It is zero where that is not tracked.
	DesiredState Fingerprint

	// Recheck asks for a new plan after that long, even without an event.
	Recheck time.Duration
	// Incomplete says that more is to be done once another key has been synced. The key is then retried with back-off.
	Incomplete bool
	// Next is the keys to plan again because of what this plan has found.
	Next Work

	// Gauges has the key's part in the metrics about objects, such as when the certificates of its sources expire.
	Gauges metrics.Gauges
}

// Holding is what a target has of its sources' data.
type Holding uint8

// The holdings.
const (
	// NotCompared is for a target that is blocked or frozen, and for a key that is no target.
	NotCompared Holding = iota
	HoldsNothing
	HoldsOther
	// HoldsStable is the data that it is to have while it waits for its wave.
	HoldsStable
	// HoldsOffered is the data that the plan was made from.
	HoldsOffered
)

// HoldingOf compares a target's data with what a plan would write.
func HoldingOf(isEqual, isEmpty bool) Holding {
	switch {
	case isEqual:
		return HoldsOffered
	case isEmpty:
		return HoldsNothing
	}
	return HoldsOther
}

// Only returns a plan that has nothing but the findings.
func Only(findings ...Finding) Plan {
	return Plan{Findings: findings}
}

// Delay is how long a key's plans must have asked for the same thing before their steps are taken.
type Delay struct {
	Duration time.Duration
	// For identifies that thing. When it changes, the time starts again.
	For string
}

// Fingerprint is a hash that is seeded per process and never leaves it.
type Fingerprint uint64

var fingerprintSeed = maphash.MakeSeed()

// FingerprintOf hashes what decides a result.
func FingerprintOf(parts ...string) Fingerprint {
	var hash maphash.Hash
	hash.SetSeed(fingerprintSeed)
	for _, part := range parts {
		maphash.WriteComparable(&hash, part)
	}
	return Fingerprint(hash.Sum64())
}

// FingerprintOfData hashes keys and values.
func FingerprintOfData(data object.Data) Fingerprint {
	parts := []string{"data"}
	for _, key := range data.Keys() {
		parts = append(parts, key, data[key].Reveal())
	}
	return FingerprintOf(parts...)
}

// Sooner returns the shorter of two times to recheck, where zero is never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
