package rotation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/cli/verify"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// findings returns what is not current, as "object: outcome reason".
func (c *cluster) findings(ignored ...string) []string {
	c.T.Helper()
	var found []string
	for _, item := range c.verify(ignored...).Items {
		if item.Outcome != verify.Current {
			found = append(found, fmt.Sprintf("%s: %s %s", item.Object, item.Outcome, item.Reason))
		}
	}
	slices.Sort(found)
	return found
}

func TestVerifyStartsFromWhatAsksForTheValue(t *testing.T) {
	const template = "keyferry.io/template"
	rotate := func(c *cluster, annotations ...string) {
		c.Edit(c.source, func(o *Object) { *o = o.Annotated(annotations...).Holding(two) })
	}
	for name, test := range map[string]struct {
		act  func(*cluster)
		want []string
	}{
		"a rotation that is done": {act: func(c *cluster) {
			c.deploy("team-c/web")
			rotate(c)
		}},
		"a copy waits for its wave": {
			act:  func(c *cluster) { rotate(c, soak, "1h", order, "team-[ab]") },
			want: []string{"Secret team-c/s: stale LacksValue"},
		},
		"one edit drops a namespace and rotates": {
			act: func(c *cluster) {
				c.deploy("team-c/web")
				rotate(c, to, "team-[ab]", "keyferry.io/deletion-delay", "0s")
			},
			want: []string{"Deployment team-c/web: stale CopyDeleted"},
		},
		"a target's template becomes invalid": {
			act: func(c *cluster) {
				url := Secret("other/url", nil, pullFrom, "db=src/s", template, "k: $(db.k|base64)")
				c.Create(url)
				c.ExpectNew(url, "k")
				c.Annotate(url, template, "k: $(db.k")
				rotate(c)
			},
			want: []string{"Secret other/url: unknown Blocked"},
		},
		"a target's pull-from becomes invalid": {
			act: func(c *cluster) {
				c.Create(Secret("other/pulled", three, pullFrom, "src/s/"), Secret("other/unrelated", three, pullFrom, "a/b/c"))
			},
			want: []string{"Secret other/pulled: unknown Blocked"},
		},
		"a target has no consent": {
			act:  func(c *cluster) { c.Create(Secret("system/pulled", nil, pullFrom, "src/s")) },
			want: []string{"Secret system/pulled: unknown Blocked"},
		},
		"the source's own template cannot be rendered again": {
			act: func(c *cluster) {
				c.Annotate(c.source, template, "url: $(self.k)")
				c.pass(3 * tick)
				c.Annotate(c.source, template, "url: $(self.missing)")
			},
			want: []string{"Secret src/s: stale HalfBuilt", "Secret team-a/s: unknown Blocked", "Secret team-b/s: unknown Blocked", "Secret team-c/s: unknown Blocked"},
		},
		"the source is invalid and has no copies": {
			act: func(c *cluster) {
				c.source = Secret("src/new", value("new"), to, "team-.*")
				c.Create(c.source)
			},
			want: []string{"Secret src/new: unknown Blocked"},
		},
		"copies made by hand": {
			act: func(c *cluster) {
				c.Create(Secret("other/s", one), Secret("other/renamed", Map{"k": one["k"] + "\n"}), ConfigMap("other/url", Map{"url": "x://u:" + one["k"] + "@db"}), Secret("other/fresh", two))
				c.deployUsing("other/web", "renamed")
				rotate(c)
			},
			want: []string{
				"ConfigMap other/url: stale OldValue", "Deployment other/web: stale LacksValue",
				"Secret other/fresh: unrelated PresentValue", "Secret other/renamed: stale OldValue", "Secret other/s: stale OldValue",
			},
		},
		"a namesake with other data": {
			act: func(c *cluster) {
				c.Create(Secret("other/s", three), Secret("system/s", three))
				c.deployUsing("other/web", "s")
			},
			want: []string{"Deployment other/web: unknown OtherData", "Secret other/s: unrelated OtherData", "Secret system/s: unrelated OtherData"},
		},
		"short and common values": {
			act: func(c *cluster) {
				common := Map{"k": one["k"], "user": "postgres", "port": "5432"}
				c.SetData(c.source, common)
				c.pass(3 * tick)
				c.Create(Secret("other/unrelated", Map{"user": "postgres", "port": "5432"}))
				rotate(c)
			},
		},
		"a bundle keeps a root that was dropped": {
			act: func(c *cluster) {
				c.SetData(c.source, Map{"ca.crt": certtest.NewCA().PEM})
				c.Create(ConfigMap("other/trust", nil, "keyferry.io/inject-ca-from", "src/s", "keyferry.io/ca-overlap", "true"))
				c.CreateWith(Named("ValidatingWebhookConfiguration", "hook").Annotated("keyferry.io/inject-ca-from", "src/s", "keyferry.io/ca-overlap", "true"), `"webhooks":[{"name":"a","clientConfig":{"url":"https://a"}}]`)
				c.pass(3 * tick)
				c.SetData(c.source, Map{"ca.crt": certtest.NewCA().PEM})
			},
			want: []string{"ConfigMap other/trust: stale DroppedRoot", "ValidatingWebhookConfiguration hook: stale DroppedRoot"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, func(c *cluster) {
				c.start(soak, "0s", allowPull, "other", "keyferry.io/allow-inject", "other, /hook")
				test.act(c)
				c.pass(patience)
				Equal(t, "what is not current", c.findings(), test.want)
			})
		})
	}
}

func TestVerifyListsWhatItIgnores(t *testing.T) {
	run(t, func(c *cluster) {
		c.start()
		c.Create(Secret("other/s", three))
		c.deployUsing("other/web", "s")
		Equal(t, "with the Secret", c.findings("other/s"), []string{"Secret other/s: unrelated Ignored"})
		Equal(t, "with the workload", c.findings("oth*/web"), []string{"Deployment other/web: unrelated Ignored", "Secret other/s: unrelated OtherData"})
	})
}

func TestVerifyNeedsNoRestartsToSayThatACopyIsHeld(t *testing.T) {
	run(t, func(c *cluster) {
		c.start(soak, "0s")
		c.deploy("team-a/web")
		c.SetData(c.source, bad)
		c.pass(patience)
		var text strings.Builder
		c.Must(c.verify().WriteText(&text))
		Contains(t, text.String(), "keyferry status has it as held (LaterWave)\n  Secret team-b/s\n  Secret team-c/s")
	})
}

func TestVerifyComparesVersionsOnlyWithinOneEtcd(t *testing.T) {
	run(t, func(c *cluster) {
		c.start()
		c.deployUsing("src/web", "s")
		hasOwnEtcd := false
		c.Fake.Lock()
		c.Fake.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			pods, err := c.Client.CoreV1().Pods(action.GetNamespace()).List(t.Context(), action.(clienttesting.ListActionImpl).ListOptions)
			for i := range pods.Items {
				pods.Items[i].ResourceVersion = "1"
			}
			if hasOwnEtcd {
				pods.ResourceVersion = "1"
			}
			return true, pods, err
		})
		c.Fake.Unlock()
		Equal(t, "in one etcd", c.findings(), []string{"Deployment src/web: unknown TimeUnknown"})
		hasOwnEtcd = true
		Equal(t, "in two", c.findings(), nil)
	})
}
