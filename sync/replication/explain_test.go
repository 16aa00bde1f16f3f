package replication_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/cli/adopt"
	"github.com/keyferry/keyferry/internal/cli/explain"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/object"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	kfsync "github.com/keyferry/keyferry/sync"
)

func (c *cluster) explain(o Object, to string) string {
	c.T.Helper()
	var text strings.Builder
	c.Command(func(ctx context.Context, w *kfsync.Wiring) {
		explanation, err := explain.Explain(ctx, w.Caches.Objects(), object.Ref{Kind: object.Kind(o.Kind), Namespace: o.Namespace, Name: o.Name}, to, w.Functions, status.View{})
		c.Must(err)
		c.Must(explanation.WriteText(&text))
		for _, command := range explanation.NextCommands() {
			fmt.Fprintln(&text, "Next:", command)
		}
	})
	// The last column has times.
	return regexp.MustCompile(` +(TARGET CHANGED|2000-\S+Z|-)\n`).ReplaceAllString(text.String(), "\n")
}

func TestExplainFollowsTheWholeChain(t *testing.T) {
	run(t, func(c *cluster) {
		origin := Secret("other/db", one, allowPull, "src")
		relay := Secret("src/s", nil, pullFrom, origin.Path(), to, "team-*")
		c.Create(origin, Secret("team-b/s", two), Secret("team-b/greedy", nil, pullFrom, origin.Path(), to, "team-a"), Secret("src/plain", one))
		replica := c.replicate(relay)

		Equal(t, "for the copy", c.explain(replica, ""), `COMES FROM          QUEUE         STATE
Secret src/s        replication   in-sync
  Secret other/db   propagation   in-sync
`)
		Contains(t, c.explain(origin, ""), `GOES TO                QUEUE         STATE
Secret src/s           propagation   in-sync
  Secret team-a/s      replication   in-sync
  Secret team-b/s      replication   blocked (TargetConflict)
Secret team-b/greedy   propagation   blocked (SourceUnavailable)
`, "blocked  Secret src/s -> Secret team-b/s", "blocked  Secret team-b/greedy", "Next: adopt secret/s -n src")
		Equal(t, "for one namespace", c.explain(origin, "team-a"), `Namespace team-a gets Secret other/db:
  - the object has no annotation that pushes it, so only a target that asks for it can get it

GOES TO             QUEUE         STATE
Secret src/s        propagation   in-sync
  Secret team-a/s   replication   in-sync
`)
		Equal(t, "for a stranger", c.explain(Secret("src/plain", nil), ""), "Secret src/plain has no source and no target.\n")
		Contains(t, c.explain(relay.In("kube-system"), ""), "does not exist", "Next: explain secret/s -n src --to kube-system")
	})
}

func TestExplainEndsInACycleAndAtASourceThatIsGone(t *testing.T) {
	run(t, func(c *cluster) {
		c.Create(Secret("src/a", one, pullFrom, "b", allowPull, "*"), Secret("src/b", one, pullFrom, "a", allowPull, "*"))
		source := Secret("src/s", one, to, "team-a", policy, "Keep")
		replica := c.replicate(source)
		c.Delete(source)
		c.Pass(pastDelay)
		Equal(t, "links of the cycle", strings.Count(c.explain(Secret("src/a", nil), ""), "blocked (DependencyCycle)"), 3)
		Contains(t, c.explain(source, ""), "Secret src/s does not exist.", "Secret team-a/s   replication   note (Kept)", "Next: prune secret/s -n src")
		Contains(t, c.explain(replica, ""), "Secret src/s   replication   note (Kept)")
	})
}

