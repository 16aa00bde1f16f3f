package access_test

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/cli/access"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

const (
	to, selector, keys  = "keyferry.io/replicate-to", "keyferry.io/replicate-to-selector", "keyferry.io/keys"
	allowPull, pullFrom = "keyferry.io/allow-pull", "keyferry.io/pull-from"
)

var credentials = Map{"user": "c4n4ry-user", "password": "c4n4ry-password"}

type cluster struct {
	*harness.Harness
	surveyor *access.Surveyor
}

func run(t *testing.T, test func(*cluster)) {
	t.Helper()
	harness.Run(t, "*", func(h *harness.Harness) {
		c := &cluster{Harness: h}
		c.Config.SourceNamespaces = c.Globs("platform")
		c.Prepare = func(w *kfsync.Wiring) { c.surveyor = access.NewSurveyor(w, &c.Config) }
		c.Namespaces("platform", "team-a", "team-b", "vendor")
		c.Create(Named("Namespace", "shop").Labelled("env", "prod"))
		test(c)
	})
}

// report returns the rows without their heading, with single spaces.
func (c *cluster) report(q access.Query) (rows []string) {
	c.Pass(time.Second)
	c.Command(func(ctx context.Context, _ *kfsync.Wiring) {
		report, err := c.surveyor.Report(ctx, q)
		c.Must(err)
		var text strings.Builder
		c.Must(report.WriteText(&text))
		Lacks(c.T, text.String(), "c4n4ry")
		for line := range strings.Lines(text.String()) {
			rows = append(rows, strings.Join(strings.Fields(line), " "))
		}
	})
	return rows[1:]
}

