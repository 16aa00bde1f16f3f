package rotation

import (
	"cmp"
	"maps"
	"reflect"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/generated"
	"github.com/keyferry/keyferry/internal/history"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// This file says which generated values the history is to hold next. It is pure, but for the values that it draws.

// generate takes a state that is not blocked, or nil for a source that generates nothing.
func (d *decision) generate(source *informers.Loaded, stage *sources.Stage, state *generated.State, now time.Time) {
	stored := d.next.Generated
	next := map[string]history.Generated{}
	for key, record := range stored {
		record.UnlistedSince = cmp.Or(record.UnlistedSince, now)
		if left := record.UnlistedSince.Add(keptUnneeded).Sub(now); left > 0 {
			next[key], d.recheck = record, plan.Sooner(d.recheck, left)
		}
	}
	why := plan.Because(plan.NotRecorded, "the history does not say which generated values the source has now")
	if state != nil {
		d.rotated, d.due = state.Since(), state.Due()
		keys, because := state.Undrawn()
		if len(keys) == 0 && d.isOnSchedule(source, stage, now) {
			keys, because = source.Rules.Parts().Generated, "the values are as old as keyferry.io/rotate-every allows"
		}
		if len(keys) > 0 {
			state.Draw(keys)
			why = plan.Because(plan.NewValues, "%s", because)
		}
		maps.Copy(next, state.Records)
		d.next.Generation = state.Generation()
	}
	if !reflect.DeepEqual(next, stored) && len(next)+len(stored) > 0 {
		d.next.Generated, d.why = next, why
	}
}

// isOnSchedule reports whether new values are due now, and says in a note when they are. They wait until the present ones are everywhere.
func (d *decision) isOnSchedule(source *informers.Loaded, stage *sources.Stage, now time.Time) bool {
	if d.due.IsZero() {
		return false
	}
	_, unusable := sources.Export(source)
	text := "it gets new values at " + d.due.Format(time.RFC3339)
	switch {
	case now.Before(d.due):
		d.recheck = plan.Sooner(d.recheck, d.due.Sub(now))
	case unusable != nil || source.Rules.Err(annotations.Rotating) != nil:
		text = "new values are due, and wait until the source's targets can get them"
	case source.Rules.HasWaves() && !stage.IsStable:
		text = "new values are due, and wait until the present ones have passed every wave"
	default:
		return true
	}
	d.findings = append(d.findings, plan.About(source).Note(plan.Schedule, "it has had its generated values since %s; %s", d.rotated.Format(time.RFC3339), text).At(annotations.RotateEveryAnnotation))
	return false
}
