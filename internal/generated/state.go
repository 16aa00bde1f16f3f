// Package generated says what the generated keys of a Secret are to hold. The queue rotation draws a value and records it in the history.
// Only then does the queue propagation put it into the Secret, so the history can always put it back. Both go by the State that is found here.
package generated

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/sources"
)

// LossPeriod is how often a State that IsBlocked is found again. No event tells the Secret that a holder is gone, or that a namespace can be read.
const LossPeriod = 10 * time.Second

// State is one version of a Secret beside one version of its history.
type State struct {
	source *informers.Loaded
	// Records has each key of generate that has a value, in the Secret or in the history. What the Secret holds is taken in.
	Records map[string]history.Generated
	// lastGeneration is what the Secret's values were made for, and drawnFor what the pending ones were.
	lastGeneration, drawnFor string

	// Lost has the keys that have had a value which neither the Secret nor its history has.
	Lost []string
	// Holder may still have one of those values. It is zero if only the Secret's mark tells of them.
	Holder object.Ref
	// Unknown has the namespaces that may hold the value of an empty key, and that keyferry cannot read.
	Unknown []string
}

// StateOf looks at other objects only for a key that has no value, and no mark or record either.
func (f Finder) StateOf(ctx context.Context, source *informers.Loaded, stage *sources.Stage, now time.Time) (*State, error) {
	stored, earlier := cmp.Or(stage.History, &history.History{}), cmp.Or(stage.Earlier, &history.History{})
	s := &State{source: source, Records: map[string]history.Generated{}, lastGeneration: annotations.LastGeneration(source.Content(), stored.Generation), drawnFor: stored.Generation}
	marked := annotations.GeneratedKeys(source.Content())
	// The garbage collector is about to delete a history that still has an owner. Someone has kept one that has none.
	isOrphaned := stage.Earlier != nil && len(stage.Secret.OwnerReferences) == 0
	var doubtful []string
	for _, g := range source.Rules.Parts().Generated {
		record, value := stored.Generated[g.Key], source.Data[g.Key]
		// A Secret that was restored from a backup has a new UID.
		if restored := earlier.Generated[g.Key]; restored.Present.Value == value {
			record = cmp.Or(record, restored)
		}
		switch record = withValue(record, value, source.Created(), now); {
		case !record.Present.Empty():
			s.Records[g.Key] = record
		case s.isRenewal():
		case isOrphaned && !earlier.Generated[g.Key].Present.Empty():
			s.Lost, s.Holder = append(s.Lost, g.Key), stage.Secret.Ref()
		case slices.Contains(marked, g.Key):
			s.Lost = append(s.Lost, g.Key)
		default:
			doubtful = append(doubtful, g.Key)
		}
	}
	if len(doubtful)+len(s.Lost) == 0 {
		return s, nil
	}
	// A Secret that knows of other generated keys has merely been given one more.
	return s, f.findLoss(ctx, s, doubtful, len(marked)+len(stored.Generated) == 0)
}

// withValue returns the record of a key as it is once the Secret's value is taken in. A value that keyferry did not draw is the owner's choice, and becomes the present one.
func withValue(g history.Generated, value object.Value, created, now time.Time) history.Generated {
	g.UnlistedSince = time.Time{}
	switch {
	case value.Empty(), g.IsPending() && value == g.Previous.Value:
	case g.Present.Empty():
		// Nothing tells its age, and it is no older than the Secret.
		g.Present.Value, g.Since = value, created.UTC()
	case g.IsPending():
		g.Present.Value, g.Since = value, now.UTC()
	case value != g.Present.Value:
		g.Previous, g.Present.Value, g.Since = g.Present, value, now.UTC()
	}
	return g
}

// isRenewal reports whether generation has changed, and the Secret does not have its new values yet.
func (s *State) isRenewal() bool {
	return s.source.Rules.Parts().AsksForNewValues(s.lastGeneration)
}

// Generation is what the Secret's mark and its history are to say once the values are there.
func (s *State) Generation() string {
	return s.source.Rules.Parts().Generation(s.lastGeneration)
}

// IsBlocked reports whether no value may be drawn, since an earlier one may still be in use.
func (s *State) IsBlocked() bool {
	return len(s.Lost)+len(s.Unknown) > 0
}

// Undrawn returns the keys that need a new value which the history does not have yet, and why. It leaves the schedule aside.
func (s *State) Undrawn() (keys []annotations.Generated, because string) {
	all := s.source.Rules.Parts().Generated
	isDrawn := s.drawnFor == s.Generation() && !slices.ContainsFunc(all, func(g annotations.Generated) bool { return !s.Records[g.Key].IsPending() })
	if s.isRenewal() && !isDrawn {
		return all, "keyferry.io/generation has changed, so the keys get new values, also if it was changed back; keyferry rollback restores earlier ones"
	}
	return slices.DeleteFunc(slices.Clone(all), func(g annotations.Generated) bool { return !s.Records[g.Key].Present.Empty() }), "a key that is to be generated has no value"
}

// Since is when the Secret got the oldest of its values. It is zero while it is still to get any.
func (s *State) Since() time.Time {
	var times []time.Time
	for _, g := range s.source.Rules.Parts().Generated {
		times = append(times, s.Records[g.Key].Since)
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// Due is when rotate-every asks for new values, or zero. Each Secret is up to a tenth early, so that those created together spread out, and its UID says by how much, so that every leader agrees.
func (s *State) Due() time.Time {
	period := s.source.Rules.Parts().RotateEvery
	if period == 0 || s.Since().IsZero() {
		return time.Time{}
	}
	hash := sha256.Sum256([]byte(s.source.UID))
	share := float64(binary.BigEndian.Uint32(hash[:])) / (1 << 32)
	return s.Since().Add(period - time.Duration(share*float64(period/10)))
}

// Values returns what each key is to hold, and what it held before that. At first the two are the same.
func (s *State) Values() (present, previous object.Data) {
	present, previous = object.Data{}, object.Data{}
	for key, g := range s.Records {
		present[key], previous[key] = g.Present.Value, cmp.Or(g.Previous.Value, g.Present.Value)
	}
	return present, previous
}
