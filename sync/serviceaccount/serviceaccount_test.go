package serviceaccount_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/explain"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
)

const (
	to    = "keyferry.io/replicate-to"
	optIn = "keyferry.io/pull-secrets"
	mark  = "state.keyferry.io/pull-secrets"
	delay = 3 * time.Second
)

type cluster struct {
	*harness.Harness
}

func run(t *testing.T, test func(*cluster)) {
	t.Helper()
	harness.Run(t, "serviceaccount,replication", func(h *harness.Harness) {
		c := &cluster{h}
		accounts, err := match.Objects.Selection("default,ci-*")
		c.Must(err)
		c.Config.AttachTo, c.Config.DeletionDelay = accounts, delay
		c.attach("registry", "mirror")
		c.Namespaces("src", "team-a", "team-b")
		test(c)
	})
}

// attach sets --attach-pull-secrets to these Secrets in src.
func (c *cluster) attach(names ...string) {
	c.Config.PullSecrets = nil
	for _, name := range names {
		c.Config.PullSecrets = append(c.Config.PullSecrets, object.Ref{Kind: object.Secret, Namespace: "src", Name: name})
	}
}

func (c *cluster) account(path string, entries []string, annotations ...string) Object {
	c.T.Helper()
	o := Named("ServiceAccount", path).Annotated(annotations...)
	account := &corev1.ServiceAccount{ObjectMeta: o.ObjectMeta, ImagePullSecrets: PullSecrets(entries...)}
	_, err := c.Client.CoreV1().ServiceAccounts(o.Namespace).Create(c.T.Context(), account, metav1.CreateOptions{})
	c.Must(err)
	return o
}

func TestSecretIsAttachedWhereItOrItsCopyIs(t *testing.T) {
	run(t, func(c *cluster) {
		beside, plain, elsewhere := c.account("src/default", nil), c.account("team-a/default", []string{"z", "a"}), c.account("team-b/default", nil)
		globbed, unnamed := c.account("team-a/ci-runner", nil), c.account("team-a/app", nil)
		optedIn, optedOut := c.account("team-a/shop", nil, optIn, " True "), c.account("team-a/ci-off", nil, optIn, "false")
		c.Create(RegistrySecret("src/registry", to, "team-a"), RegistrySecret("team-b/registry"),
			RegistrySecret("src/mirror", to, "team-a", "keyferry.io/replicate-as", "cache"))
		Contains(t, c.Status(), "update   Secret src/mirror -> ServiceAccount src/default", "NotAttached")
		c.Start()

		c.ExpectPullSecrets(beside, "mirror", "registry")
		for _, o := range []Object{plain, globbed, optedIn} {
			account, err := c.Client.CoreV1().ServiceAccounts(o.Namespace).Get(t.Context(), o.Name, metav1.GetOptions{})
			c.Must(err)
			Equal(t, "mark of "+o.Name, account.Annotations[mark], "cache,registry")
			if o.Name == plain.Name {
				Equal(t, "others' entries", account.ImagePullSecrets[:2], PullSecrets("z", "a"))
			}
		}
		for _, o := range []Object{elsewhere, unnamed, optedOut} {
			c.ExpectPullSecrets(o)
		}
		c.ExpectSilence()
	})
}

