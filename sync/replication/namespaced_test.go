package replication_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clienttesting "k8s.io/client-go/testing"

	"github.com/keyferry/keyferry/internal/cli/prune"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	kfsync "github.com/keyferry/keyferry/sync"
)

// pastRetry covers a turn of the probe through a few namespaces, and the informers' longest back-off.
const pastRetry = 2 * time.Minute

const reflectorPrefix = "reflector.v1.k8s.emberstack.com/"

// refuseNamespaces gives keyferry Roles that do not allow get on their Namespaces.
func (c *cluster) refuseNamespaces() {
	c.Refuse("get", "namespaces", func(clienttesting.Action) error {
		return apierrors.NewForbidden(corev1.Resource("namespaces"), "", nil)
	})
}

func TestGlobsMatchAmongTheListedNamespaces(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Namespaces = []string{"src", "team-a", "kube-system"}
		c.refuseNamespaces()
		source := Secret("src/s", one, to, "team-*, other, kube-system")
		c.replicate(source)
		Equal(t, "namespaces with a copy", c.namespacesWith(source), []string{"team-a"})
		c.ExpectWarning(source, "PushRefused", "--protected-namespaces; to allow copies, take it out")
		Contains(t, c.Status(), "NoEffect: these namespaces get no copy, since they are not in --namespaces: other")
		for _, action := range c.Fake.Actions() {
			namespace := action.GetNamespace()
			if action.Matches("get", "namespaces") {
				namespace = action.(clienttesting.GetAction).GetName()
			}
			Equal(t, fmt.Sprint("whether this is in a listed namespace: ", action), slices.Contains(c.Config.Namespaces, namespace), true)
		}

		c.Annotate(source, to, "team-b")
		c.ExpectWarning(source, "NothingSelected", "matches no namespace of --namespaces")
	})
}

func TestSelectorFreezesItsSourceWithoutNamespaceLabels(t *testing.T) {
	for name, annotations := range map[string][]string{
		"native":    {selector, "env!=prod"},
		"mittwald":  {"replicator.v1.mittwald.de/replicate-to-matching", "!env"},
		"kubed":     {"kubed.appscode.com/sync", "env!=prod"},
		"reflector": {reflectorPrefix + "reflection-allowed", "true", reflectorPrefix + "reflection-auto-enabled", "true", reflectorPrefix + "reflection-auto-namespaces-selector", "env!=prod"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Config.Namespaces = []string{"src", "team-a", "team-b"}
				source := Secret("src/s", one, to, "team-a")
				replica := c.replicate(source)
				c.Edit(source, func(o *Object) { *o = o.Holding(two).Annotated(annotations...) })
				c.ExpectWarning(source, "InvalidAnnotation", "is a selector, and with --namespaces")
				c.Pass(pastDelay)
				c.ExpectUnchanged(replica)
				c.ExpectAbsent(source.In("team-b"))
			})
		})
	}
}

func TestConsentNeedsNoNamespaceObject(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Namespaces = []string{"src", "team-a"}
		c.refuseNamespaces()
		c.annotateNamespace("src", Map{"keyferry.io/grant-pull": "*=*"})
		bySelector := Secret("src/selector", one, reflectorPrefix+"reflection-allowed", "true", reflectorPrefix+"reflection-allowed-namespaces-selector", "env!=prod")
		mirror := Secret("team-a/mirror", nil, reflectorPrefix+"reflects", "src/selector")
		granted, outside := Secret("team-a/granted", nil, pullFrom, "src/selector"), Secret("team-a/outside", nil, pullFrom, "other/s")
		everywhere := Secret("src/everywhere", one, "kubed.appscode.com/sync", "")
		c.Create(bySelector, mirror, granted, outside, everywhere, Secret("other/s", one, allowPull, "*"))
		c.Start()

		c.ExpectWarning(bySelector, "InvalidAnnotation", "is a selector")
		Lacks(t, c.ExpectWarning(granted, "SourceUnavailable", "allow-pull=team-a/granted"), "grant-pull")
		c.ExpectWarning(outside, "SourceUnavailable", "namespace other is not in --namespaces")
		for _, target := range []Object{mirror, granted, outside} {
			c.ExpectData(target, nil)
		}
		c.ExpectData(everywhere.In("team-a"), one)
	})
}

func TestCopyOfASourceOutsideTheListIsFrozen(t *testing.T) {
	run(t, func(c *cluster) {
		source := Secret("src/s", one, to, "team-a")
		replica := c.replicate(source)
		c.Stop()
		c.Delete(source)
		mirror := Secret("team-a/mirror", one, reflectorPrefix+"reflects", "src/mirror", reflectorPrefix+"auto-reflects", "True")
		c.Create(mirror, Secret("other/s", two, to, "team-a"))
		c.Config.Namespaces = []string{"other", "team-a"}
		c.Start()

		c.ExpectWarning(replica, "SourceUnavailable", "the copy of Secret src/s is frozen, since namespace src is not in --namespaces")
		c.Pass(time.Hour)
		c.ExpectUnchanged(replica)
		Lacks(t, c.Status(), "Orphaned")
		c.Command(func(ctx context.Context, w *kfsync.Wiring) {
			list, err := prune.Plan(ctx, w.Functions)
			c.Must(err)
			Equal(t, "copies to prune", len(list), 0)
		})
	})
}

func TestNamespaceThatRefusesIsLeftOutAndComesBack(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Namespaces = []string{"src", "other", "team-a", "team-b"}
		refusing := RefuseIn(&c.Fake.Fake)
		refusing.Set("team-b")
		kept, deleted, other := Secret("src/kept", one, to, "team-*", allowPull, "*"), Secret("src/deleted", one, to, "team-a"), Secret("other/o", one, to, "team-a")
		target := Secret("team-a/target", nil, pullFrom, kept.Path())
		c.Create(deleted, other, target)
		replica := c.replicate(kept)
		c.Probe()
		c.ExpectAbsent(kept.In("team-b"))

		refusing.Set("src")
		c.Pass(pastRetry)
		c.Delete(deleted)
		c.SetData(kept, two)
		c.SetData(other, two)
		c.Pass(pastRetry)
		c.ExpectData(other.In("team-a"), two)
		c.ExpectUnchanged(replica)
		c.ExpectData(deleted.In("team-a"), one)
		c.ExpectWarning(replica, "SourceUnavailable", "namespace src does not exist, or keyferry may not read it")
		c.ExpectWarning(target, "SourceUnavailable", "namespace src does not exist, or keyferry may not read it")
		c.ExpectConverged()

		refusing.Set()
		c.Pass(pastRetry)
		Equal(t, "UID", c.ExpectData(replica, two).UID, replica.UID)
		c.ExpectData(kept.In("team-b"), two)
		c.ExpectData(target, two)
		c.ExpectAbsent(deleted.In("team-a"))
	})
}
