package sync

import (
	"context"
	"errors"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/commands/adoption"
	"github.com/keyferry/keyferry/internal/commands/explain"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/object"
)

// Explain tells where an object's data comes from and goes to, by the plans that Run would start with.
// With a namespace in to, it tells why that one does or does not get the object.
func Explain(ctx context.Context, objects informers.Objects, ref object.Ref, to string, functions ...Function) (*explain.Explanation, error) {
	recorder := explain.NewRecorder()
	if err := planAll(ctx, functions, recorder.Planned); err != nil {
		return nil, err
	}
	exists := objects.Get(ref) != nil
	if to == "" {
		return recorder.Explain(ref, exists), nil
	}
	reasons := []string{errNothingPushes.Error()}
	if pusher, found := pusherAmong(functions); found {
		reasons = pusher.ExplainSelection(ref, to)
	}
	return recorder.ExplainTo(ref, exists, to, reasons), nil
}

// PlanAdoption lists the objects that block a source's copies, and for those with equal data the write that adopts them.
func PlanAdoption(ctx context.Context, source object.Ref, functions ...Function) (adoption.List, error) {
	pusher, found := pusherAmong(functions)
	if !found {
		return nil, errNothingPushes
	}
	return pusher.PlanAdoption(ctx, source)
}

var errNothingPushes = errors.New("nothing is pushed, since the queue replication is not in --controllers")

// pusher is what the commands ask of the function that makes copies.
type pusher interface {
	ExplainSelection(source object.Ref, namespace string) []string
	PlanAdoption(ctx context.Context, source object.Ref) ([]plan.Blocker, error)
}

func pusherAmong(functions []Function) (found pusher, exists bool) {
	for _, function := range functions {
		if found, exists = function.(pusher); exists {
			break
		}
	}
	return found, exists
}
