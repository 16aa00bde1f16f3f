// Package leases watches the Leases in which clusters report to their hub.
package leases

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/object"
)

// Lease is the one of a namespace, which need not stand for a cluster.
type Lease struct {
	factory.Identity
	fleet.Status
}

// Cache has no other Lease.
type Cache struct {
	informers.Cache[*Lease]
}

// Watch returns the cache.
func Watch(f *factory.Factory) Cache {
	clientFor := func(namespace string) byName { return byName{f.Client.CoordinationV1().Leases(namespace)} }
	resource := factory.NewResource("leases", &coordinationv1.Lease{}, clientFor, factory.PayloadPageSize)
	return Cache{informers.Cache[*Lease]{object.Lease: factory.Inform(f, resource, func(raw *coordinationv1.Lease) *Lease {
		return &Lease{Identity: factory.Identify(coordinationv1.SchemeGroupVersion, object.Lease, raw), Status: fleet.StatusOf(raw)}
	})}}
}

// StatusOf returns the zero Status for a cluster without a Lease.
func (c Cache) StatusOf(cluster string) fleet.Status {
	if lease := c.Get(object.Ref{Kind: object.Lease, Namespace: cluster, Name: fleet.LeaseName}); lease != nil {
		return lease.Status
	}
	return fleet.Status{}
}

// byName leaves out the Leases of nodes and controllers, which change all the time. It also lets RBAC limit the right to that name.
type byName struct {
	leases coordinationclient.LeaseInterface
}

const selector = "metadata.name=" + fleet.LeaseName

func (c byName) List(ctx context.Context, options metav1.ListOptions) (*coordinationv1.LeaseList, error) {
	options.FieldSelector = selector
	return c.leases.List(ctx, options)
}

func (c byName) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.FieldSelector = selector
	return c.leases.Watch(ctx, options)
}
