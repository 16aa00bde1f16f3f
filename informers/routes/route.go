// Package routes watches OpenShift Routes, and keeps the TLS fields of those that ask for certificates.
package routes

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// Resource is the Route API.
var Resource = object.Route.Resource().API()

// Route is an OpenShift Route.
type Route struct {
	factory.Identity
	// Rules is nil for a Route that keyferry has nothing to do with.
	Rules *annotations.RouteRules
	// TLS is nil without Rules or without spec.tls.
	TLS *TLS
	// FromIngress says that OpenShift made the Route from an Ingress, and resets its annotations and its certificate to that Ingress's.
	FromIngress bool
}

// TLS is a Route's spec.tls.
type TLS struct {
	Termination         Termination
	ExternalCertificate bool
	Fields              map[annotations.RouteField]object.Value
	// Applied has those of its fields that another tool applies.
	Applied *factory.AppliedFields
}

// Termination says where a Route's TLS ends.
type Termination string

// The terminations that differ from edge.
const (
	Reencrypt   Termination = "reencrypt"
	Passthrough Termination = "passthrough"
)

// Watch returns the cache of Routes, which is empty while the cluster has no Route API. Long fields are abridged.
func Watch(f *factory.Factory, dialects annotations.Dialects) factory.Informers[*Route] {
	slimAndAbridge := func(raw *unstructured.Unstructured) *Route { return abridged(slimRoute(raw, dialects)) }
	return factory.Informers[*Route]{object.Route: factory.Inform(f, f.OptionalResource(Resource), slimAndAbridge)}
}

func slimRoute(raw *unstructured.Unstructured, dialects annotations.Dialects) *Route {
	route := &Route{
		Identity: factory.Identify(Resource.GroupVersion(), object.Route, raw),
		Rules:    dialects.ParseRoute(&metav1.ObjectMeta{Annotations: raw.GetAnnotations()}),
	}
	if owner := metav1.GetControllerOfNoCopy(raw); owner != nil {
		route.FromIngress = owner.Kind == "Ingress"
	}
	tls, hasTLS, _ := unstructured.NestedMap(raw.Object, "spec", "tls")
	if route.Rules == nil || !hasTLS {
		return route
	}
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(tls, path...)
		return value
	}
	route.TLS = &TLS{
		Termination:         Termination(strings.ToLower(text("termination"))),
		ExternalCertificate: text("externalCertificate", "name") != "",
		Fields:              map[annotations.RouteField]object.Value{},
		Applied:             factory.AppliersOf(raw).Under("spec", "tls"),
	}
	for _, field := range annotations.RouteFields {
		route.TLS.Fields[field] = object.NewValue(text(string(field)))
	}
	return route
}
