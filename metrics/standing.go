package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keyferry/keyferry/internal/object"
)

var (
	blockedDesc = prometheus.NewDesc("keyferry_blocked",
		"1 for each object with a standing Warning.", []string{"queue", "reason", "namespace", "name"}, nil)
	expiryDesc = prometheus.NewDesc("keyferry_certificate_expiry_timestamp_seconds",
		"When the first certificate of a source Secret in use expires.", []string{"namespace", "name"}, nil)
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
	descs <- blockedDesc
	descs <- expiryDesc
}

func (c standingCollector) Collect(series chan<- prometheus.Metric) {
	for b := range c.state.Blocked() {
		series <- prometheus.MustNewConstMetric(blockedDesc, prometheus.GaugeValue, 1, b.Queue, b.Reason, b.Namespace, b.Name)
	}
	for secret, expiry := range c.state.Expiries() {
		series <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(expiry.Unix()), secret.Namespace, secret.Name)
	}
}
