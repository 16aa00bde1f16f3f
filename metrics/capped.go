package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// maxSeries bounds each metric that has a series per object, because tenants decide how many objects there are.
const maxSeries = 10_000

// objectNamespaceLabel repeats the label "namespace", which some Prometheus setups overwrite with the namespace of keyferry's pod.
const objectNamespaceLabel = "object_namespace"

// perObject is such a metric.
type perObject struct {
	desc, omitted   *prometheus.Desc
	maxPerNamespace int
}

func newPerObject(name, help string, maxPerNamespace int, labels ...string) perObject {
	return perObject{
		desc:            prometheus.NewDesc(name, help, slices.Concat([]string{"namespace", "name"}, labels, []string{objectNamespaceLabel}), nil),
		omitted:         prometheus.NewDesc("keyferry_omitted_series", "Series that a metric leaves out, because there are too many.", nil, prometheus.Labels{"metric": name}),
		maxPerNamespace: maxPerNamespace,
	}
}

type sample struct {
	// labels begins with the namespace and the name.
	labels []string
	value  float64
	// rank is the sample's position within its namespace.
	rank int
}

func (m perObject) describe(descs chan<- *prometheus.Desc) {
	descs <- m.desc
	descs <- m.omitted
}

// collect serves the most urgent samples of each namespace. Past maxSeries, the namespaces that have most lose some.
func (m perObject) collect(series chan<- prometheus.Metric, samples []sample, byUrgency func(a, b float64) int) {
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Or(byUrgency(a.value, b.value), slices.Compare(a.labels, b.labels)) })
	counts := map[string]int{}
	var served []sample
	for _, s := range samples {
		namespace := s.labels[0]
		s.rank = counts[namespace]
		counts[namespace]++
		if s.rank < m.maxPerNamespace {
			served = append(served, s)
		}
	}
	slices.SortStableFunc(served, func(a, b sample) int { return a.rank - b.rank })
	served = served[:min(len(served), maxSeries)]
	for _, s := range served {
		series <- prometheus.MustNewConstMetric(m.desc, prometheus.GaugeValue, s.value, append(s.labels, s.labels[0])...)
	}
	if omitted := len(samples) - len(served); omitted > 0 {
		series <- prometheus.MustNewConstMetric(m.omitted, prometheus.GaugeValue, float64(omitted))
	}
}

func lowestFirst(a, b float64) int  { return cmp.Compare(a, b) }
func highestFirst(a, b float64) int { return cmp.Compare(b, a) }
