package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// The kinds that a command's arguments can name.
var (
	dataKinds = []object.Resource{object.Secret.Resource(), object.ConfigMap.Resource()}
	allKinds  = slices.DeleteFunc(slices.Clone(object.Resources), func(r object.Resource) bool { return r.Kind == object.Namespace || r.Kind == object.Gateway })
)

func singular(r object.Resource) string {
	return strings.ToLower(string(r.Kind))
}

// parseObject reads an object as kubectl names it: "secret/NAME" or "secret NAME".
func parseObject(args []string, kinds []object.Resource) (k object.Resource, name string, err error) {
	if len(args) > 2 || len(args) == 2 && strings.Contains(args[0], "/") {
		return k, "", fmt.Errorf("unexpected argument %q; the command takes one object", args[len(args)-1])
	}
	resource, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	// kubectl prints "deployment.apps/NAME".
	resource, _, _ = strings.Cut(strings.ToLower(resource), ".")
	i := slices.IndexFunc(kinds, func(k object.Resource) bool {
		return resource != "" && slices.Contains([]string{singular(k), k.Plural, k.Short}, resource)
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

func prefixesOf(kinds []object.Resource) []string {
	var prefixes []string
	for _, k := range kinds {
		prefixes = append(prefixes, singular(k)+"/")
	}
	return prefixes
}

func complete(kinds []object.Resource) cobra.CompletionFunc {
	return cobra.FixedCompletions(prefixesOf(kinds), cobra.ShellCompDirectiveNoSpace|cobra.ShellCompDirectiveNoFileComp)
}
