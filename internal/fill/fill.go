// Package fill is the one way in which a Secret or ConfigMap that asks for data gets it. A Producer only
// makes values from sources. Consent, cycles, limits, the ownership of keys, marks and the write are the same for all, and are here.
package fill

import (
	"context"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/generated"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/metrics"
)

// Producer makes the data of one annotations.Method. Its functions are pure.
type Producer struct {
	Method annotations.Method
	// Check may be nil for a Method that has no sources.
	Check sources.Check
	// Drops returns the keys that it once wrote, and that are to go before any Producer runs. It may be nil.
	Drops func(target *informers.Loaded) []string
	// Made reports whether a value that no mark lists can only be its own work, from before it had a mark. It may be nil.
	Made func(object.Value) bool
	// Produce is called once every source has consented and passed Check.
	Produce func(Request) (Result, error)
}

// Request is all that a Producer may go by.
type Request struct {
	Target *informers.Loaded
	Inputs []sources.Input
	// Data is what the target has, with what the Producers before this one have made. Previous is the part that this one last wrote.
	Data, Previous object.Data
	Recalled       Recalled
	Now            time.Time
}

// Result is what a Producer wants the target to have.
type Result struct {
	Data object.Data
	// Refusal says why the target stays as it is.
	Refusal *plan.Finding
	// Mark sets any marks besides the list of the Producer's keys on editable content, also beside a Refusal. It may be nil.
	Mark func(object.Content)
	// PairFrom answers for the certificate and key in the Data, which must not replace good ones if they are bad. It may be nil.
	PairFrom *informers.Loaded
	// Hollow has the keys that are not empty, and were made from a value that is. A URL without its password has lost that as surely as an empty key has.
	Hollow []string
	// KeepsDroppedRoots is that of the plan.
	KeepsDroppedRoots bool

	// Name is what messages call the Data, such as "the bundle". Remedy is the advice if that does not fit the target's type, and may be empty.
	Name, Remedy string
	// Why is the reason for a write, and Events are sent after one.
	Why      string
	Events   []plan.Event
	Findings []plan.Finding
	// Expiries take the place of what the usual keys of the same sources tell.
	Expiries metrics.Gauges
	// ChangesIn is how long until the Data would differ by itself. It is zero if it never would.
	ChangesIn time.Duration
}

// Recall finds what a target has had, and may have lost when someone replaced it. The inputs are those of all its Fills.
type Recall func(ctx context.Context, target *informers.Loaded, inputs []sources.Input) (Recalled, error)

// Recalled is what a Recall has found.
type Recalled struct {
	// Bundle is the certificates that an overlap starts from.
	Bundle object.Value
	// Generated is nil unless the target has generated keys.
	Generated *generated.State
}
