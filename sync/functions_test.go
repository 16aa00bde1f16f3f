package sync_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

var (
	movingQueues = "replication,propagation,injection,routecert"
	serviceCA    = Named("Secret", "system/ca")
	restartKey   = Named("Secret", "system/keyferry-restart-key")
)

func run(t *testing.T, queues string, test func(*harness.Harness)) {
	t.Helper()
	harness.Run(t, queues, func(h *harness.Harness) {
		h.Config.ServiceCA = harness.RefOf(serviceCA)
		h.Namespaces("system", "a")
		test(h)
	})
}

func TestNothingLeavesOrEntersTheRestartKey(t *testing.T) {
	for _, queues := range []string{movingQueues, movingQueues + ",restart"} {
		t.Run(queues, func(t *testing.T) {
			run(t, queues, func(h *harness.Harness) {
				data := certtest.NewCA().TLSData()
				data["key"] = strings.Repeat("k", 32)
				h.Create(restartKey.Holding(data), Secret("system/other", Map{"key": "chosen"}, "keyferry.io/allow-pull", "system"))
				h.EditNamespace("system", func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-pull": "*=a"} })
				pulling, injecting := Secret("a/pulling", nil, "keyferry.io/pull-from", restartKey.Path()), Secret("a/injecting", nil, "keyferry.io/inject-ca-from", restartKey.Path())
				h.Create(pulling, injecting)
				route := h.Route("system/web", Map{"termination": "edge"}, "keyferry.io/tls-from", restartKey.Name)
				h.Start()
				expectNothingMoved := func() {
					t.Helper()
					h.Pass(time.Minute)
					h.ExpectData(pulling, nil)
					h.ExpectData(injecting, nil)
					h.ExpectRoute(route, nil)
					h.ExpectAbsent(restartKey.In("a"))
					h.ExpectData(restartKey, data)
				}
				expectNothingMoved()
				h.ExpectWarning(pulling, "SourceUnavailable")

				for key, value := range (Map{"allow-pull": "*", "replicate-to": "a", "pull-from": "other", "inject-ca-from": "other"}) {
					h.Annotate(restartKey, "keyferry.io/"+key, value)
					expectNothingMoved()
					h.ExpectWarning(restartKey, "InvalidAnnotation", "keyferry's own")
					h.Unannotate(restartKey, "keyferry.io/"+key)
				}
			})
		})
	}
}

func TestRingThroughTheServiceCAIsFoundByBothQueues(t *testing.T) {
	run(t, movingQueues, func(h *harness.Harness) {
		oldRoot, newRoot := certtest.NewCA().PEM, certtest.NewCA().PEM
		trusting := Secret("system/trusting", nil, "keyferry.io/inject-ca", "true", "keyferry.io/allow-pull", "system")
		h.Create(serviceCA.Holding(Map{"tls.crt": oldRoot}), trusting)
		h.Start()
		h.ExpectData(trusting, Map{"ca.crt": oldRoot})

		h.Annotate(serviceCA, "keyferry.io/pull-from", trusting.Name, "keyferry.io/pull-keys", "ca.crt=tls.crt")
		h.ExpectWarning(serviceCA, "DependencyCycle")
		h.ExpectWarning(trusting, "DependencyCycle")
		h.SetData(serviceCA, Map{"tls.crt": newRoot})
		h.Pass(time.Minute)
		h.ExpectData(serviceCA, Map{"tls.crt": newRoot})

		h.Unannotate(serviceCA, "keyferry.io/pull-from")
		h.ExpectData(trusting, Map{"ca.crt": newRoot})
	})
}

func TestCreatedCAKeepsItsKeyWhileItsQueueIsOff(t *testing.T) {
	run(t, movingQueues, func(h *harness.Harness) {
		root := certtest.NewCA()
		pulling, trusting := Secret("a/pulling", nil, "keyferry.io/pull-from", serviceCA.Path()), ConfigMap("a/trusting", nil, "keyferry.io/inject-ca", "true")
		h.Create(serviceCA.Holding(pairOf(root)).Annotated("state.keyferry.io/ca", "keyferry", "keyferry.io/allow-pull", "a"), pulling, trusting)
		h.Start()
		h.ExpectData(trusting, Map{"ca.crt": root.PEM})
		h.ExpectData(pulling, nil)
	})
}
