package metrics

import (
	"time"

	"github.com/keyferry/keyferry/internal/object"
)

// maxSeries bounds each metric that is about objects, because tenants decide how many objects there are.
const maxSeries = 10_000

// ObjectGauge is a metric with a value for each of some objects. The objects of one kind and namespace
// share a series, since /metrics has no authentication. With --metrics-object-names, those of one name do.
type ObjectGauge struct {
	name, help      string
	labels          []string
	maxPerNamespace int
	// isTime says that a shared series has the earliest value, and not the sum.
	isTime bool
}

// The gauges. docs/operations.md describes them.
var (
	Blocked          = &ObjectGauge{"keyferry_blocked", "Objects with a standing Warning.", []string{"queue", "reason"}, 100, false}
	PendingDeletions = &ObjectGauge{"keyferry_pending_deletions", "Unwanted copies of a source that wait for a delay or are held.", nil, 100, false}
	WaitingCopies    = &ObjectGauge{"keyferry_waiting_copies", "Copies of a source that wait for their wave.", nil, 100, false}
	Expiry           = &ObjectGauge{"keyferry_certificate_expiry_timestamp_seconds", "When the first certificate of a source in use expires.", nil, 1000, true}
	Renewal          = &ObjectGauge{"keyferry_certificate_renewal_timestamp_seconds", "When an issued certificate, or the service CA, is due to be renewed.", nil, 1000, true}
	LastRotation     = &ObjectGauge{"keyferry_last_rotation_timestamp_seconds", "When a Secret got its generated values.", nil, 1000, true}
	NextRotation     = &ObjectGauge{"keyferry_next_rotation_timestamp_seconds", "When a Secret with a schedule is due to get new values.", nil, 1000, true}
	Report           = &ObjectGauge{"keyferry_cluster_report_timestamp_seconds", "When a cluster last reported to its hub.", nil, maxSeries, true}
)

// Series is one object's part in a gauge. Only Blocked has a Queue and a Reason.
type Series struct {
	Gauge         *ObjectGauge
	Object        object.Ref
	Queue, Reason string
}

// Gauges has the values of some series. A time is in seconds since 1970.
type Gauges map[Series]float64

// Add sums two counts for one series, and of two times keeps the earlier. It makes the map if that is nil.
func (g *Gauges) Add(series Series, value float64) {
	if *g == nil {
		*g = Gauges{}
	}
	if known, isKnown := (*g)[series]; isKnown {
		value = series.Gauge.merge(known, value)
	}
	(*g)[series] = value
}

// AddAll is Add for each of the others.
func (g *Gauges) AddAll(others Gauges) {
	for series, value := range others {
		g.Add(series, value)
	}
}

// AddCount is Add for a count. Zero makes no series.
func (g *Gauges) AddCount(gauge *ObjectGauge, o object.Ref, count int) {
	if count != 0 {
		g.Add(Series{Gauge: gauge, Object: o}, float64(count))
	}
}

// AddTime is Add for a time. The zero time makes no series.
func (g *Gauges) AddTime(gauge *ObjectGauge, o object.Ref, t time.Time) {
	if !t.IsZero() {
		g.Add(Series{Gauge: gauge, Object: o}, float64(t.Unix()))
	}
}

// Times returns the objects that have a time in the gauge, with those times.
func (g Gauges) Times(gauge *ObjectGauge) map[object.Ref]time.Time {
	times := map[object.Ref]time.Time{}
	for series, seconds := range g {
		if series.Gauge == gauge {
			times[series.Object] = time.Unix(int64(seconds), 0)
		}
	}
	return times
}

func (g *ObjectGauge) merge(a, b float64) float64 {
	if g.isTime {
		return min(a, b)
	}
	return a + b
}