func TestAccessFollowsChainsGrantsAndDialects(t *testing.T) {
	run(t, func(c *cluster) {
		db := Secret("platform/db", credentials, to, "team-*, !team-b", allowPull, "shop/url")
		c.EditNamespace("platform", func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-pull": "d*=team-b"} })
		c.Create(db, Secret("platform/private", credentials),
			Secret("shop/url", nil, pullFrom, "db=platform/db", "keyferry.io/template", "URL: $(db.password)\nUSER: $(db.user)", keys, "URL", allowPull, "vendor"),
			Secret("vendor/got", nil, pullFrom, "shop/url"), Secret("vendor/asks-in-vain", nil, pullFrom, "platform/db"),
			ConfigMap("team-b/open", Map{"k": "v"}, "reflector.v1.k8s.emberstack.com/reflection-allowed", "true"),
			Secret("team-a/guest", Map{"k": "v"}, to, "vendor"))
		c.Start()
		Equal(t, "one source", c.report(access.Query{Source: harness.RefOf(db)}), []string{
			"Secret platform/db has Secret shop/url password,user keyferry.io/allow-pull",
			"Secret platform/db has Secret team-a/db password,user keyferry.io/replicate-to and --source-namespaces",
			"Secret platform/db has Secret vendor/got password keyferry.io/allow-pull, via Secret shop/url",
			"Secret platform/db may team-*,!team-b (1 namespace now) password,user keyferry.io/replicate-to and --source-namespaces",
			"Secret platform/db may shop/url (1 namespace now) password,user keyferry.io/allow-pull",
			"Secret platform/db may team-b (1 namespace now) password,user keyferry.io/grant-pull on its Namespace",
			"Secret platform/db may vendor (1 namespace now) password keyferry.io/allow-pull, via Secret shop/url",
		})
		all := c.report(access.Query{})
		Equal(t, "the widest", all[0], "ConfigMap team-b/open may * (4 namespaces now) k reflector's annotations")
		Lacks(t, strings.Join(all, "\n"), "private", "asks-in-vain")

		Equal(t, "one namespace", c.report(access.Query{To: "vendor"})[1:], []string{
			"Secret platform/db has Secret vendor/got password keyferry.io/allow-pull, via Secret shop/url",
			"Secret platform/db may vendor (1 namespace now) password keyferry.io/allow-pull, via Secret shop/url",
			"Secret shop/url has Secret vendor/got URL keyferry.io/allow-pull",
			"Secret shop/url may vendor (1 namespace now) URL keyferry.io/allow-pull",
			"Secret team-a/guest may vendor (1 namespace now) k keyferry.io/replicate-to, if the target's accept-from names team-a",
			"any in platform (1 namespace now) may push into vendor any --source-namespaces",
		})
	})
}

func TestAccessShowsWhatIsLeftAfterConsentHasGone(t *testing.T) {
	run(t, func(c *cluster) {
		tls := Secret("platform/tls", certtest.NewCA().TLSData(), to, "team-a", "keyferry.io/deletion-policy", "Keep", allowPull, "team-b", keys, "tls.*")
		c.Create(tls, Secret("team-b/pulled", nil, pullFrom, tls.Path()))
		c.Route("team-a/web", Map{"termination": "edge"}, "keyferry.io/tls-from", "tls")
		c.Start()
		c.Unannotate(tls, allowPull)
		c.Unannotate(tls, to)
		const gone = "tls.crt,tls.key nothing any more; it keeps an earlier value"
		want := []string{
			"Secret platform/tls has Secret team-a/tls " + gone, "Secret platform/tls has Secret team-b/pulled " + gone,
			"Secret platform/tls has Route team-a/web tls.crt,tls.key the Route's own annotation, via Secret team-a/tls",
		}
		Equal(t, "rows", c.report(access.Query{Source: harness.RefOf(tls)}), want)
		c.Delete(tls)
		Equal(t, "rows without the source", c.report(access.Query{Source: harness.RefOf(tls)}), want)
	})
}

func TestWhichChangesWiden(t *testing.T) {
	source := Secret("platform/s", credentials)
	const mittwald = "replicator.v1.mittwald.de/replicate-to"
	for name, test := range map[string]struct {
		before, after []string
		change        func(*cluster)
		want          plan.Reason
	}{
		"a first consent":                         {after: []string{allowPull, "team-a"}, want: plan.ReachesMore},
		"a glob that matches no more so far":      {before: []string{to, "shop"}, after: []string{to, "shop*"}, want: plan.ReachesMore},
		"a namespace that does not exist yet":     {before: []string{to, "shop"}, after: []string{to, "shop, later"}, want: plan.ReachesMore},
		"an exclusion is dropped":                 {before: []string{to, "team-*, !team-z"}, after: []string{to, "team-*"}, want: plan.ReachesMore},
		"a whole namespace in place of an object": {before: []string{allowPull, "shop/db"}, after: []string{allowPull, "shop"}, want: plan.ReachesMore},
		"a selector gains a value":                {before: []string{selector, "env=prod"}, after: []string{selector, "env in (prod, dev)"}, want: plan.ReachesMore},
		"a selector loses a condition":            {before: []string{selector, "env=prod, tier!=web"}, after: []string{selector, "env=prod"}, want: plan.ReachesMore},
		"a new regular expression":                {before: []string{mittwald, "shop"}, after: []string{mittwald, "shop,new-.*"}, want: plan.ReachesMore},
		"a filter passes more":                    {before: []string{to, "shop", keys, "user"}, after: []string{to, "shop"}, want: plan.MoreKeys},
		"keys in place of certificates":           {before: []string{"keyferry.io/allow-inject", "shop"}, after: []string{allowPull, "shop"}, want: plan.MoreKeys},
		"a grant": {want: plan.ReachesMore, change: func(c *cluster) {
			c.EditNamespace("platform", func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-pull": "*=shop"} })
		}},
		"a label": {before: []string{selector, "env=prod"}, after: []string{selector, "env=prod"}, want: plan.ReachesMore, change: func(c *cluster) {
			c.EditNamespace("vendor", func(n *corev1.Namespace) { n.Labels = Map{"env": "prod"} })
		}},
		"nothing":                      {before: []string{to, "team-*", selector, "env=prod"}, after: []string{to, "team-*", selector, "env=prod"}},
		"a narrower glob":              {before: []string{to, "team-*"}, after: []string{to, "team-a*, team-b, !team-ab"}},
		"a selector gains a condition": {before: []string{selector, "env=prod"}, after: []string{selector, "env=prod, tier=web"}},
		"a filter passes less":         {before: []string{to, "shop"}, after: []string{to, "shop", keys, "user"}},
		"a pull in place of a push":    {before: []string{to, "shop"}, after: []string{allowPull, "shop/db"}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				snapshot := func(annotations []string) (s access.Snapshot) {
					c.Must(source.Annotated(annotations...).Put(t.Context(), c.Client))
					c.Command(func(ctx context.Context, _ *kfsync.Wiring) {
						var err error
						s, err = c.surveyor.Snapshot(ctx)
						c.Must(err)
					})
					return s
				}
				before := snapshot(test.before)
				if test.change != nil {
					test.change(c)
				}
				var got plan.Reason
				for _, item := range snapshot(test.after).Widenings(before) {
					got = item.Reason
				}
				Equal(t, "reason", got, test.want)
			})
		})
	}
}
