package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/internal/object"
)

var (
	blockedMetric = newPerObject("keyferry_blocked", "1 for each object with a standing Warning.", 100, "queue", "reason")
	expiryMetric  = newPerObject("keyferry_certificate_expiry_timestamp_seconds", "When the first certificate of a source in use expires.", 1000)
)

// Blocked identifies a series of keyferry_blocked.
type Blocked struct {
	Queue, Reason, Namespace, Name string
}

// Standing is state that is read at each scrape, so that a series goes with its cause.
type Standing interface {
	Blocked() map[Blocked]bool
	Expiries() map[object.Ref]time.Time
}

// Expose serves the state until the returned function is called.
func (r *Registry) Expose(state Standing) (withdraw func()) {
	collector := standingCollector{state}
	r.registry.MustRegister(collector)
	return func() { r.registry.Unregister(collector) }
}

type standingCollector struct {
	state Standing
}

func (standingCollector) Describe(descs chan<- *prometheus.Desc) {
	blockedMetric.describe(descs)
	expiryMetric.describe(descs)
}

func (c standingCollector) Collect(series chan<- prometheus.Metric) {
	var blocked, expiries []sample
	for b := range c.state.Blocked() {
		blocked = append(blocked, sample{labels: []string{b.Namespace, b.Name, b.Queue, b.Reason}, value: 1})
	}
	blockedMetric.collect(series, blocked, highestFirst)
	// A Secret and a ConfigMap of one name share a series.
	byName := map[types.NamespacedName]time.Time{}
	for source, expiry := range c.state.Expiries() {
		name := types.NamespacedName{Namespace: source.Namespace, Name: source.Name}
		if other, isTaken := byName[name]; !isTaken || expiry.Before(other) {
			byName[name] = expiry
		}
	}
	for source, expiry := range byName {
		expiries = append(expiries, sample{labels: []string{source.Namespace, source.Name}, value: float64(expiry.Unix())})
	}
	expiryMetric.collect(series, expiries, lowestFirst)
}
