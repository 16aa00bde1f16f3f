package sync_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clienttesting "k8s.io/client-go/testing"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

// Each case gives the namespace a the Secret system/s, and then cuts it off by an edit of a Namespace.
func TestWhoeverIsCutOffGetsNoLaterValue(t *testing.T) {
	const reflector = "reflector.v1.k8s.emberstack.com/"
	source := Secret("system/s", first)
	unlabel := func(n *corev1.Namespace) { n.Labels = nil }
	for name, test := range map[string]struct {
		source, target Object
		namespace      string
		cutOff         func(*corev1.Namespace)
		listed         []string
	}{
		"a push by a label": {source: source.Annotated("keyferry.io/replicate-to-selector", "env=prod"), namespace: "a", cutOff: unlabel},
		"a push that is shut out": {
			source: source.Annotated("keyferry.io/replicate-to", "a"), namespace: "a", cutOff: func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/accept-from": "other"} }},
		"a grant": {
			source: source, target: Secret("a/s", nil, "keyferry.io/pull-from", "system/s"), namespace: "system", cutOff: func(n *corev1.Namespace) { n.Annotations = nil }},
		"a grant with Roles alone": {
			source: source, target: Secret("a/s", nil, "keyferry.io/pull-from", "system/s"), namespace: "system", cutOff: func(n *corev1.Namespace) { n.Annotations = nil },
			listed: []string{"system", "a"}},
		"a consent by a label": {
			source: source.Annotated(reflector+"reflection-allowed", "true", reflector+"reflection-allowed-namespaces-selector", "env=prod"),
			target: Secret("a/s", nil, reflector+"reflects", "system/s"), namespace: "a", cutOff: unlabel},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, movingQueues, func(h *harness.Harness) {
				h.Config.Namespaces, h.Config.DeletionDelay = test.listed, time.Hour
				h.EditNamespace("a", func(n *corev1.Namespace) { n.Labels = Map{"env": "prod"} })
				h.EditNamespace("system", func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-pull": "s=a"} })
				h.Create(test.source)
				if test.target.Name != "" {
					h.Create(test.target)
				}
				h.Start()
				h.ExpectData(source.In("a"), first)

				catchUp := h.Lag("namespaces")
				h.EditNamespace(test.namespace, test.cutOff)
				h.SetData(source, second)
				h.Pass(5 * time.Second)
				h.ExpectData(source.In("a"), first)
				catchUp()
				h.Pass(time.Minute)
				h.ExpectData(source.In("a"), first)
			})
		})
	}
}

func countNamespaceLists(h *harness.Harness) (count int) {
	for _, action := range h.Fake.Actions() {
		if action.Matches("list", "namespaces") {
			count++
		}
	}
	h.Fake.ClearActions()
	return count
}

func TestOneListOfTheNamespacesServesAWideRotation(t *testing.T) {
	run(t, "replication", func(h *harness.Harness) {
		h.Config.DeletionDelay = time.Hour
		for i := range 50 {
			h.Create(Named("Namespace", fmt.Sprint("team-", i)).Labelled("env", "prod"))
		}
		source := Secret("system/s", first, "keyferry.io/replicate-to-selector", "env=prod")
		h.Create(source)
		h.Start()
		countNamespaceLists(h)

		catchUp := h.Lag("namespaces")
		h.EditNamespace("team-7", func(n *corev1.Namespace) { n.Labels = nil })
		h.SetData(source, second)
		h.Pass(10 * time.Second)
		for i := range 50 {
			h.ExpectData(source.In(fmt.Sprint("team-", i)), map[bool]Map{true: first, false: second}[i == 7])
		}
		AtMost(t, "lists: a few single Namespaces, all of them, and the one that has changed", countNamespaceLists(h), 6)

		catchUp()
		h.Create(Named("Namespace", "new").Labelled("env", "prod"))
		h.ExpectData(source.In("new"), second)
		Equal(t, "lists for a new namespace", countNamespaceLists(h), 0)
	})
}

func TestNothingIsWrittenWhileTheNamespaceCannotBeConfirmed(t *testing.T) {
	run(t, "replication", func(h *harness.Harness) {
		source := Secret("system/s", first, "keyferry.io/replicate-to", "a")
		h.Create(source)
		h.Start()
		until := time.Now().Add(10 * time.Second)
		h.Refuse("list", "namespaces", func(clienttesting.Action) error {
			if time.Now().Before(until) {
				return errors.New("no answer")
			}
			return nil
		})
		h.SetData(source, second)
		h.Pass(8 * time.Second)
		h.ExpectData(source.In("a"), first)
		h.ExpectWarning(source, "WriteFailed", "the Namespace cannot be confirmed")
		h.Pass(time.Minute)
		h.ExpectData(source.In("a"), second)
	})
}
