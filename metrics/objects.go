package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keyferry/keyferry/internal/object"
)

// maxSeries bounds each metric that is about objects, because tenants decide how many objects there are.
const maxSeries = 10_000

// objectNamespaceLabel repeats the label "namespace", which some Prometheus setups overwrite with the namespace of keyferry's pod.
const objectNamespaceLabel = "object_namespace"

// ObjectGauge is a metric with a value for each of some objects. The objects of one kind and namespace
// share a series, since /metrics has no authentication. With --metrics-object-names, those of one name do.
type ObjectGauge struct {
	name, help      string
	labels          []string
	maxPerNamespace int
	// isTime says that a shared series has the earliest value, and not the sum.
	isTime bool
}

// The gauges. docs/monitoring.md describes them.
var (
	Blocked          = &ObjectGauge{"keyferry_blocked", "Objects with a standing Warning.", []string{"queue", "reason"}, 100, false}
	PendingDeletions = &ObjectGauge{"keyferry_pending_deletions", "Unwanted copies of a source that wait for a delay or are held.", nil, 100, false}
	WaitingCopies    = &ObjectGauge{"keyferry_waiting_copies", "Copies of a source that wait for their wave.", nil, 100, false}
	Expiry           = &ObjectGauge{"keyferry_certificate_expiry_timestamp_seconds", "When the first certificate of a source in use expires.", nil, 1000, true}
	Renewal          = &ObjectGauge{"keyferry_certificate_renewal_timestamp_seconds", "When an issued certificate, or the service CA, is due to be renewed.", nil, 1000, true}
	LastRotation     = &ObjectGauge{"keyferry_last_rotation_timestamp_seconds", "When a Secret got its generated values.", nil, 1000, true}
	NextRotation     = &ObjectGauge{"keyferry_next_rotation_timestamp_seconds", "When a Secret with a schedule is due to get new values.", nil, 1000, true}
	Report           = &ObjectGauge{"keyferry_cluster_report_timestamp_seconds", "When a cluster last reported to its hub.", nil, 1, true}
)

// Sample is the value of one object. Only Blocked has a Queue and a Reason.
type Sample struct {
	Object        object.Ref
	Queue, Reason string
	Value         float64
}

// Expose reads the samples at each scrape, so that a series goes with its cause, until the returned function is called.
func (r *Registry) Expose(gauges map[*ObjectGauge]func() []Sample) (withdraw func()) {
	var collectors []prometheus.Collector
	for gauge, samples := range gauges {
		collectors = append(collectors, newObjectCollector(gauge, samples, r.hasObjectNames))
	}
	r.registry.MustRegister(collectors...)
	return func() {
		for _, collector := range collectors {
			r.registry.Unregister(collector)
		}
	}
}

type objectCollector struct {
	*ObjectGauge
	samples       func() []Sample
	hasNames      bool
	desc, omitted *prometheus.Desc
}

func newObjectCollector(gauge *ObjectGauge, samples func() []Sample, hasNames bool) objectCollector {
	which := "kind"
	if hasNames {
		which = "name"
	}
	return objectCollector{
		ObjectGauge: gauge, samples: samples, hasNames: hasNames,
		desc:    prometheus.NewDesc(gauge.name, gauge.help, slices.Concat([]string{"namespace", objectNamespaceLabel, which}, gauge.labels), nil),
		omitted: prometheus.NewDesc("keyferry_omitted_series", "Series that a metric leaves out, because there are too many.", nil, prometheus.Labels{"metric": gauge.name}),
	}
}

func (c objectCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- c.desc
	descs <- c.omitted
}

// labelValues are in the order of the collector's desc.
type labelValues [5]string

type series struct {
	labels labelValues
	value  float64
	// rank is the position of the series within its namespace.
	rank int
}

func (c objectCollector) labelsOf(s Sample) labelValues {
	namespace, which := s.Object.Namespace, string(s.Object.Kind)
	switch {
	case c.hasNames:
		which = s.Object.Name
	case s.Object.Kind == object.Namespace:
		namespace = s.Object.Name
	}
	return labelValues{namespace, namespace, which, s.Queue, s.Reason}
}

// merged returns the series, the most urgent first.
func (c objectCollector) merged() []series {
	values := map[labelValues]float64{}
	for _, s := range c.samples() {
		labels := c.labelsOf(s)
		if other, isShared := values[labels]; isShared && c.isTime {
			values[labels] = min(other, s.Value)
		} else {
			values[labels] += s.Value
		}
	}
	var all []series
	for labels, value := range values {
		all = append(all, series{labels: labels, value: value})
	}
	slices.SortFunc(all, func(a, b series) int {
		byUrgency := cmp.Compare(b.value, a.value)
		if c.isTime {
			byUrgency = -byUrgency
		}
		return cmp.Or(byUrgency, slices.Compare(a.labels[:], b.labels[:]))
	})
	return all
}

// Collect serves the most urgent series of each namespace. Past maxSeries, the namespaces that have most lose some.
func (c objectCollector) Collect(out chan<- prometheus.Metric) {
	all, counts := c.merged(), map[string]int{}
	var served []series
	for _, s := range all {
		namespace := s.labels[0]
		s.rank = counts[namespace]
		counts[namespace]++
		if s.rank < c.maxPerNamespace {
			served = append(served, s)
		}
	}
	slices.SortStableFunc(served, func(a, b series) int { return a.rank - b.rank })
	served = served[:min(len(served), maxSeries)]
	for _, s := range served {
		out <- prometheus.MustNewConstMetric(c.desc, prometheus.GaugeValue, s.value, s.labels[:3+len(c.labels)]...)
	}
	if omitted := len(all) - len(served); omitted > 0 {
		out <- prometheus.MustNewConstMetric(c.omitted, prometheus.GaugeValue, float64(omitted))
	}
}
