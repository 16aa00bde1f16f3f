package object

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is where the API server keeps a Kind, and what kubectl calls it.
type Resource struct {
	Kind                 Kind
	Group, Plural, Short string
	// version is empty for v1.
	version                     string
	IsClusterScoped, IsWorkload bool
}

// Resources has every kind that keyferry reads, Secrets and ConfigMaps first.
var Resources = []Resource{
	{Kind: Secret, Plural: "secrets"},
	{Kind: ConfigMap, Plural: "configmaps", Short: "cm"},
	{Kind: Deployment, Group: "apps", Plural: "deployments", Short: "deploy", IsWorkload: true},
	{Kind: StatefulSet, Group: "apps", Plural: "statefulsets", Short: "sts", IsWorkload: true},
	{Kind: DaemonSet, Group: "apps", Plural: "daemonsets", Short: "ds", IsWorkload: true},
	{Kind: Rollout, Group: "argoproj.io", version: "v1alpha1", Plural: "rollouts", Short: "ro", IsWorkload: true},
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
	return schema.GroupVersionResource{Group: r.Group, Version: cmp.Or(r.version, "v1"), Resource: r.Plural}
}

// WorkloadKinds returns those that keyferry can restart. Package workloads has a row for each.
func WorkloadKinds() []Kind {
	var kinds []Kind
	for _, r := range Resources {
		if r.IsWorkload {
			kinds = append(kinds, r.Kind)
		}
	}
	return kinds
}

// WithArticle is "a Secret" or "an Ingress".
func (k Kind) WithArticle() string {
	if strings.IndexAny(string(k), "AEIOU") == 0 {
		return "an " + string(k)
	}
	return "a " + string(k)
}
