package sync_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

// These tests change the cluster between a plan and its write, or between two reads of one plan.

// pausedRotation returns a copy that has the value "old", and the pause of the worker that is about to write "new".
func pausedRotation(h *harness.Harness) (replica Object, pause *harness.Pause) {
	source := Secret("system/s", Map{"k": "old"}, "keyferry.io/replicate-to", "a")
	h.Create(source)
	h.Start()
	replica = h.ExpectData(source.In("a"), Map{"k": "old"})
	pause = h.PauseBeforeWrite("replication", replica)
	h.SetData(source, Map{"k": "new"})
	pause.ExpectReached()
	return replica, pause
}

func TestNoWriteGoesOutOnceACacheHasBecomeStale(t *testing.T) {
	run(t, "replication", func(h *harness.Harness) {
		replica, pause := pausedRotation(h)
		reconnect := h.Disconnect("namespaces")
		pause.Resume()
		h.ExpectUnchanged(replica)

		reconnect()
		h.Pass(time.Minute)
		h.ExpectData(replica, Map{"k": "new"})
	})
}

func TestNoWriteGoesOutOnceTheLeaseHasLapsed(t *testing.T) {
	run(t, "replication", func(h *harness.Harness) {
		replica, pause := pausedRotation(h)
		h.LetLeaseLapse()
		pause.Resume()
		h.ExpectUnchanged(replica)

		h.StandBy()
		h.Lead()
		h.ExpectData(replica, Map{"k": "new"})
	})
}

func TestConsentToOneVersionDoesNotCoverTheDataOfANewerOne(t *testing.T) {
	run(t, "propagation", func(h *harness.Harness) {
		// A source that only its Namespace grants has no data in the cache, so its data is read from the API server.
		source := ConfigMap("system/s", Map{"k": "granted"})
		h.EditNamespace("system", func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-pull": "configmap:s=a"} })
		h.Create(source)
		h.Start()

		t.Log("The source becomes a copy, from which nothing may be taken, and the cache does not show that yet.")
		catchUp := h.Lag("configmaps")
		h.Annotate(source, "state.keyferry.io/source", "elsewhere/s", "state.keyferry.io/place", source.Path())
		h.SetData(source, Map{"k": "not granted"})
		target := Secret("a/t", nil, "keyferry.io/pull-from", "configmap:system/s")
		h.Create(target)
		h.ExpectData(target, nil)

		catchUp()
		h.ExpectWarning(target, "SourceUnavailable", "is a copy")
		h.ExpectData(target, nil)
	})
}

func TestKeysOfANamespaceThatLetsKeyferryInAreAllPlanned(t *testing.T) {
	run(t, "servingcert", func(h *harness.Harness) {
		h.Config.Namespaces, h.Config.ServingCertLifetime = []string{"system", "a"}, time.Hour
		h.Create(serviceCA.Holding(pairOf(certtest.NewCA())))
		h.Service("a/web", "keyferry.io/serving-cert", "web-tls")
		refusing := RefuseIn(&h.Fake.Fake)
		refusing.Set("a")
		h.Start()
		h.ExpectAbsent(Named("Secret", "a/web-tls"))

		refusing.Set()
		h.Pass(longestBackOff)
		h.ExpectNew(Named("Secret", "a/web-tls"), "tls.crt")
	})
}
