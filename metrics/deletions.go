package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/keyferry/keyferry/internal/object"
)

var pendingDeletionsDesc = prometheus.NewDesc("keyferry_pending_deletions",
	"Unwanted copies of a source that wait for a delay or are held.", []string{"namespace", "name"}, nil)

// ExposePendingDeletions serves the counts by source until the returned function is called.
func (r *Registry) ExposePendingDeletions(bySource func() map[object.Ref]int) (withdraw func()) {
	collector := pendingDeletionsCollector(bySource)
	r.registry.MustRegister(collector)
	return func() { r.registry.Unregister(collector) }
}

type pendingDeletionsCollector func() map[object.Ref]int

func (pendingDeletionsCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- pendingDeletionsDesc
}

func (bySource pendingDeletionsCollector) Collect(series chan<- prometheus.Metric) {
	// A Secret and a ConfigMap of one name share a series.
	byName := map[object.Ref]int{}
	for source, count := range bySource() {
		source.Kind = ""
		byName[source] += count
	}
	for source, count := range byName {
		series <- prometheus.MustNewConstMetric(pendingDeletionsDesc, prometheus.GaugeValue, float64(count), source.Namespace, source.Name)
	}
}
