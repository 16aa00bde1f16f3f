package plan

import (
	"context"
	"errors"

	"github.com/keyferry/keyferry/internal/object"
)

// Blocker is an existing object that has the name of a source's copy.
type Blocker struct {
	Object object.Ref `json:"object"`
	// Obstacle says why keyferry adopt leaves it alone. It is empty if Adopt is set.
	Obstacle string `json:"obstacle,omitempty"`
	// Remark is what to know before adopting it.
	Remark string `json:"remark,omitempty"`
	// Adopt marks the object as the source's copy.
	Adopt func(context.Context) error `json:"-"`
}

// Pusher is what the commands ask of the function that makes copies.
type Pusher interface {
	ExplainSelection(source object.Ref, namespace string) []string
	PlanAdoption(ctx context.Context, source object.Ref) ([]Blocker, error)
}

// PusherAmong fails if that function is off.
func PusherAmong(functions []Function) (Pusher, error) {
	for _, f := range functions {
		if pusher, pushes := f.NewController().(Pusher); pushes {
			return pusher, nil
		}
	}
	return nil, errors.New("nothing is pushed, since the queue replication is not in --controllers")
}

// Skipper is a function that passes over some objects which a user may expect it to write. Only explain tells of them.
type Skipper interface {
	// Skipped returns a note on a source for each such target.
	Skipped() []Finding
}

// ReferenceLister is a function that acts for objects which it never writes, as for a Service. Only explain tells of them.
type ReferenceLister interface {
	// References returns a note on each source that the object refers to.
	References(object.Ref) []Finding
}
