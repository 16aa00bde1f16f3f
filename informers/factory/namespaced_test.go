package factory

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestRequestsAtRestDoNotGrowWithTheNamespaces(t *testing.T) {
	requestsWith := func(namespaces int) (requests int) {
		synctest.Test(t, func(t *testing.T) {
			var names []string
			for i := range namespaces {
				names = append(names, fmt.Sprint("n", i))
			}
			client := fake.NewSimpleClientset()
			factory := NewFactory(client, dynamicfake.NewSimpleDynamicClient(runtime.NewScheme()), names)
			Inform(factory, secrets(client), slimSecret)
			Inform(factory, factory.OptionalResource(fixture.Routes), func(raw *unstructured.Unstructured) *Identity {
				return new(Identify(fixture.Routes.GroupVersion(), object.Route, raw))
			})
			factory.Start(t.Context())
			go factory.Probe(t.Context())
			time.Sleep(time.Second)
			client.ClearActions()
			time.Sleep(time.Minute)
			fixture.Equal(t, "readiness", factory.Ready(), nil)
			requests = len(client.Actions())
		})
		return requests
	}
	// Six probes, and twelve questions for the Route API.
	fixture.Equal(t, "requests in a minute with 1 and with 100 namespaces", []int{requestsWith(1), requestsWith(100)}, []int{18, 18})
}

func TestCachesHaveAllOfANamespaceOrNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset(fixture.Secret("a/s", nil).AsSecret(), fixture.Secret("b/s", nil).AsSecret(), fixture.Secret("c/s", nil).AsSecret())
		refusing := fixture.RefuseIn(&client.Fake)
		refusing.Set("a", "b")
		factory := NewFactory(client, nil, []string{"b", "a", "a"})
		informer := Inform(factory, secrets(client), slimSecret)
		factory.Start(t.Context())
		go factory.Probe(t.Context())
		expect := func(keys ...string) {
			t.Helper()
			time.Sleep(2 * time.Minute)
			fixture.Equal(t, "cached objects", slices.Sorted(slices.Values(informer.GetStore().ListKeys())), keys)
			for _, namespace := range []string{"a", "b", "c"} {
				fixture.Equal(t, "whether it knows "+namespace, factory.Namespaced.Coverage().Unknown(namespace) == nil, slices.Contains(keys, namespace+"/s"))
			}
		}

		expect()
		fixture.Contains(t, fmt.Sprint(factory.Ready()), "no namespace of --namespaces can be read", "list and watch secrets")
		refusing.Set("b")
		expect("a/s")
		fixture.Equal(t, "readiness", factory.Ready(), nil)
		refusing.Set("a")
		expect("b/s")
		refusing.Set()
		expect("a/s", "b/s")
	})
}
