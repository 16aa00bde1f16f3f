package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/internal/model/object"
)

var pendingDeletionsMetric = newPerObject("keyferry_pending_deletions", "Unwanted copies of a source that wait for a delay or are held.", 100)

// ExposePendingDeletions serves the counts by source until the returned function is called.
func (r *Registry) ExposePendingDeletions(bySource func() map[object.Ref]int) (withdraw func()) {
	collector := pendingDeletionsCollector(bySource)
	r.registry.MustRegister(collector)
	return func() { r.registry.Unregister(collector) }
}

type pendingDeletionsCollector func() map[object.Ref]int

func (pendingDeletionsCollector) Describe(descs chan<- *prometheus.Desc) {
	pendingDeletionsMetric.describe(descs)
}

func (bySource pendingDeletionsCollector) Collect(series chan<- prometheus.Metric) {
	// A Secret and a ConfigMap of one name share a series.
	byName := map[types.NamespacedName]int{}
	for source, count := range bySource() {
		byName[types.NamespacedName{Namespace: source.Namespace, Name: source.Name}] += count
	}
	var samples []sample
	for source, count := range byName {
		samples = append(samples, sample{labels: []string{source.Namespace, source.Name}, value: float64(count)})
	}
	pendingDeletionsMetric.collect(series, samples, highestFirst)
}
