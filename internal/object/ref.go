// Package object is the vocabulary that the caches, the plans and the writer
// share: references, and the content that Secrets and ConfigMaps have in common.
package object

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind names a type of object in the cluster or in the gateway.
type Kind string

// The kinds in the cluster.
const (
	Secret    Kind = "Secret"
	ConfigMap Kind = "ConfigMap"
	Namespace Kind = "Namespace"
	Service   Kind = "Service"
	Ingress   Kind = "Ingress"
	Gateway   Kind = "Gateway"
	Route     Kind = "Route"
)

// The kinds in the gateway.
const (
	KongGateway     Kind = "KongGateway"
	KongCertificate Kind = "KongCertificate"
	KongCA          Kind = "KongCACertificate"
	KongSNI         Kind = "KongSNI"
)

// The resources that are reached through the dynamic client.
var (
	Routes   = schema.GroupVersionResource{Group: "route.openshift.io", Version: "v1", Resource: "routes"}
	Gateways = schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "gateways"}
)

// APIVersion is the group and version of a kind in the cluster.
func (k Kind) APIVersion() string {
	switch k {
	case Route:
		return Routes.GroupVersion().String()
	case Gateway:
		return Gateways.GroupVersion().String()
	case Ingress:
		return "networking.k8s.io/v1"
	default:
		return "v1"
	}
}

// Ref names an object, whether or not it exists.
type Ref struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Path is "namespace/name", or the name alone outside namespaces.
func (r Ref) Path() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

func (r Ref) String() string {
	return string(r.Kind) + " " + r.Path()
}

// Home names the namespace that the object is in.
func (r Ref) Home() Ref {
	return Ref{Kind: Namespace, Name: r.Namespace}
}

// Compare orders references by kind, namespace and name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(
		cmp.Compare(r.Kind, other.Kind),
		strings.Compare(r.Namespace, other.Namespace),
		strings.Compare(r.Name, other.Name),
	)
}
