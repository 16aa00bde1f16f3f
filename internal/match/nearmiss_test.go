package match

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestMissingKeys(t *testing.T) {
	data := object.Data{"username": {}, "password": {}, "key1": {}, "v1.10": {}}
	many := make([]string, maxMissingKeys+1)
	for i := range many {
		many[i] = fmt.Sprint("absent", i)
	}
	for list, want := range map[string]string{
		"username, password":         "[] <nil>",
		"username, ca.crt, !admin":   "[admin ca.crt] <nil>",
		"key, key2, key12, v1.01, *": "[key key12 key2 v1.01] <nil>",
		"password, passwords":        "[passwords] <nil>",
		"!password, passwords, *":    "[passwords] <nil>",
		"pasw*rd":                    "[] <nil>",
		"username, pasword":          `did you mean "password"?`,
		"*, !passwrod":               `did you mean "password"?`,
		"PASSWORD=secret":            `did you mean "password"?`,
		"Key1":                       `did you mean "key1"?`,
		"kex1":                       `did you mean "key1"?`,
		strings.Join(many, ","):      "the limit is 100",
	} {
		filter, err := Keys(list)
		fixture.Equal(t, "error", err, nil)
		fixture.Contains(t, fmt.Sprint(filter.Missing(data)), want)
	}
}

// someNamespaces is a Census.
type someNamespaces []string

func (s someNamespaces) HasName(name string) bool { return slices.Contains(s, name) }

func (s someNamespaces) HasMatch(_ any, test func(string) bool) bool {
	return slices.ContainsFunc(s, test)
}

func TestLookalikesAreTheNamespacesWithASlip(t *testing.T) {
	census := someNamespaces{"sandbox", "billing", "search", "staging", "eu-orders-1", "shipping", "shopping", "team-1", "other"}
	slips := []string{"sandbx", "billling", "saerch", "stagink", "*-ordres-*", "", "", "", ""}
	for _, others := range []int{0, 1000} {
		items := append([]string{"shipping", "team-2"}, slips[:5]...)
		for i := range others {
			items = append(items, fmt.Sprint("future-", i))
		}
		list, err := Namespaces.Globs(strings.Join(items, ","))
		fixture.Equal(t, "error", err, nil)
		isLookalike := list.Lookalikes(census)
		for i, namespace := range census {
			fixture.Equal(t, "the slip for "+namespace, list.NearInclusion(namespace, census), slips[i])
			fixture.Equal(t, fmt.Sprint("whether ", namespace, " is a lookalike among ", others, " other names"), isLookalike(namespace), slips[i] != "")
		}
	}
	matching, err := Namespaces.Globs("shipping, sand*")
	fixture.Equal(t, "error", err, nil)
	fixture.Equal(t, "whether a list that matches needs a pass over the namespaces", matching.Lookalikes(census) != nil, false)
}
