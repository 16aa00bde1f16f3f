// Package fill is the one way in which a Secret or ConfigMap that asks for data gets it. A Producer only
// makes values from sources. Consent, cycles, limits, the ownership of keys, marks and the write are the same for all, and are here.
package fill

import (
	"time"

	"github.com/keyferry/keyferry/internal/data/source"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/loaded"
)

// Producer makes the data of one dialect.Writer. Its functions are pure.
type Producer struct {
	Writer dialect.Writer
	Check  source.Check
	// Produce is called once every source has consented and passed Check.
	Produce func(Request) (Result, error)
}

// Request is all that a Producer may go by.
type Request struct {
	Target *loaded.Object
	Inputs []source.Input
	// Previous is what the Producer last wrote to the target, as far as that is known.
	Previous object.Data
	Now      time.Time
}

// Result is what a Producer wants the target to have.
type Result struct {
	Data object.Data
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

// Memory keeps what a target would lose when someone replaces it. It lasts for one term.
type Memory interface {
	Saw(target *loaded.Object)
	// Recall returns the keys that the target should count as still having.
	Recall(target *loaded.Object) object.Data
	// Gone is told that an object is no longer a target. It returns how soon to tell it again, or zero.
	Gone(target object.Ref) time.Duration
}

type noMemory struct{}

func (noMemory) Saw(*loaded.Object)                {}
func (noMemory) Recall(*loaded.Object) object.Data { return nil }
func (noMemory) Gone(object.Ref) time.Duration     { return 0 }
