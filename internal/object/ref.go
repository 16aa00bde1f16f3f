// Package object has the types that the caches, the plans and the writer share:
// references, and the content that Secrets and ConfigMaps have in common.
package object

import (
	"cmp"
	"strings"
)

// Kind names a type of object in the cluster or in the gateway.
type Kind string

// The kinds that keyferry reads in the cluster.
const (
	Secret    Kind = "Secret"
	ConfigMap Kind = "ConfigMap"
	Namespace Kind = "Namespace"
	Lease     Kind = "Lease"
	Route     Kind = "Route"
	Ingress   Kind = "Ingress"
	Gateway   Kind = "Gateway"

	Service        Kind = "Service"
	ServiceAccount Kind = "ServiceAccount"
	Deployment     Kind = "Deployment"
	StatefulSet    Kind = "StatefulSet"
	DaemonSet      Kind = "DaemonSet"
	Rollout        Kind = "Rollout"

	ValidatingWebhookConfiguration Kind = "ValidatingWebhookConfiguration"
	MutatingWebhookConfiguration   Kind = "MutatingWebhookConfiguration"
	CustomResourceDefinition       Kind = "CustomResourceDefinition"
	APIService                     Kind = "APIService"
)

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

// HoldsData reports whether the object is a Secret or a ConfigMap.
func (r Ref) HoldsData() bool {
	return r.Kind == Secret || r.Kind == ConfigMap
}

// KubectlArgs is "secret/name -n namespace".
func (r Ref) KubectlArgs() string {
	return strings.ToLower(string(r.Kind)) + "/" + r.Name + " -n " + r.Namespace
}

// NamespaceRef names the Namespace with that name.
func NamespaceRef(name string) Ref {
	return Ref{Kind: Namespace, Name: name}
}

// Compare orders references by kind, namespace and name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(
		cmp.Compare(r.Kind, other.Kind),
		strings.Compare(r.Namespace, other.Namespace),
		strings.Compare(r.Name, other.Name),
	)
}
