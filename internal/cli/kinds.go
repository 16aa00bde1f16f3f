package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/model/object"
)

// kind is one that a command's arguments can name.
type kind struct {
	name                 object.Kind
	group, plural, short string
	isClusterScoped      bool
}

var (
	dataKinds = []kind{{name: object.Secret, plural: "secrets"}, {name: object.ConfigMap, plural: "configmaps", short: "cm"}}
	allKinds  = slices.Concat(dataKinds, []kind{
		{name: object.Deployment, group: "apps", plural: "deployments", short: "deploy"},
		{name: object.StatefulSet, group: "apps", plural: "statefulsets", short: "sts"},
		{name: object.DaemonSet, group: "apps", plural: "daemonsets", short: "ds"},
		{name: object.Service, plural: "services", short: "svc"},
		{name: "Ingress", group: "networking.k8s.io", plural: "ingresses", short: "ing"},
		{name: object.ServiceAccount, plural: "serviceaccounts", short: "sa"},
		{name: object.Route, group: "route.openshift.io", plural: "routes"},
		{name: object.ValidatingWebhookConfiguration, group: "admissionregistration.k8s.io", plural: "validatingwebhookconfigurations", isClusterScoped: true},
		{name: object.MutatingWebhookConfiguration, group: "admissionregistration.k8s.io", plural: "mutatingwebhookconfigurations", isClusterScoped: true},
		{name: object.CustomResourceDefinition, group: "apiextensions.k8s.io", plural: "customresourcedefinitions", short: "crd", isClusterScoped: true},
		{name: object.APIService, group: "apiregistration.k8s.io", plural: "apiservices", isClusterScoped: true},
	})
)

func (k kind) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.group, Version: "v1", Resource: k.plural}
}

func (k kind) singular() string {
	return strings.ToLower(string(k.name))
}

// parseObject reads an object as kubectl names it: "secret/NAME" or "secret NAME".
func parseObject(args []string, kinds []kind) (k kind, name string, err error) {
	if len(args) > 2 || len(args) == 2 && strings.Contains(args[0], "/") {
		return k, "", fmt.Errorf("unexpected argument %q; the command takes one object", args[len(args)-1])
	}
	resource, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	// kubectl prints "deployment.apps/NAME".
	resource, _, _ = strings.Cut(strings.ToLower(resource), ".")
	i := slices.IndexFunc(kinds, func(k kind) bool {
		return resource != "" && slices.Contains([]string{k.singular(), k.plural, k.short}, resource)
	})
	if i >= 0 && match.Objects.Check(name) == nil {
		return kinds[i], name, nil
	}
	advice := "write secret/NAME or configmap/NAME, and give its namespace with -n"
	if others := kinds[len(dataKinds):]; len(others) > 0 {
		advice += "; the other kinds are " + strings.Join(prefixesOf(others), " ")
	}
	return k, "", fmt.Errorf("%q names no object; %s", strings.Join(args, " "), advice)
}

func prefixesOf(kinds []kind) []string {
	var prefixes []string
	for _, k := range kinds {
		prefixes = append(prefixes, k.singular()+"/")
	}
	return prefixes
}

func complete(kinds []kind) cobra.CompletionFunc {
	return cobra.FixedCompletions(prefixesOf(kinds), cobra.ShellCompDirectiveNoSpace|cobra.ShellCompDirectiveNoFileComp)
}
