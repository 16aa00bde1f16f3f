package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	kubeworkqueue "k8s.io/client-go/util/workqueue"
)

// queueMetrics has the names and buckets of Kubernetes' own controllers, so that their dashboards work.
type queueMetrics struct {
	depth, unfinished, longest *prometheus.GaugeVec
	adds, retries              *prometheus.CounterVec
	waiting, working           *prometheus.HistogramVec
}

func newQueueMetrics(factory promauto.Factory) queueMetrics {
	labels := []string{"name"}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	counter := func(name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(1e-8, 10, 12)}, labels)
	}
	return queueMetrics{
		depth:      gauge("workqueue_depth", "Keys that wait for a worker."),
		unfinished: gauge("workqueue_unfinished_work_seconds", "Time spent so far on the keys that are being handled."),
		longest:    gauge("workqueue_longest_running_processor_seconds", "Time spent so far on the slowest key that is being handled."),
		adds:       counter("workqueue_adds_total", "Keys added."),
		retries:    counter("workqueue_retries_total", "Keys added with a delay: retries and timers."),
		waiting:    histogram("workqueue_queue_duration_seconds", "How long a key waited for a worker."),
		working:    histogram("workqueue_work_duration_seconds", "How long handling a key took."),
	}
}

func (m queueMetrics) NewDepthMetric(name string) kubeworkqueue.GaugeMetric {
	return m.depth.WithLabelValues(name)
}

func (m queueMetrics) NewAddsMetric(name string) kubeworkqueue.CounterMetric {
	return m.adds.WithLabelValues(name)
}

func (m queueMetrics) NewLatencyMetric(name string) kubeworkqueue.HistogramMetric {
	return m.waiting.WithLabelValues(name)
}

func (m queueMetrics) NewWorkDurationMetric(name string) kubeworkqueue.HistogramMetric {
	return m.working.WithLabelValues(name)
}

func (m queueMetrics) NewUnfinishedWorkSecondsMetric(name string) kubeworkqueue.SettableGaugeMetric {
	return m.unfinished.WithLabelValues(name)
}

func (m queueMetrics) NewLongestRunningProcessorSecondsMetric(name string) kubeworkqueue.SettableGaugeMetric {
	return m.longest.WithLabelValues(name)
}

func (m queueMetrics) NewRetriesMetric(name string) kubeworkqueue.CounterMetric {
	return m.retries.WithLabelValues(name)
}
