// Package metrics holds the Prometheus registry, and serves it and the probes.
package metrics

import (
	"context"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	clientmetrics "k8s.io/client-go/tools/metrics"
	kubeworkqueue "k8s.io/client-go/util/workqueue"
)

// Registry is all of one process's metrics.
type Registry struct {
	registry *prometheus.Registry
	queues   queueMetrics
	requests requestCounter
	syncs    *prometheus.CounterVec
	writes   *prometheus.CounterVec
	leader   prometheus.Gauge

	hasObjectNames bool
}

// New returns a registry for the given build.
func New(version string, hasObjectNames bool) *Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	factory.NewGauge(prometheus.GaugeOpts{
		Name:        "keyferry_build_info",
		Help:        "Always 1; the labels name the build.",
		ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()},
	}).Set(1)
	return &Registry{
		hasObjectNames: hasObjectNames,
		registry:       registry,
		queues:         newQueueMetrics(factory),
		requests: requestCounter{factory.NewCounterVec(prometheus.CounterOpts{
			Name: "rest_client_requests_total", Help: "Requests to the API server.",
		}, []string{"code", "method", "host"})},
		syncs: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "keyferry_syncs_total", Help: "Keys handled, by how that ended.",
		}, []string{"queue", "result"}),
		writes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "keyferry_writes_total", Help: "Writes that the API server or the gateway accepted.",
		}, []string{"queue", "verb"}),
		leader: factory.NewGauge(prometheus.GaugeOpts{
			Name: "keyferry_leader", Help: "1 while this process runs the workers, 0 while it stands by.",
		}),
	}
}

// CountClientRequests hooks into client-go, which allows that once per process.
func (r *Registry) CountClientRequests() {
	clientmetrics.Register(clientmetrics.RegisterOpts{RequestResult: r.requests})
}

type requestCounter struct {
	requests *prometheus.CounterVec
}

func (c requestCounter) Increment(_ context.Context, code, method, host string) {
	c.requests.WithLabelValues(code, method, host).Inc()
}

// ExposeReadiness serves as a gauge what /readyz answers.
func (r *Registry) ExposeReadiness(ready func() error) {
	options := prometheus.GaugeOpts{Name: "keyferry_ready", Help: "1 while the caches are synced and current, as /readyz reports it."}
	r.registry.MustRegister(prometheus.NewGaugeFunc(options, func() float64 {
		if ready() != nil {
			return 0
		}
		return 1
	}))
}

// ExposeConfirmations serves the time that writes have waited for Namespaces to be read again.
func (r *Registry) ExposeConfirmations(spent func() time.Duration) {
	options := prometheus.CounterOpts{Name: "keyferry_namespace_confirmation_seconds_total", Help: "Time spent on reading Namespaces again, before a new version of a source is written."}
	r.registry.MustRegister(prometheus.NewCounterFunc(options, func() float64 { return spent().Seconds() }))
}

// Workqueues provides the standard workqueue_* series.
func (r *Registry) Workqueues() kubeworkqueue.MetricsProvider {
	return r.queues
}

// Lead marks this process as the leader until the returned function is called.
func (r *Registry) Lead() (resign func()) {
	r.leader.Set(1)
	return func() { r.leader.Set(0) }
}

// Result is how a sync ended.
type Result string

// The results.
const (
	Success Result = "success"
	// Retry is a sync that was planned on an outdated cache, which is no fault.
	Retry Result = "retry"
	Error Result = "error"
)

// Verb is a kind of write.
type Verb string

// The verbs.
const (
	Create Verb = "create"
	Update Verb = "update"
	Patch  Verb = "patch"
	Put    Verb = "put"
	Delete Verb = "delete"
	// Restart is the patch that rolls a workload. Its other patches write only marks.
	Restart Verb = "restart"
)

// Queue counts what one sync function does.
type Queue struct {
	syncs, writes *prometheus.CounterVec
}

// Queue returns the counters of a queue. Their series exist from now on, so that rate() sees a first write.
func (r *Registry) Queue(name string, verbs ...Verb) Queue {
	labels := prometheus.Labels{"queue": name}
	queue := Queue{syncs: r.syncs.MustCurryWith(labels), writes: r.writes.MustCurryWith(labels)}
	for _, result := range []Result{Success, Retry, Error} {
		queue.syncs.WithLabelValues(string(result))
	}
	for _, verb := range verbs {
		queue.writes.WithLabelValues(string(verb))
	}
	return queue
}

// Synced counts a handled key.
func (q Queue) Synced(result Result) {
	q.syncs.WithLabelValues(string(result)).Inc()
}

// Wrote counts an accepted write.
func (q Queue) Wrote(verb Verb) {
	q.writes.WithLabelValues(string(verb)).Inc()
}
