package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keyferry/keyferry/internal/object"
)

var renewalMetric = newPerObject("keyferry_certificate_renewal_timestamp_seconds", "When an issued certificate, or the service CA, is due to be renewed.", 1000)

// ExposeRenewals serves the times by Secret until the returned function is called.
func (r *Registry) ExposeRenewals(bySecret func() map[object.Ref]time.Time) (withdraw func()) {
	collector := renewalsCollector(bySecret)
	r.registry.MustRegister(collector)
	return func() { r.registry.Unregister(collector) }
}

type renewalsCollector func() map[object.Ref]time.Time

func (renewalsCollector) Describe(descs chan<- *prometheus.Desc) {
	renewalMetric.describe(descs)
}

func (bySecret renewalsCollector) Collect(series chan<- prometheus.Metric) {
	var samples []sample
	for secret, due := range bySecret() {
		samples = append(samples, sample{labels: []string{secret.Namespace, secret.Name}, value: float64(due.Unix())})
	}
	renewalMetric.collect(series, samples, lowestFirst)
}
