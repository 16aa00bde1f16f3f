package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keyferry/keyferry/internal/object"
)

// objectNamespaceLabel repeats the label "namespace", which some Prometheus setups overwrite with the namespace of keyferry's pod.
const objectNamespaceLabel = "object_namespace"

var omittedSeries = prometheus.NewDesc("keyferry_omitted_series", "Series that a metric leaves out, because there are too many.", []string{"metric"}, nil)

// Expose calls read at each scrape, so that a series goes with its cause, until the returned function is called.
func (r *Registry) Expose(read func() Gauges) (withdraw func()) {
	collector := objectCollector{read, r.hasObjectNames}
	r.registry.MustRegister(collector)
	return func() { r.registry.Unregister(collector) }
}

type objectCollector struct {
	read     func() Gauges
	hasNames bool
}

// Describe names only one metric, which is enough to unregister the collector by.
func (objectCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- omittedSeries
}

// labelValues are the namespace twice, the kind or name, the queue and the reason.
type labelValues [5]string

func (c objectCollector) labelsOf(s Series) labelValues {
	namespace, which := s.Object.Namespace, string(s.Object.Kind)
	switch {
	case c.hasNames:
		which = s.Object.Name
	case s.Object.Kind == object.Namespace:
		namespace = s.Object.Name
	}
	return labelValues{namespace, namespace, which, s.Queue, s.Reason}
}

func (c objectCollector) Collect(out chan<- prometheus.Metric) {
	byGauge := map[*ObjectGauge]map[labelValues]float64{}
	for series, value := range c.read() {
		if byGauge[series.Gauge] == nil {
			byGauge[series.Gauge] = map[labelValues]float64{}
		}
		values, labels := byGauge[series.Gauge], c.labelsOf(series)
		if other, isShared := values[labels]; isShared {
			value = series.Gauge.merge(other, value)
		}
		values[labels] = value
	}
	which := "kind"
	if c.hasNames {
		which = "name"
	}
	for gauge, values := range byGauge {
		names := slices.Concat([]string{"namespace", objectNamespaceLabel, which}, gauge.labels)
		desc, served := prometheus.NewDesc(gauge.name, gauge.help, names, nil), gauge.mostUrgent(values)
		for _, s := range served {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, s.value, s.labels[:len(names)]...)
		}
		if omitted := len(values) - len(served); omitted > 0 {
			out <- prometheus.MustNewConstMetric(omittedSeries, prometheus.GaugeValue, float64(omitted), gauge.name)
		}
	}
}

type sample struct {
	labels labelValues
	value  float64
	// rank is the position of the sample within its namespace.
	rank int
}

// mostUrgent returns the highest counts, or the earliest times, of each namespace. Past maxSeries, the namespaces that have most lose some.
func (g *ObjectGauge) mostUrgent(values map[labelValues]float64) []sample {
	var all []sample
	for labels, value := range values {
		all = append(all, sample{labels: labels, value: value})
	}
	slices.SortFunc(all, func(a, b sample) int {
		byUrgency := cmp.Compare(b.value, a.value)
		if g.isTime {
			byUrgency = -byUrgency
		}
		return cmp.Or(byUrgency, slices.Compare(a.labels[:], b.labels[:]))
	})
	counts := map[string]int{}
	for i, s := range all {
		all[i].rank = counts[s.labels[0]]
		counts[s.labels[0]]++
	}
	served := slices.DeleteFunc(all, func(s sample) bool { return s.rank >= g.maxPerNamespace })
	slices.SortStableFunc(served, func(a, b sample) int { return a.rank - b.rank })
	return served[:min(len(served), maxSeries)]
}
