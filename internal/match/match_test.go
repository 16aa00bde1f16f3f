package match

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// TestMain seeds the property tests. -rapid.seed chooses another seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var (
	names      = rapid.StringMatching(`[ab]([ab-]{0,2}[ab])?`)
	globs      = rapid.StringMatching(`[ab*?]([ab*?-]{0,2}[ab*?])?`)
	separators = rapid.StringMatching(`[, \t\r\n]{1,3}`)
)

// typed joins items as someone might type them.
func typed(t *rapid.T, items []string) string {
	text := separators.Draw(t, "lead")
	for _, item := range rapid.Permutation(items).Draw(t, "order") {
		text += item + separators.Draw(t, "separator")
	}
	return text
}

// anyMatches is the oracle: globs by way of regular expressions.
func anyMatches(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		return regexp.MustCompile("^" + strings.NewReplacer("*", ".*", "?", ".").Replace(glob) + "$").MatchString(name)
	})
}

func negated(globs []string) []string {
	items := make([]string, len(globs))
	for i, glob := range globs {
		items[i] = "!" + glob
	}
	return items
}

func TestListIsInclusionsLessExclusionsInAnyOrderAndSpacing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in, out := rapid.SliceOfN(globs, 1, 4).Draw(t, "in"), rapid.SliceOfN(globs, 0, 2).Draw(t, "out")
		list, err := Namespaces.Selection(typed(t, slices.Concat(in, negated(out))))
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range rapid.SliceOfN(names, 10, 10).Draw(t, "names") {
			if got, want := list.Matches(name), anyMatches(in, name) && !anyMatches(out, name); got != want {
				t.Fatalf("Matches(%q) = %t", name, got)
			}
		}
	})
}

func TestKeyFilterPassesExactlyWhatIsSelected(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in, out := rapid.SliceOfN(globs, 0, 3).Draw(t, "in"), rapid.SliceOfN(globs, 1, 2).Draw(t, "out")
		renamed := rapid.SliceOfNDistinct(names, 0, 2, rapid.ID).Draw(t, "renamed")
		items := slices.Concat(in, negated(out))
		for _, key := range renamed {
			items = append(items, key+rapid.SampledFrom([]string{"=", " = "}).Draw(t, "equals")+"new."+key)
		}
		data, want := object.Data{}, object.Data{}
		for _, key := range rapid.SliceOfN(names, 1, 8).Draw(t, "keys") {
			data[key] = object.NewValue("value of " + key)
			switch {
			case anyMatches(out, key):
			case slices.Contains(renamed, key):
				want["new."+key] = data[key]
			case len(in)+len(renamed) == 0 || anyMatches(in, key):
				want[key] = data[key]
			}
		}
		filter, err := Keys(typed(t, items))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := filter.Apply(data); !maps.Equal(got, want) || (err != nil) != (len(want) == 0) {
			t.Fatalf("got keys %v and error %v, want keys %v", got.Keys(), err, want.Keys())
		}
	})
}

func TestMatching(t *testing.T) {
	mittwald := func(text string) (List, error) { return Namespaces.Regexps(text, LeadingStar) }
	reflector := func(text string) (List, error) { return Namespaces.Regexps(text, Lookahead) }
	for _, test := range []struct {
		parse         func(string) (List, error)
		text, yes, no string
	}{
		{Namespaces.Globs, "team-[!a]", "team-b", "team-a"},
		{LabelKeys.Globs, "example*", "example.com/team", "my.example.com/team"},
		{Targets.Globs, "team[^x]*", "team-a", "team/a"},
		{mittwald, "dev|qa", "dev qa", "dev-x x-qa"},
		{mittwald, "(dev |\n qa), ^prod$,", "dev qa prod", "prod-2"},
		{mittwald, "*", "a kube-system", ""},
		{reflector, "app|app-two", "app app-two", "app-three"},
		{reflector, "^(?!kube-).*", "team my-kube-x", "kube-system"},
		{reflector, "^(?!(?:a|b)$).*", "ab c", "a b"},
		{reflector, "^((?!a|b).)*$", "cd", "a cb cac"},
		{reflector, "^(?:(?!prod).)+$", "dev", "my-prod-1"},
		{reflector, "(?!kube-)(?!team-[)x])team-.*", "team-a", "team-x other"},
		{reflector, "^(?!team-).*, team-a", "team-a other", "team-b"},
	} {
		list, err := test.parse(test.text)
		if err != nil {
			t.Fatalf("%q: %v", test.text, err)
		}
		matched := slices.DeleteFunc(strings.Fields(test.yes+" "+test.no), func(name string) bool { return !list.Matches(name) })
		fixture.Equal(t, "matches of "+test.text, matched, strings.Fields(test.yes))
	}
}

