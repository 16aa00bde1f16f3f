package informers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestUnrelatedObjectKeepsOnlyItsIdentity(t *testing.T) {
	caches := New(fake.NewSimpleClientset(), nil, dialect.Default())
	for _, annotations := range [][]string{nil, {"kubed.appscode.com/sync", ""}, {"replicator.v1.mittwald.de/replicated-keys", "k"}} {
		secret := fixture.Secret("a/s", fixture.Map{"k": "v"}, corev1.LastAppliedConfigAnnotation, "v").Annotated(annotations...).Labelled("l", "v").AsSecret()
		secret.UID, secret.ManagedFields = "uid", []metav1.ManagedFieldsEntry{{Manager: "m"}}
		slim := caches.slimSecret(secret)
		fixture.Equal(t, "metadata", slim.ObjectMeta, metav1.ObjectMeta{Namespace: "a", Name: "s", UID: "uid"})
		fixture.Equal(t, "whether it has a body", slim.Body != nil, false)
	}
}

func TestEqualPayloadsAreHeldOnceAndNeverPrint(t *testing.T) {
	caches := New(fake.NewSimpleClientset(), nil, nil)
	slim := func() *Object {
		large := strings.Repeat("hunter2", 100)
		return caches.slimConfigMap(fixture.ConfigMap("a/s", fixture.Map{"k": large}, "keyferry.io/replicate-to", "*", "large", "a"+large).AsConfigMap())
	}
	first, second := slim(), slim()
	shared := func(a, b string) bool { return unsafe.StringData(a) == unsafe.StringData(b) }
	fixture.Equal(t, "whether data is shared", shared(first.Data["k"].Reveal(), second.Data["k"].Reveal()), true)
	fixture.Equal(t, "whether annotations are shared", shared(first.Annotations["large"], second.Annotations["large"]), true)
	fixture.Lacks(t, fmt.Sprintf("%v %+[1]v %#[1]v", first.Data), "hunter2")
}

func TestListIsPagedAndSlimmed(t *testing.T) {
	var asked []metav1.ListOptions
	pages := resource[*corev1.Secret]{pageSize: 2, list: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		asked = append(asked, options)
		page := &corev1.SecretList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}, Items: make([]corev1.Secret, 2)}
		if options.Continue == "" {
			page.Continue = "next"
		}
		return page, nil
	}}
	list, err := listSlim(t.Context(), pages, New(fake.NewSimpleClientset(), nil, nil).slimSecret)
	fixture.Equal(t, "error", err, nil)
	fixture.Equal(t, "requests", asked, []metav1.ListOptions{{Limit: 2}, {Limit: 2, Continue: "next"}})
	fixture.Equal(t, "items", meta.LenList(list), 4)
	fixture.Equal(t, "version", list.(*metav1.List).ResourceVersion, "7")
}

func TestReadinessNamesTheCauseAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		var refused, cut atomic.Bool
		client.PrependWatchReactor("secrets", func(clienttesting.Action) (bool, watch.Interface, error) {
			if cut.Load() {
				return true, watch.NewEmptyWatch(), nil
			}
			return refused.Load(), nil, apierrors.NewForbidden(corev1.Resource("secrets"), "", errors.New("by RBAC"))
		})
		caches := New(client, nil, nil)
		caches.Secrets()
		fixture.Contains(t, fmt.Sprint(caches.Ready()), "secrets is not synced")
		caches.Start(t.Context())
		go caches.Probe(t.Context())

		for says, fault := range map[string]*atomic.Bool{"cannot watch secrets: secrets is forbidden": &refused, "does not answer": &cut} {
			time.Sleep(probePeriod + time.Second)
			fixture.Equal(t, "readiness", caches.Ready(), nil)
			fault.Store(true)
			time.Sleep(probePeriod)
			fixture.Contains(t, fmt.Sprint(caches.Ready()), says)
			fault.Store(false)
		}
	})
}
