package factory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestMain(m *testing.M) {
	// client-go paces its error logs by the real clock, and would sleep for years on a fake one.
	utilruntime.ErrorHandlers = nil
	os.Exit(m.Run())
}

func secrets(client *fake.Clientset) Resource[*corev1.Secret] {
	return NewResource("secrets", &corev1.Secret{}, client.CoreV1().Secrets, PageSize)
}

func slimSecret(raw *corev1.Secret) *Identity {
	return new(Identify(corev1.SchemeGroupVersion, object.Secret, raw))
}

func TestListIsPagedAndSlimmed(t *testing.T) {
	var asked []metav1.ListOptions
	pages := lister{pageSize: 2, list: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		asked = append(asked, options)
		page := &corev1.SecretList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}, Items: make([]corev1.Secret, 2)}
		if options.Continue == "" {
			page.Continue = "next"
		}
		return page, nil
	}}
	list, err := listSlim(t.Context(), &pages, slimSecret)
	fixture.Equal(t, "error", err, nil)
	fixture.Equal(t, "requests", asked, []metav1.ListOptions{{Limit: 2}, {Limit: 2, Continue: "next"}})
	fixture.Equal(t, "items", meta.LenList(list), 4)
	fixture.Equal(t, "version", list.ResourceVersion, "7")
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
		factory := NewFactory(client, nil, nil)
		Inform(factory, secrets(client), slimSecret)
		fixture.Contains(t, fmt.Sprint(factory.Ready()), "secrets is not synced")
		factory.Start(t.Context())
		go factory.Probe(t.Context())
		// The probes come at whole seconds, and the test must not act at the same instant.
		time.Sleep(time.Second / 2)

		for says, fault := range map[string]*atomic.Bool{"cannot watch secrets: secrets is forbidden": &refused, "does not answer": &cut} {
			time.Sleep(probePeriod + time.Second)
			fixture.Equal(t, "readiness", factory.Ready(), nil)
			fault.Store(true)
			time.Sleep(probePeriod)
			fixture.Contains(t, fmt.Sprint(factory.Ready()), says)
			fault.Store(false)
		}
	})
}

func TestThrottledProbeIsNoProofOfADeadWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		var isThrottled atomic.Bool
		client.PrependWatchReactor("secrets", func(clienttesting.Action) (bool, watch.Interface, error) {
			return isThrottled.Load(), nil, apierrors.NewTooManyRequests("try again later", 1)
		})
		factory := NewFactory(client, nil, nil)
		Inform(factory, secrets(client), slimSecret)
		factory.Start(t.Context())
		go factory.Probe(t.Context())
		time.Sleep(time.Second)
		isThrottled.Store(true)
		time.Sleep(10 * probePeriod)
		fixture.Equal(t, "readiness", factory.Ready(), nil)
	})
}

func TestResourceThatIsNotPermittedIsEmptyUnlessACallerRequiresIt(t *testing.T) {
	for _, required := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			client := fake.NewSimpleClientset(fixture.Secret("a/s", nil).AsSecret())
			var permitted atomic.Bool
			client.PrependReactor("list", "secrets", func(clienttesting.Action) (bool, runtime.Object, error) {
				return !permitted.Load(), nil, apierrors.NewForbidden(corev1.Resource("secrets"), "", errors.New("by RBAC"))
			})
			factory := NewFactory(client, nil, nil)
			informer := Inform(factory, secrets(client).IfPermitted(), slimSecret)
			if required {
				Inform(factory, secrets(client), slimSecret)
			}
			factory.Start(t.Context())
			time.Sleep(time.Second)
			fixture.Equal(t, "whether it is ready without the right", factory.Ready() == nil, !required)

			permitted.Store(true)
			time.Sleep(2 * permissionPeriod)
			fixture.Equal(t, "cached objects", informer.GetStore().ListKeys(), []string{"a/s"})
			fixture.Equal(t, "readiness", factory.Ready(), nil)
		})
	}
}

func TestAbsenceMustLastBeforeItEmptiesACache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		served := false
		api := &optionalAPI{availability: availability{patience: absenceBeforeEmptying, available: func(context.Context, string) (bool, error) { return served, nil }}}
		discover := func(hasCachedObjects bool) string { return fmt.Sprint(api.discover(t.Context(), hasCachedObjects)) }
		fixture.Contains(t, discover(true), "waits for that to be confirmed")
		time.Sleep(absenceBeforeEmptying - time.Second)
		served = true
		fixture.Equal(t, "answer once it is back", discover(true), "true <nil>")

		served = false
		time.Sleep(time.Second)
		fixture.Contains(t, discover(true), "waits for that to be confirmed")
		fixture.Equal(t, "answer with nothing to lose", discover(false), "false <nil>")
		time.Sleep(absenceBeforeEmptying)
		fixture.Equal(t, "answer once it has lasted", discover(true), "false <nil>")
	})
}

func TestListThatExpiresStartsAgainWithLargerPages(t *testing.T) {
	var limits []int64
	pages := lister{pageSize: 2, list: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		limits = append(limits, options.Limit)
		switch {
		case options.Continue != "":
			return nil, apierrors.NewResourceExpired("the continue token is too old")
		case options.Limit < 20:
			return &corev1.SecretList{ListMeta: metav1.ListMeta{Continue: "next"}, Items: make([]corev1.Secret, options.Limit)}, nil
		}
		return &corev1.SecretList{Items: make([]corev1.Secret, 20)}, nil
	}}
	logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true)))
	list, err := listSlim(klog.NewContext(t.Context(), logger), &pages, slimSecret)
	fixture.Equal(t, "error", err, nil)
	fixture.Equal(t, "page sizes", limits, []int64{2, 2, 10, 10, 50})
	fixture.Equal(t, "items", meta.LenList(list), 20)
	fixture.Contains(t, logger.GetSink().(ktesting.Underlier).GetBuffer().String(), "starts again with larger pages")
}
