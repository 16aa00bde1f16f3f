package object

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is where the API server keeps a Kind, and what kubectl calls it.
type Resource struct {
	Kind                 Kind
	Group, Plural, Short string
	IsClusterScoped      bool
}

// Resources has every kind that keyferry reads, Secrets and ConfigMaps first.
var Resources = []Resource{
	{Kind: Secret, Plural: "secrets"},
	{Kind: ConfigMap, Plural: "configmaps", Short: "cm"},
	{Kind: Deployment, Group: "apps", Plural: "deployments", Short: "deploy"},
	{Kind: StatefulSet, Group: "apps", Plural: "statefulsets", Short: "sts"},
	{Kind: DaemonSet, Group: "apps", Plural: "daemonsets", Short: "ds"},
	{Kind: Service, Plural: "services", Short: "svc"},
	{Kind: Ingress, Group: "networking.k8s.io", Plural: "ingresses", Short: "ing"},
	{Kind: ServiceAccount, Plural: "serviceaccounts", Short: "sa"},
	{Kind: Route, Group: "route.openshift.io", Plural: "routes"},
	{Kind: ValidatingWebhookConfiguration, Group: "admissionregistration.k8s.io", Plural: "validatingwebhookconfigurations", IsClusterScoped: true},
	{Kind: MutatingWebhookConfiguration, Group: "admissionregistration.k8s.io", Plural: "mutatingwebhookconfigurations", IsClusterScoped: true},
	{Kind: CustomResourceDefinition, Group: "apiextensions.k8s.io", Plural: "customresourcedefinitions", Short: "crd", IsClusterScoped: true},
	{Kind: APIService, Group: "apiregistration.k8s.io", Plural: "apiservices", IsClusterScoped: true},
	{Kind: Gateway, Group: "gateway.networking.k8s.io", Plural: "gateways"},
	{Kind: Namespace, Plural: "namespaces", Short: "ns", IsClusterScoped: true},
}

// Resource returns the zero Resource for a kind that keyferry does not read.
func (k Kind) Resource() Resource {
	if i := slices.IndexFunc(Resources, func(r Resource) bool { return r.Kind == k }); i >= 0 {
		return Resources[i]
	}
	return Resource{}
}

// API is the version that keyferry reads.
func (r Resource) API() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: r.Group, Version: "v1", Resource: r.Plural}
}
