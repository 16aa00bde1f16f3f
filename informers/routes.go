package informers

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
)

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
	Reencrypt   Termination = "reencrypt"
	Passthrough Termination = "passthrough"
)

// Routes returns the cache of Routes, which is empty while the cluster has no Route API.
func (c *Caches) Routes() Cache[*Route] {
	return Cache[*Route]{object.Route: inform(c, c.optionalResource(object.Routes), c.slimRoute)}
}

func (c *Caches) slimRoute(raw *unstructured.Unstructured) *Route {
	route := &Route{
		identity: identify(object.Route, raw),
		Rules:    c.dialects.ParseRoute(&metav1.ObjectMeta{Annotations: raw.GetAnnotations()}),
	}
	tls, hasTLS, _ := unstructured.NestedMap(raw.Object, "spec", "tls")
	if route.Rules == nil || !hasTLS {
		return route
	}
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(tls, path...)
		return value
	}
	route.TLS = &RouteTLS{
		Termination:         Termination(strings.ToLower(text("termination"))),
		ExternalCertificate: text("externalCertificate", "name") != "",
		Fields:              map[dialect.RouteField]object.Value{},
	}
	for _, field := range dialect.RouteFields {
		route.TLS.Fields[field] = object.NewValue(text(string(field)))
	}
	return route
}
