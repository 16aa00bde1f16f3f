package plan

import (
	"context"

	"github.com/keyferry/keyferry/internal/model/object"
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
