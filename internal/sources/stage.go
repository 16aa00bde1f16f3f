package sources

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
)

// Stage is one version of a source beside one version of its history.
type Stage struct {
	// Secret has the name of the history. It is nil if nothing has.
	Secret *informers.Loaded
	// History is nil if there is none, or if it is that of an earlier object of the source's name.
	History *history.History
	// Earlier is the history of an earlier object of that name, until it is collected or overwritten.
	Earlier *history.History
	// Obstacle says why the Secret is not to be read as the history, or written.
	Obstacle error

	Present *history.Value
	// Stable is the source with its stable value. It is nil if that is not known, or if the key filters have changed since.
	Stable *informers.Loaded
	// IsStable says that the targets would get the same from the present value, or have had only empty data, so that it is their first.
	IsStable bool
	// Rollout is nil unless the history has one for the present value and order.
	Rollout *history.Rollout

	source *informers.Loaded
}

var errNameTaken = errors.New("another Secret has its name")

// lastStage has the Stage that was last made with a version of a history, which all the source's targets ask for.
var lastStage = informers.MemoizeLoaded(func(*informers.Loaded) (*atomic.Pointer[Stage], error) { return &atomic.Pointer[Stage]{}, nil })

var presentValue = informers.MemoizeLoaded(func(o *informers.Loaded) (*history.Value, error) {
	value := history.ValueOf(o.Data, o.Rules.Filters)
	value.Forward = o.Rules.Forward
	return value, nil
})

// StageOf reads the source's history.
func StageOf(ctx context.Context, objects informers.Objects, source *informers.Loaded) (*Stage, error) {
	present, _ := presentValue(source)
	cached := objects.Alive(annotations.HistoryRef(source.Ref()))
	switch {
	case cached == nil:
		return &Stage{Present: present}, nil
	case cached.Rules.HistoryOf == nil || cached.HasTooManyFields():
		return &Stage{Present: present, Obstacle: errNameTaken}, nil
	}
	secret, err := objects.Load(ctx, cached)
	if err != nil {
		return nil, err
	}
	last, _ := lastStage(secret)
	if stage := last.Load(); stage != nil && stage.source.Object == source.Object {
		return stage, nil
	}
	stage := newStage(source, secret, present)
	last.Store(stage)
	return stage, nil
}

func newStage(source, secret *informers.Loaded, present *history.Value) *Stage {
	s := &Stage{Secret: secret, Present: present, source: source}
	h, err := history.Decode(secret.Data)
	if s.Obstacle = err; err != nil || h.Source != source.UID {
		s.Earlier = h
		return s
	}
	s.History = h

	if h.Stable != nil && history.ValueOf(h.Stable.Data, source.Rules.Filters).Filter == h.Stable.Filter {
		stable := source.WithEarlierData(h.Stable.Data)
		if exported, err := Export(stable); err == nil {
			offered, err := Export(source)
			isForwardedAlike := h.Stable.Forward == present.Forward || h.Stable.Forward == "" || present.Forward == ""
			s.Stable, s.IsStable = stable, err == nil && (maps.Equal(exported, offered) && isForwardedAlike || exported.IsBlank())
		}
	}
	if r, order := h.Rollout, source.Rules.Waves; r != nil && order != nil && r.Open < order.Count() && r.Value == present.Digest() && r.Order == history.DigestOf(order.Order()) {
		s.Rollout = r
	}
	return s
}

// ReadHistory reads a source and its history from the API server, for a command whose caches have not started. Each is nil if there is none.
func ReadHistory(ctx context.Context, objects informers.Objects, ref object.Ref) (*informers.Loaded, *history.History, error) {
	source, err := objects.Read(ctx, ref)
	if err != nil || source == nil {
		return nil, nil, err
	}
	kept, err := objects.Read(ctx, annotations.HistoryRef(ref))
	if err != nil || kept == nil || kept.Rules.HistoryOf == nil {
		return source, nil, err
	}
	stage := newStage(source, kept, history.ValueOf(source.Data, source.Rules.Filters))
	if stage.Obstacle != nil {
		return nil, nil, fmt.Errorf("%s cannot be read, since %w", kept.Ref(), stage.Obstacle)
	}
	return source, stage.History, nil
}

// KeepsValues reports whether there is a history that has begun to record the source's values.
func (s *Stage) KeepsValues() bool {
	return s.History != nil && s.History.KeepsValues
}

// isUnwritable reports whether the history is known not to follow that cached version of the source.
func (s *Stage) isUnwritable(source *informers.Object) bool {
	return s.Obstacle != nil || WasRefused(source, annotations.HistoryRef(source.Ref()))
}

// refusals has the objects that could not be written for one version of a source: its targets, and its history.
var refusals = informers.Memoize(func(*informers.Object) (*sync.Map, error) { return &sync.Map{}, nil })

// NoteRefusal records that the API server will not let keyferry write the target, so that the source's waves need not wait for it.
func NoteRefusal(source *informers.Object, target object.Ref) {
	if source.Rules.HasWaves() {
		refused, _ := refusals(source)
		refused.Store(target, true)
	}
}

// WasRefused reports whether NoteRefusal was called for this version of the source.
func WasRefused(source *informers.Object, target object.Ref) bool {
	refused, _ := refusals(source)
	_, isRefused := refused.Load(target)
	return isRefused
}