func TestExplainNamesTheItemSelectorOrFlag(t *testing.T) {
	const gets, lacks = " gets ", " does not get "
	for name, test := range map[string]struct {
		annotations           []string
		namespace, verb, says string
	}{
		"a glob":         {[]string{to, "other, team-*"}, "team-a", gets, `the item "team-*" of keyferry.io/replicate-to selects`},
		"an exclusion":   {[]string{to, "*, !*-a"}, "team-a", lacks, `the item "!*-a" of keyferry.io/replicate-to excludes`},
		"no item":        {[]string{to, "other"}, "team-a", lacks, "no item of keyferry.io/replicate-to selects"},
		"a selector":     {[]string{to, "other", selector, "env=prod"}, "team-a", gets, `the selector "env=prod" of keyferry.io/replicate-to-selector matches`},
		"other labels":   {[]string{selector, "env=qa"}, "team-a", lacks, `the selector "env=qa" of keyferry.io/replicate-to-selector does not match`},
		"an expression":  {[]string{"replicator.v1.mittwald.de/replicate-to", "team-(a|c)+"}, "team-a", gets, `the item "team-(a|c)+" of replicator.v1.mittwald.de/replicate-to`},
		"no list at all": {[]string{enabled, "true"}, "team-a", gets, "selects every namespace"},
		"one of two lists": {[]string{reflectorPrefix + "reflection-allowed", "true", reflectorPrefix + "reflection-auto-enabled", "true",
			reflectorPrefix + "reflection-allowed-namespaces", "other"}, "team-a", lacks, "no item of " + reflectorPrefix + "reflection-allowed-namespaces"},
		"protection":       {[]string{to, "*"}, "kube-system", lacks, "but the namespace is protected by --protected-namespaces"},
		"accept-from":      {[]string{to, "*"}, "team-b", lacks, "but the namespace does not accept copies from src"},
		"a dialect is off": {[]string{"kubed.appscode.com/sync", ""}, "team-a", lacks, "not in --dialects"},
		"invalid":          {[]string{to, "team-.*"}, "team-a", lacks, `did you mean "team-*"`},
		"not there yet":    {[]string{to, "team-*"}, "team-x", lacks, "the namespace does not exist\n  - the item \"team-*\""},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Must(c.Config.Dialects.Set("default,mittwald,reflector"))
				c.EditNamespace("team-a", func(n *corev1.Namespace) { n.Labels = Map{"env": "prod"} })
				c.annotateNamespace("team-b", Map{accept: "other"})
				source := Secret("src/s", one, test.annotations...)
				c.Create(source)
				c.Start()
				Contains(t, c.explain(source, test.namespace), "Namespace "+test.namespace+test.verb, test.says)
				_, exists := c.Find(source.In(test.namespace))
				Equal(t, "whether the daemon agrees", exists, test.verb == gets)
			})
		})
	}
	run(t, func(c *cluster) {
		c.Config.SourceNamespaces = c.Globs("other")
		c.Create(Secret("src/s", one, to, "*"))
		Contains(t, c.explain(Secret("src/s", nil), "team-a"), lacks, "but namespace src may not push without consent; have the operator add it to --source-namespaces")
	})
}

func TestAdoptionTakesOnlyEqualObjectsWithoutRules(t *testing.T) {
	run(t, func(c *cluster) {
		c.Namespaces("team-c", "team-d", "team-e", "team-f")
		source := Secret("src/s", Map{"k": "one", "private": "x"}, to, "team-*, kube-system", keys, "k")
		equal := Secret("team-a/s", one, "meta.helm.sh/release-name", "shop").Labelled("own", "label")
		c.Create(equal, Secret("team-b/s", two), Secret("team-c/s", one).Typed("other"), Secret("team-d/s", one, allowPull, "*"),
			Secret("kube-system/s", one), Secret("other/s", one, to, "team-e"))
		c.Start()
		c.Create(source)
		c.ExpectWarning(source, "TargetConflict")
		before := c.Get(equal)

		c.Command(func(ctx context.Context, w *kfsync.Wiring) {
			list, err := adopt.Plan(ctx, object.Ref{Kind: object.Secret, Namespace: "src", Name: "s"}, w.Functions)
			c.Must(err)
			var text strings.Builder
			c.Must(list.WriteText(&text))
			Equal(t, "list", text.String(), `OBJECT            ACTION   REMARK
Secret team-a/s   adopt    another tool claims it by meta.helm.sh/release-name
Secret team-b/s   leave    its data or type differs from the source's
Secret team-c/s   leave    its data or type differs from the source's
Secret team-d/s   leave    it has rules of its own, which a copy would lose
Secret team-e/s   leave    it is a copy of other/s
`)
			c.ExpectUnchanged(before)
			Equal(t, "failures", list.Adoptable().Apply(ctx, &text), 0)
			Equal(t, "failures on a version that is gone", list.Adoptable().Apply(ctx, &text), 1)

			_, err = adopt.Plan(ctx, object.Ref{Kind: object.Secret, Namespace: "team-b", Name: "s"}, w.Functions)
			Contains(t, fmt.Sprint(err), "is not pushed anywhere")
		})
		c.SetData(source, Map{"k": "three"})
		adopted := c.ExpectData(equal, Map{"k": "three"})
		Equal(t, "UID and label", []string{string(adopted.UID), adopted.Labels["own"]}, []string{string(before.UID), "label"})
	})
}
