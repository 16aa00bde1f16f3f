package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/internal/object"
)

var (
	pendingDeletionsMetric = newPerObject("keyferry_pending_deletions", "Unwanted copies of a source that wait for a delay or are held.", 100)
	waitingCopiesMetric    = newPerObject("keyferry_waiting_copies", "Copies of a source that wait for their wave.", 100)
)

// ExposePendingDeletions serves the counts by source until the returned function is called.
func (r *Registry) ExposePendingDeletions(bySource func() map[object.Ref]int) (withdraw func()) {
	return r.exposeCounts(countsCollector{pendingDeletionsMetric, bySource})
}

// ExposeWaitingCopies serves the counts by source until the returned function is called.
func (r *Registry) ExposeWaitingCopies(bySource func() map[object.Ref]int) (withdraw func()) {
	return r.exposeCounts(countsCollector{waitingCopiesMetric, bySource})
}

func (r *Registry) exposeCounts(collector countsCollector) (withdraw func()) {
	r.registry.MustRegister(collector)
	return func() { r.registry.Unregister(collector) }
}

type countsCollector struct {
	metric   perObject
	bySource func() map[object.Ref]int
}

func (c countsCollector) Describe(descs chan<- *prometheus.Desc) {
	c.metric.describe(descs)
}

func (c countsCollector) Collect(series chan<- prometheus.Metric) {
	// A Secret and a ConfigMap of one name share a series.
	byName := map[types.NamespacedName]int{}
	for source, count := range c.bySource() {
		byName[types.NamespacedName{Namespace: source.Namespace, Name: source.Name}] += count
	}
	var samples []sample
	for source, count := range byName {
		samples = append(samples, sample{labels: []string{source.Namespace, source.Name}, value: float64(count)})
	}
	c.metric.collect(series, samples, highestFirst)
}