func TestRefusals(t *testing.T) {
	many := func(n int) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, "n%d,", i)
		}
		return text.String()
	}
	if _, err := Namespaces.Globs(many(10_000) + strings.Repeat("a*,", 100)); err != nil {
		t.Fatalf("a list at both limits: %v", err)
	}
	refusal := func(_ List, err error) string { return fmt.Sprint(err) }
	for says, got := range map[string]string{
		"the limit is 10000":      refusal(Namespaces.Globs(many(10_001))),
		"the limit is 100;":       refusal(Namespaces.Regexps(strings.Repeat("a.*,", 101), Lookahead)),
		"too large":               refusal(Namespaces.Regexps(strings.Repeat("[a-z]{1000},", 20), LeadingStar)),
		`did you mean "dev,qa"?`:  refusal(Namespaces.Globs("^(dev|qa)$")),
		`did you mean "a"?`:       refusal(Namespaces.Globs(`["a"]`)),
		`"team-[" can match no`:   refusal(Namespaces.Globs("team-[")),
		`"" can match no`:         refusal(Namespaces.Globs("a, !")),
		"split at every comma":    refusal(Namespaces.Regexps("a{1,2}", LeadingStar)),
		`is written ".*"`:         refusal(Namespaces.Regexps("*", Lookahead)),
		"first alternative":       refusal(Namespaces.Regexps("^(?!a).*|b", Lookahead)),
		"not closed":              refusal(Namespaces.Regexps("^(?!a.*", Lookahead)),
		"unsupported Perl syntax": refusal(Namespaces.Regexps("team-(?!a).*", Lookahead)),
		"unexpected )":            refusal(Namespaces.Regexps("a)|(?:.*", LeadingStar)),
	} {
		fixture.Contains(t, got, says)
	}
}

func TestNameSetHasItsNamesAndNoOthers(t *testing.T) {
	long := strings.Repeat("a", 300)
	names := []string{"a", "ab", "abc", "b", long, long + "b", long + "c"}
	for i := range 10 * blockLength {
		names = append(names, fmt.Sprint("team-", 2*i))
	}
	slices.Sort(names)
	set := newNameSet(slices.Concat(names, names))
	fixture.Equal(t, "names", slices.Collect(set.All()), names)
	fixture.Equal(t, "length", set.Len(), len(names))
	for _, name := range names {
		for _, candidate := range []string{name, name + "1", name[1:], name[:len(name)-1]} {
			fixture.Equal(t, "whether it has "+candidate, set.Has(candidate), slices.Contains(names, candidate))
		}
	}
}

func TestRepetitionCountsAsTheManualSays(t *testing.T) {
	_, err := Namespaces.Regexps("[a-z]{100}a, [a-z]{100}b", Lookahead)
	fixture.Equal(t, "error for 800 elements", err, nil)
	_, err = Namespaces.Regexps("[a-z]{100}a, [a-z]{100}b, [a-z]{100}c", Lookahead)
	fixture.Contains(t, fmt.Sprint(err), "1000")
}
