package informers

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestUnrelatedObjectKeepsOnlyItsIdentity(t *testing.T) {
	caches := New(fake.NewSimpleClientset(), nil, annotations.Parser{Dialects: annotations.DefaultDialects()}, nil)
	for _, annotations := range [][]string{nil, {"kubed.appscode.com/sync", ""}, {"replicator.v1.mittwald.de/replicated-keys", "k"}} {
		secret := fixture.Secret("a/s", fixture.Map{"k": "v"}, corev1.LastAppliedConfigAnnotation, "v").Annotated(annotations...).Labelled("l", "v").AsSecret()
		secret.UID, secret.ManagedFields = "uid", []metav1.ManagedFieldsEntry{{Manager: "m"}}
		slim := caches.slimSecret(secret)
		fixture.Equal(t, "metadata", slim.IdentityMeta(), metav1.ObjectMeta{Namespace: "a", Name: "s", UID: "uid"})
		fixture.Equal(t, "whether it has a body", slim.body != nil || slim.extras.Load() != nil, false)
	}
}

func TestEqualPayloadsAreHeldOnceAndNeverPrint(t *testing.T) {
	caches := New(fake.NewSimpleClientset(), nil, annotations.Parser{}, nil)
	slim := func() *Object {
		large := strings.Repeat("hunter2", 100)
		return caches.slimConfigMap(fixture.ConfigMap("a/s", fixture.Map{"k": large}, "keyferry.io/replicate-to", "*", "large", "a"+large).AsConfigMap())
	}
	first, second := slim(), slim()
	shared := func(a, b string) bool { return unsafe.StringData(a) == unsafe.StringData(b) }
	fixture.Equal(t, "whether data is shared", shared(first.body.Data["k"].Reveal(), second.body.Data["k"].Reveal()), true)
	fixture.Equal(t, "whether annotations are shared", shared(first.body.Annotations["large"], second.body.Annotations["large"]), true)
	fixture.Lacks(t, fmt.Sprintf("%v %+[1]v %#[1]v", first.body.Data), "hunter2")
}

func TestContentGoesSoonAfterItsObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		changed, deleted, same := fixture.Secret("a/changed", fixture.Map{"k": "1"}, "keyferry.io/replicate-to", "*"), fixture.Secret("a/deleted", fixture.Map{"k": "2"}, "keyferry.io/replicate-to", "*"), fixture.Secret("a/same", nil, "keyferry.io/replicate-to", "*")
		client := fake.NewSimpleClientset(changed.AsSecret(), deleted.AsSecret(), same.AsSecret())
		caches := New(client, nil, annotations.Parser{}, nil)
		secrets := caches.Secrets()
		caches.Start(t.Context())
		time.Sleep(time.Minute)
		digests := map[string]content.Digest{}
		for _, o := range secrets.List() {
			digests[o.Name] = o.digest
		}
		held := func() []bool {
			time.Sleep(3 * sweepDelay)
			has := func(name string) bool { return caches.payloads.Get(digests[name]) != nil }
			return []bool{has("changed"), has("deleted"), has("same")}
		}
		fixture.Equal(t, "what is held", held(), []bool{true, true, true})
		fixture.Equal(t, "error", changed.Holding(fixture.Map{"k": "3"}).Put(t.Context(), client), nil)
		fixture.Equal(t, "what is held after a change", held(), []bool{false, true, true})
		fixture.Equal(t, "error", client.CoreV1().Secrets("a").Delete(t.Context(), deleted.Name, metav1.DeleteOptions{}), nil)
		fixture.Equal(t, "what is held after a deletion", held(), []bool{false, false, true})
	})
}

func TestNamespaceThatComesAgainUnchangedIsNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		raw := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: fixture.Map{"keyferry.io/accept-from": "b-*"}}}
		client := fake.NewSimpleClientset(raw)
		caches := New(client, nil, annotations.Parser{}, nil)
		namespaces := caches.Namespaces()
		caches.Start(t.Context())
		time.Sleep(time.Second)
		isReused := func() bool {
			before := namespaces.Get(object.NamespaceRef("a"))
			_, err := client.CoreV1().Namespaces().Update(t.Context(), raw, metav1.UpdateOptions{})
			fixture.Equal(t, "error", err, nil)
			time.Sleep(time.Second)
			return before != nil && namespaces.Get(object.NamespaceRef("a")) == before
		}
		fixture.Equal(t, "whether it is reused", isReused(), true)
		// A restored etcd can give other content the same resourceVersion.
		raw.Annotations["keyferry.io/accept-from"] = "c-*"
		fixture.Equal(t, "whether it is reused after an edit", isReused(), false)
	})
}