func TestOnlyEntriesThatKeyferryAddedAreRemoved(t *testing.T) {
	run(t, func(c *cluster) {
		source := RegistrySecret("src/registry", to, "team-*")
		added, byHand, leaving := c.account("team-a/default", []string{"own"}), c.account("team-b/default", []string{"registry"}), c.account("team-a/shop", nil, optIn, "true")
		c.Create(source)
		c.Start()
		c.ExpectPullSecrets(leaving, "registry")
		c.EditAccount(added, func(a *corev1.ServiceAccount) { a.ImagePullSecrets = PullSecrets("own", "registry", "later") })

		t.Log("Opting out takes effect at once.")
		c.EditAccount(leaving, func(a *corev1.ServiceAccount) { delete(a.Annotations, optIn) })
		c.ExpectPullSecrets(leaving)

		t.Log("A copy that is deleted by hand comes back before the entry goes.")
		c.Requests()
		c.Delete(source.In("team-a"))
		c.Pass(2 * delay)
		c.ExpectRequests("create secrets team-a/registry")

		t.Log("The entry outlasts the copy, which has a delay of its own.")
		c.Unannotate(source, to)
		c.Pass(delay)
		c.ExpectAbsent(source.In("team-a"))
		c.ExpectPullSecrets(added, "own", "registry", "later")
		c.Pass(delay)
		c.ExpectPullSecrets(added, "own", "later")
		c.ExpectPullSecrets(byHand, "registry")
	})
}

func TestMistakesDetachNothing(t *testing.T) {
	run(t, func(c *cluster) {
		account, misspelt := c.account("team-a/default", nil), c.account("team-b/default", nil, "keyferry.io/pull-secret", "false")
		crowded := c.account("src/default", slices.Repeat([]string{"x"}, annotations.MaxPullSecrets+1))
		c.Create(RegistrySecret("src/registry", to, "team-*"), Secret("src/mirror", Map{"k": "v"}, to, "team-*"))
		c.Start()
		c.ExpectWarning(Named("Secret", "src/mirror"), "TypeMismatch", "attached nowhere")
		c.ExpectWarning(misspelt, "InvalidAnnotation", "did you mean keyferry.io/pull-secrets?")
		c.ExpectWarning(crowded, "LimitExceeded", "250 entries")
		c.ExpectPullSecrets(misspelt)

		c.attach("missing")
		c.Start()
		c.Pass(time.Minute)
		c.ExpectWarning(Named("Secret", "src/missing"), "SourceUnavailable", "--attach-pull-secrets")
		Contains(t, c.Status(), "Kept: the entry registry is not from --attach-pull-secrets any more")
		c.EditAccount(account, func(a *corev1.ServiceAccount) { a.Annotations[optIn] = "flase" })
		c.ExpectWarning(account, "InvalidAnnotation")
		c.ExpectPullSecrets(account, "registry")
	})
}

func TestWriterThatEnforcesTheWholeListIsNotFought(t *testing.T) {
	run(t, func(c *cluster) {
		account := c.account("src/default", nil)
		c.Create(RegistrySecret("src/registry"))
		c.Start()
		for range 30 {
			c.EditAccount(account, func(a *corev1.ServiceAccount) { a.ImagePullSecrets = PullSecrets("from-git") })
			c.Pass(time.Second)
		}
		c.ExpectWarning(account, "Contested")
		AtMost(t, "writes", len(c.Logged("Wrote")), 10)
		c.Pass(time.Minute)
		c.ExpectPullSecrets(account, "from-git", "registry")
	})
}

func TestExplainSaysWhyAnAccountIsSkipped(t *testing.T) {
	run(t, func(c *cluster) {
		c.Create(RegistrySecret("src/registry", to, "team-a"))
		c.account("team-a/builder", nil)
		c.account("team-a/default", nil, optIn, "false")
		c.account("team-b/elsewhere", nil)
		c.Start()
		var text strings.Builder
		c.Command(func(ctx context.Context, w *kfsync.Wiring) {
			explanation, err := explain.Explain(ctx, w.Caches.Objects(), object.Ref{Kind: object.Secret, Namespace: "src", Name: "registry"}, "", w.Functions, status.View{})
			c.Must(err)
			c.Must(explanation.WriteText(&text))
		})
		Contains(t, text.String(), "ServiceAccount team-a/builder", "--attach-to does not match", "ServiceAccount team-a/default", "has opted out")
		Lacks(t, text.String(), "elsewhere")
		Lacks(t, c.Status(), "builder")
	})
}
