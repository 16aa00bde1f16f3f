package informers

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
)

const discoveryPeriod = 5 * time.Second

// optionalAPI is a resource that the server may gain or lose at any time.
// While it is absent, its cache is synced and empty.
type optionalAPI struct {
	discovery discovery.DiscoveryInterfaceWithContext
	resource  schema.GroupVersionResource
	// absent is what the last list found.
	absent atomic.Bool
}

func (c *Caches) optionalResource(name schema.GroupVersionResource) resource[*unstructured.Unstructured] {
	r := resourceOf(name.Resource, &unstructured.Unstructured{}, c.dynamic.Resource(name), pageSize)
	r.optional = &optionalAPI{discovery: c.client.Discovery(), resource: name}
	return r
}

// IsWatchListSemanticsUnSupported makes the informer begin with a list, which asks discovery first.
func (*optionalAPI) IsWatchListSemanticsUnSupported() bool {
	return true
}

func (a *optionalAPI) discover(ctx context.Context) (served bool, err error) {
	if served, err = a.served(ctx); err == nil {
		a.absent.Store(!served)
	}
	return served, err
}

// served asks discovery, which needs no rights on the resource.
func (a *optionalAPI) served(ctx context.Context) (bool, error) {
	list, err := a.discovery.ServerResourcesForGroupVersionWithContext(ctx, a.resource.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == a.resource.Resource }), nil
}

// awaitAppearance returns a watch that is silent until the API appears. Then it
// expires, which sends the informer back to list.
func (a *optionalAPI) awaitAppearance(ctx context.Context) watch.Interface {
	events := make(chan watch.Event, 1)
	go func() {
		_ = wait.PollUntilContextCancel(ctx, discoveryPeriod, false, func(ctx context.Context) (bool, error) {
			served, _ := a.served(ctx) // the probes report an outage
			return served, nil
		})
		events <- watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("the API has appeared").ErrStatus}
	}()
	return watch.NewProxyWatcher(events)
}
