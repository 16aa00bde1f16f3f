package informers

import (
	"math"

	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/kinds/referrer"
	"github.com/keyferry/keyferry/internal/watch/kinds/route"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

// This file keeps released names working for importers. The daemon uses the internal packages directly.

// Route is an OpenShift Route.
type Route struct {
	identity
	// Rules is nil for a Route that keyferry has nothing to do with.
	Rules *dialect.RouteRules
	// TLS is nil without Rules or without spec.tls.
	TLS *RouteTLS
}

// RouteTLS is a Route's spec.tls.
type RouteTLS struct {
	Termination         Termination
	ExternalCertificate bool
	Fields              map[dialect.RouteField]object.Value
}

// Termination says where a Route's TLS ends.
type Termination string

// The terminations that differ from edge.
const (
	Reencrypt   = Termination(route.Reencrypt)
	Passthrough = Termination(route.Passthrough)
)

// Routes returns the cache of Routes, which is empty while the cluster has no Route API.
func (c *Caches) Routes() Cache[*Route] {
	return route.WatchAs(c.factory, c.Dialects(), func(r *route.Route) *Route {
		released := &Route{identity: r.Identity, Rules: r.Rules}
		if r.TLS != nil {
			released.TLS = &RouteTLS{Termination: Termination(r.TLS.Termination), ExternalCertificate: r.TLS.ExternalCertificate, Fields: r.TLS.Fields}
		}
		return released
	})
}

// Referrer is an Ingress, Service or Gateway, reduced to the Secrets that it names.
type Referrer struct {
	identity
	// Hosts has an entry for each Secret, with the hosts that it is named for.
	Hosts map[object.Ref][]string
}

// Referrers returns the cache of all objects that can ask a gateway of that class for a certificate.
func (c *Caches) Referrers(class string) Cache[*Referrer] {
	return referrer.WatchAs(c.factory, class, func(r *referrer.Referrer) *Referrer { return &Referrer{identity: r.Identity, Hosts: r.Hosts} })
}

// Index finds the cached objects that refer to something.
type Index[T Cached] struct {
	index slim.Index[object.Ref, T]
}

// Index adds an index, under a name of its own, of what each object refers to.
func (c Cache[T]) Index(name string, refersTo func(T) []object.Ref) Index[T] {
	return Index[T]{slim.NewIndex(c, name, refersTo)}
}

// Referrers returns the objects that refer to ref.
func (i Index[T]) Referrers(ref object.Ref) []T {
	return i.index.Get(ref)
}

// Dependents returns the objects that refer to ref, directly or through each other.
func (i Index[T]) Dependents(ref object.Ref) []T {
	return slim.Dependents(i.index, math.MaxInt, ref)
}
