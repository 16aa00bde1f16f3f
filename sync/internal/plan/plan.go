// Package plan is what a sync function decides for a key. The workers carry
// plans out, and the status command prints them.
package plan

import (
	"context"
	"errors"
	"hash/maphash"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
)

// Key is a unit of work.
type Key struct {
	object.Ref
	// AsSource asks about the object's own rules, not about what is written to it.
	AsSource bool
}

// Action is what a step does to its target.
type Action string

// The actions.
const (
	InSync  Action = "in-sync"
	Create  Action = "create"
	Update  Action = "update"
	Adopt   Action = "adopt"
	Replace Action = "replace"
	Delete  Action = "delete"
)

// Step is one target's outcome.
type Step struct {
	Action         Action
	Source, Target object.Ref
	// Write carries the step out. It is nil for InSync.
	Write func(context.Context) error
}

// Fill returns the step that gives a user's object the content, if it does not have it.
func Fill(source object.Ref, target *informers.Object, content object.Content, write func(context.Context) error) Step {
	if content.Equal(target.Content()) {
		return Step{Action: InSync, Source: source, Target: target.Ref()}
	}
	return Step{Action: Update, Source: source, Target: target.Ref(), Write: write}
}

// Plan is the outcome for one key. The zero Plan has nothing to do or say.
type Plan struct {
	Steps    []Step
	Findings []Finding
	// Owner is told when a step fails or is undone again and again.
	Owner Subject
	// Intent stays the same for as long as the same result is wanted. It is zero
	// where neither a delay nor a contest needs to be timed.
	Intent Intent
	// Seen is the cached version of the target that the plan was made on. It goes with an Intent.
	Seen runtime.Object
	// Delay is how long the intent must have stood before the steps are taken.
	Delay time.Duration
	// Recheck asks for a new plan after that long, even without an event.
	Recheck time.Duration
	// Expiries has the source Secrets in use that hold a certificate.
	Expiries map[object.Ref]time.Time
	// Next is keys to plan anew because of what this plan has learnt.
	Next Work
}

// Intent is a fingerprint. It is seeded per process and never leaves it.
type Intent uint64

var intentSeed = maphash.MakeSeed()

// IntentOf fingerprints what decides a result.
func IntentOf(parts ...string) Intent {
	var hash maphash.Hash
	hash.SetSeed(intentSeed)
	for _, part := range parts {
		maphash.WriteComparable(&hash, part)
	}
	return Intent(hash.Sum64())
}

// The classes of error that a Write can wrap.
var (
	// ErrOutdated means that the world moved on since the plan was made.
	ErrOutdated = errors.New("planned on an outdated view")
	// ErrRefused means that trying again will not help until someone acts.
	ErrRefused = errors.New("refused")
)
