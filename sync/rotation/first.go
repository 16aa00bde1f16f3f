package rotation

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// This file finds the stable value of a source that has no history, as after an upgrade or when it was created again. It is pure.

// firstStable returns the value that the last wave has, or the present one if no target has any other. It is nil if the targets do not tell.
func (s *survey) firstStable() *history.Value {
	last := s.lastWave()
	if last.count(plan.HoldsOffered) > 0 && last.count(plan.HoldsOther) == 0 || !s.mayHoldOtherValue() {
		return s.Present
	}

	// A tenant can write anything into its own copy, so every copy in the wave must agree.
	var agreed object.Data
	for _, t := range last.targets {
		data, isCopy := s.copies[t.Ref]
		switch {
		case t.holding == plan.NotCompared, t.isIndirect, t.holding == plan.HoldsOther && !isCopy:
		case t.holding != plan.HoldsOther, agreed != nil && !maps.Equal(agreed, data):
			return nil
		default:
			agreed = data
		}
	}
	if agreed == nil {
		return nil
	}
	value := history.ValueOf(unfiltered(agreed, s.source), s.source.Rules.Filters)
	value.IsFromCopies = true
	return value
}

func (s *survey) mayHoldOtherValue() bool {
	exported, _ := sources.Export(s.source)
	compared := sets.New[object.Ref]()
	for _, w := range s.waves {
		if w.count(plan.HoldsOther)+len(w.unknown) > 0 {
			return true
		}
		for _, t := range w.targets {
			if t.holding != plan.NotCompared {
				compared.Insert(t.Ref)
			}
		}
	}
	// A slip in replicate-to may hide the copies for a moment.
	for ref, data := range s.copies {
		if !compared.Has(ref) && !maps.Equal(data, exported) {
			return true
		}
	}
	return false
}

// unfiltered returns the data that the source must have had to give a copy this data. The keys that its filters withhold stay as they are now.
func unfiltered(copied object.Data, source *informers.Loaded) object.Data {
	filters := source.Rules.Filters
	data := object.Data{}
	for key, value := range source.Data {
		if len(annotations.OutputsOf(key, filters...)) == 0 {
			data[key] = value
		}
	}
	for name, value := range copied {
		keys := annotations.InputsOf(name, filters...)
		i := slices.IndexFunc(keys, func(key string) bool { return !source.Data[key].Empty() })
		if len(keys) > 0 {
			data[keys[max(i, 0)]] = value
		}
	}
	return data
}

// lastWave returns the last that has a target which could be compared.
func (s *survey) lastWave() wave {
	for _, w := range slices.Backward(s.waves) {
		if slices.ContainsFunc(w.targets, func(t target) bool { return t.holding != plan.NotCompared }) {
			return w
		}
	}
	return wave{}
}

// count leaves the indirect targets out.
func (w wave) count(holding plan.Holding) (count int) {
	for _, t := range w.targets {
		if t.holding == holding && !t.isIndirect {
			count++
		}
	}
	return count
}

func (w wave) isEmpty() bool {
	return len(w.targets)+len(w.unknown) == 0
}
