// Package fill is the one way in which a Secret or ConfigMap that asks for data gets it. A Producer only
// makes values from sources. Consent, cycles, limits, the ownership of keys, marks and the write are the same for all, and are here.
package fill

import (
	"context"
	"io"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// Producer makes the data of one annotations.Method. Its functions are pure.
type Producer struct {
	Method annotations.Method
	// Check may be nil for a Method that has no sources.
	Check sources.Check
	// Drops returns the keys that it once wrote, and that are to go before any Producer runs. It may be nil.
	Drops func(target *informers.Loaded) []string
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
	// Random gives only zeros while a plan is made. The Producers run once more for the write.
	Random io.Reader
}

// Result is what a Producer wants the target to have.
type Result struct {
	Data object.Data
	// Refusal says why the target stays as it is.
	Refusal *plan.Finding
	// Mark sets the Producer's marks on editable content, also beside a Refusal. It may be nil.
	Mark func(object.Content)
	// PairFrom answers for the certificate and key in the Data, which must not replace good ones if they are bad. It may be nil.
	PairFrom *informers.Loaded
	// KeepsDroppedRoots is that of the plan.
	KeepsDroppedRoots bool
	// IsRandom says that the Data is made from Request.Random.
	IsRandom bool
	// Name is what messages call the Data, such as "the bundle".
	Name string
	// Why is the reason for a write, and Events are sent after one.
	Why      string
	Events   []plan.Event
	Findings []plan.Finding
	// Expiries may add to what the usual keys of the sources tell.
	Expiries plan.Expiries
	// ChangesIn is how long until the Data would differ by itself. It is zero if it never would.
	ChangesIn time.Duration
}

// Memory keeps what a target would lose when someone replaces it. It lasts as long as the process.
type Memory interface {
	Saw(target *informers.Loaded)
	Recall(ctx context.Context, target *informers.Loaded) (Recalled, error)
	// Gone is told that an object is no longer a target.
	Gone(target object.Ref)
}

// Recalled is what a target has had.
type Recalled struct {
	// Data has the keys, with their values if those are kept.
	Data object.Data
	// Unknown has the namespaces that may know of more, and that keyferry cannot read.
	Unknown []string
}

type noMemory struct{}

func (noMemory) Saw(*informers.Loaded)                                       {}
func (noMemory) Recall(context.Context, *informers.Loaded) (Recalled, error) { return Recalled{}, nil }
func (noMemory) Gone(object.Ref)                                             {}
