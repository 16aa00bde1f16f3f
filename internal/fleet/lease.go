package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

const (
	// RenewalPeriod is how often a spoke reports when nothing changes.
	RenewalPeriod = time.Minute
	// Freshness is how long a report counts as evidence.
	Freshness = 3 * RenewalPeriod
)

// The managers of a Lease's fields. Each has an entry in managedFields, with a time that the hub's API server sets.
const (
	SpokeManager  = "keyferry"
	RivalManager  = "keyferry-rival"
	ResumeManager = "keyferry-resume"
)

// Status is what a cluster's Lease says. No time in it is by the spoke's clock, so a spoke with a wrong clock is judged like any other.
type Status struct {
	// Report is nil if there is none, or if Err says what is wrong with it.
	Report *Report
	Err    error
	// Renewed is when the spoke last reported, and Contested when a second cluster last found the Lease taken. Each is zero if that has not happened.
	Renewed, Contested time.Time
	// offset is how far the hub's clock is ahead of the spoke's.
	offset time.Duration
}

// StatusOf reads a Lease.
func StatusOf(lease *coordinationv1.Lease) Status {
	s := Status{Renewed: lastWritten(lease, "renewTime"), Contested: lastWritten(lease, annotations.RivalMark)}
	if text, hasReport := lease.Annotations[annotations.ReportMark]; hasReport {
		s.Report, s.Err = Decode(text)
	}
	if lease.Spec.RenewTime != nil {
		s.offset = s.Renewed.Sub(lease.Spec.RenewTime.Truncate(time.Second))
	}
	return s
}

// lastWritten goes by the manager that owns the field, so that an edit to another field makes no old report look new.
func lastWritten(lease *coordinationv1.Lease, field string) (at time.Time) {
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.FieldsV1 != nil && entry.Time.After(at) && strings.Contains(entry.FieldsV1.GetRawString(), `"f:`+field+`"`) {
			at = entry.Time.UTC()
		}
	}
	return at
}

// IsContested reports whether two clusters use the credential now.
func (s Status) IsContested(now time.Time) bool {
	return now.Sub(s.Contested) < Freshness
}

// Silence says why the report is no evidence, or returns nil. It continues a sentence about the cluster.
func (s Status) Silence(now time.Time) error {
	switch age := now.Sub(s.Renewed); {
	case s.Err != nil:
		return fmt.Errorf("has a report that %w", s.Err)
	case s.Report == nil || s.Renewed.IsZero():
		return errors.New("has never reported")
	case s.IsContested(now):
		return errors.New("shares its credential with another cluster")
	// A client may write managedFields, and must not make one report last for ever.
	case age >= Freshness || age < -RenewalPeriod:
		return fmt.Errorf("last reported at %s", s.Renewed.Format(time.RFC3339))
	}
	return nil
}

// Of returns what the report says about that version of a copy. A cluster that has not seen the version is delivering, unless it is blocked or held.
func (s Status) Of(hubCopy object.Ref, uid types.UID, version string) Entry {
	entry := cmp.Or(s.Report, &Report{}).Entries[NameOf(hubCopy)]
	switch {
	case entry.UID == uid && entry.Version == version:
		return entry
	case entry.Version == "" && entry.Reason != "":
		return Entry{Progress: entry.Progress}
	}
	return Entry{Progress: Progress{State: Delivering}}
}

// Changed is the entry's time by the hub's clock. It is no later than the report.
func (s Status) Changed(entry Entry) time.Time {
	if entry.Changed == 0 {
		return time.Time{}
	}
	return slices.MinFunc([]time.Time{time.Unix(entry.Changed, 0).Add(s.offset), s.Renewed}, time.Time.Compare)
}
