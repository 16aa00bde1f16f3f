package annotations

import (
	"cmp"
	"time"
)

// DeletionPolicy says what becomes of a copy that is no longer wanted.
type DeletionPolicy string

// The deletion policies.
const (
	Delete DeletionPolicy = "Delete"
	Keep   DeletionPolicy = "Keep"
)

// Delay is a duration that may be unstated.
type Delay struct {
	Duration time.Duration
	Stated   bool
}

// Retention says how long an unwanted copy stays. Each part may be unstated.
type Retention struct {
	Policy DeletionPolicy
	Delay  Delay
	// MissingSourceDelay takes the place of Delay while the source does not exist.
	MissingSourceDelay Delay
}

// Or fills in what r leaves unstated.
func (r Retention) Or(fallback Retention) Retention {
	return Retention{
		Policy:             cmp.Or(r.Policy, fallback.Policy),
		Delay:              cmp.Or(r.Delay, fallback.Delay),
		MissingSourceDelay: cmp.Or(r.MissingSourceDelay, fallback.MissingSourceDelay),
	}
}

func readRetention(r *reader) Retention {
	const activity = Pushing | Retaining
	var retention Retention
	retention.Policy, _ = read(r, activity, deletionPolicyKey, parsePolicy)
	retention.Delay, _ = read(r, activity, deletionDelayKey, parseDelay)
	retention.MissingSourceDelay, _ = read(r, activity, missingSourceDelayKey, parseDelay)
	return retention
}

// FinalRetention is what applies to the copies if this is the last version of their source.
// A policy or delay that cannot be read counts as Keep, so that no data is lost.
func (r *Rules) FinalRetention() Retention {
	if r.HasOwnError(Retaining) {
		return Retention{Policy: Keep}
	}
	return r.Retention
}
