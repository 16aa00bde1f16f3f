package replication_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/match"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestWhoMayPush(t *testing.T) {
	for name, test := range map[string]struct {
		flag, acceptFrom string
		arrives          bool
	}{
		"nobody by default":                        {},
		"one that the flag names":                  {flag: "src", arrives: true},
		"one that accept-from names":               {acceptFrom: "src", arrives: true},
		"one that a glob of accept-from names":     {flag: "other", acceptFrom: "s*", arrives: true},
		"none by a bare star":                      {flag: "other", acceptFrom: "*"},
		"one of the flag by a bare star":           {flag: "src", acceptFrom: "*", arrives: true},
		"one that is named beside a star":          {acceptFrom: "*, src", arrives: true},
		"none that the flag excludes":              {flag: "*,!src", acceptFrom: "src"},
		"none that a flag of exclusions excludes":  {flag: "!src", acceptFrom: "src"},
		"none of the flag that accept-from omits":  {flag: "*", acceptFrom: "other"},
		"none that accept-from names and excludes": {acceptFrom: "s*, !src"},
	} {
		for _, listed := range [][]string{nil, {"src", "team-a"}} {
			t.Run(fmt.Sprint(name, listed), func(t *testing.T) {
				run(t, func(c *cluster) {
					c.Config.SourceNamespaces, c.Config.Namespaces = c.Globs(test.flag), listed
					if test.acceptFrom != "" {
						c.annotateNamespace("team-a", Map{accept: test.acceptFrom})
					}
					source := Secret("src/s", one, to, "team-a")
					c.Create(source)
					c.Start()
					if test.arrives {
						c.ExpectData(source.In("team-a"), one)
						c.ExpectNoWarning(source)
					} else {
						c.ExpectWarning(source, "PushRefused")
						c.ExpectAbsent(source.In("team-a"))
					}
				})
			})
		}
	}
}

func TestInvitationComesAndGoesAndDeletesNothing(t *testing.T) {
	for _, listed := range [][]string{nil, {"src", "team-a", "team-b"}} {
		run(t, func(c *cluster) {
			c.Config.SourceNamespaces, c.Config.Namespaces = match.List{}, listed
			setAcceptFrom := func(annotations Map) {
				c.annotateNamespace("team-a", annotations)
				c.Pass(time.Minute)
			}
			source := Secret("src/s", one, to, "*")
			c.Create(source)
			c.Start()
			c.ExpectWarning(source, "PushRefused", "--source-namespaces", "keyferry.io/accept-from=src")

			setAcceptFrom(Map{accept: "src"})
			Equal(t, "namespaces with a copy", c.namespacesWith(source), []string{"team-a"})
			Lacks(t, c.Metrics(), "keyferry_blocked")
			replica := c.Get(source.In("team-a"))

			for _, annotations := range []Map{nil, {accept: "other"}} {
				setAcceptFrom(annotations)
				c.SetData(source, two)
				c.ExpectWarning(source, "PushRefused", "team-a/s")
				c.ExpectUnchanged(replica)
			}
			setAcceptFrom(Map{accept: "src"})
			c.ExpectData(replica, two)
			c.Delete(source)
			c.Pass(pastDelay)
			c.ExpectAbsent(replica)
		})
	}
}

func TestTenantsNamesakeDoesNotTakeOverDuringAReissue(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.SourceNamespaces = c.Globs("src")
		source := Secret("src/s", one, to, "team-*")
		c.Create(Secret("other/s", two, to, "team-*"))
		replica := c.replicate(source)
		c.Delete(source)
		c.Pass(pastDelay)
		c.ExpectAbsent(replica)
		c.Create(source)
		c.ExpectData(replica, one)
	})
}

func TestNamespaceThatMayNotBeReadIsReportedAndTakesWhatTheFlagAllows(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.SourceNamespaces, c.Config.Namespaces = c.Globs("src"), []string{"src", "other", "team-a"}
		c.annotateNamespace("team-a", Map{accept: "other"})
		c.refuseNamespaces()
		guest := Secret("other/guest", one, to, "team-a")
		c.Create(guest)
		c.replicate(Secret("src/s", one, to, "team-a"))
		c.ExpectAbsent(guest.In("team-a"))
		Contains(t, fmt.Sprint(c.Log()), "accept-from and grants have no effect")
		Contains(t, c.Status(), "NamespaceUnread", "Namespace team-a")
	})
}

func TestNothingEntersANamespaceWhoseAcceptFromIsLate(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Namespaces = []string{"src", "team-a"}
		c.annotateNamespace("team-a", Map{accept: "*,!*"})
		until := time.Now().Add(time.Minute)
		c.Refuse("get", "namespaces", func(clienttesting.Action) error {
			if time.Now().Before(until) {
				return errors.New("no answer")
			}
			return nil
		})
		source := Secret("src/s", one, to, "team-a")
		c.Create(source)
		c.Start()
		c.Pass(2 * time.Minute)
		c.ExpectWarning(source, "PushRefused")
		c.ExpectAbsent(source.In("team-a"))
	})
}

func TestForgedCopiesInOneNamespaceHoldUpNobody(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.MaxDeletes = 10
		source := Secret("src/s", one, to, "team-*")
		replica := c.replicate(source)
		for i := range 11 {
			path := fmt.Sprint("other/forged-", i)
			forged := copyAt("other", one).Annotated("state.keyferry.io/place", path, "state.keyferry.io/deletion-delay", "24h")
			forged.Name = fmt.Sprint("forged-", i)
			c.Create(forged)
		}
		c.Annotate(source, to, "team-b")
		c.Pass(pastDelay)
		c.ExpectAbsent(replica)
	})
}

func TestNewLeaderKnowsThePolicyThatItSawAsAStandby(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		replica := c.replicate(source)
		c.StandBy()
		c.Annotate(source, policy, "Keep")
		c.Delete(source)
		c.Pass(time.Second)
		c.Lead()
		c.Pass(time.Minute)
		Equal(t, "mark", c.ExpectData(replica, one).Annotations["state.keyferry.io/deletion-policy"], "Keep")
	})
}
