package rollback

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/generated"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// This file takes the generated values that a source has lost from the objects that still have them.

// HasLost reports whether a generated key is empty, and the history, which may be nil, has no value for it either.
func HasLost(source *informers.Loaded, h *history.History) bool {
	return len(lostKeys(source, h)) > 0
}

func lostKeys(source *informers.Loaded, h *history.History) (keys []string) {
	for _, g := range source.Rules.Parts().Generated {
		if source.Data[g.Key].Empty() && (h == nil || h.Generated[g.Key].Present.Empty()) {
			keys = append(keys, g.Key)
		}
	}
	return keys
}

// PlanRecovery reads the caches. If from is not empty, only the Secret of that namespace/name counts.
func PlanRecovery(ctx context.Context, objects informers.Objects, finder generated.Finder, source *informers.Loaded, from string) (*Rollback, error) {
	stage, err := sources.StageOf(ctx, objects, source)
	if err != nil {
		return nil, err
	}
	keys := lostKeys(source, stage.History)
	holdings, err := finder.Holdings(ctx, source, keys)
	if err != nil {
		return nil, err
	}
	r := &Rollback{Source: source.Ref(), To: "lost", Content: source.Content().Editable()}
	isFromTargets := false
	for _, key := range keys {
		ofKey := slices.DeleteFunc(slices.Clone(holdings), func(h generated.Holding) bool { return h.Key != key || from != "" && h.In.Path() != from })
		// No tenant can have written the history of the Secret that had this name before.
		if earlier := stage.Earlier; earlier != nil && from == "" && !earlier.Generated[key].Present.Empty() {
			ofKey = []generated.Holding{{Key: key, In: stage.Secret.Ref(), Value: earlier.Generated[key].Present.Value, IsAsItWas: true}}
		} else {
			isFromTargets = true
		}
		value, holders, err := agreeOn(ofKey)
		if err != nil {
			return nil, fmt.Errorf("the key %q of %s cannot be restored, since %w", key, source.Ref(), err)
		}
		r.Added, r.From, r.Content.Data = append(r.Added, key), append(r.From, holders...), r.Content.Data.With(object.Data{key: value})
	}
	r.From = slices.Compact(slices.SortedFunc(slices.Values(r.From), object.Ref.Compare))
	if isFromTargets {
		r.Remarks = []string{"Whoever can edit all of those could have chosen the values."}
	}
	return r, nil
}

// agreeOn returns the one value that all have who hold it as it was.
func agreeOn(holdings []generated.Holding) (value object.Value, holders []object.Ref, err error) {
	var built []object.Ref
	for _, h := range holdings {
		switch {
		case !h.IsAsItWas:
			built = append(built, h.In)
		case len(holders) > 0 && h.Value != value:
			return value, nil, fmt.Errorf("%s and %s have different values; choose with --from=NAMESPACE/NAME", holders[0], h.In)
		default:
			value, holders = h.Value, append(holders, h.In)
		}
	}
	switch {
	case len(holders) > 0:
		return value, holders, nil
	case len(built) > 0:
		return value, nil, fmt.Errorf("it is left only inside what a template or a keystore made of it, in %s; take it from there by hand", plan.NameSome(built))
	}
	return value, nil, errors.New("no target that you can read has it; restore it from a backup, or change keyferry.io/generation to get a new one")
}
