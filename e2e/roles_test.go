//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// listedScenes is how many scenes a test may play with Roles alone.
const listedScenes = 12

// withAndWithoutAClusterRole runs a test as keyferry is shipped, and again with Roles alone.
func withAndWithoutAClusterRole(t *testing.T, test func(*env)) {
	t.Parallel()
	t.Run("with a ClusterRole", func(t *testing.T) { test(newEnv(t, cluster.Options{})) })
	t.Run("with Roles alone", func(t *testing.T) {
		names := []string{"cert-manager"}
		for i := range int32(listedScenes) {
			s := sceneNumber(i + 1)
			names = append(names, s.src, s.a, s.b)
		}
		e := newEnvWithRoles(t, cluster.Options{}, names...)
		// The others must go on beside one that does not exist.
		e.listed = append(e.listed, "absent")
		test(e)
		e.expectNoRequestOutside(e.listed...)
	})
}

// newEnvWithRoles creates the namespaces, and swaps the shipped ClusterRole for a Role in each.
func newEnvWithRoles(t *testing.T, options cluster.Options, names ...string) *env {
	t.Helper()
	options.AuditAll = true
	e := newEnv(t, options)
	e.kubectl("delete", "clusterrolebinding", "keyferry")
	e.Namespaces(names...)
	for _, name := range names {
		e.grantRole(name)
	}
	e.listed = names
	return e
}

func (e *env) grantRole(namespace string) {
	e.T.Helper()
	ctx, rbac, meta := e.T.Context(), e.Client.RbacV1(), metav1.ObjectMeta{Name: "keyferry"}
	shipped, err := rbac.ClusterRoles().Get(ctx, "keyferry", metav1.GetOptions{})
	e.Must(err)
	rules := shipped.Rules
	rules[slices.IndexFunc(rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "namespaces") })].Verbs = []string{"get"}
	_, err = rbac.Roles(namespace).Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	e.Must(err)
	_, err = rbac.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: cluster.Namespace, Name: "keyferry"}},
	}, metav1.CreateOptions{})
	e.Must(err)
}

// expectNoRequestOutside reads the audit log, which has refused requests too.
func (e *env) expectNoRequestOutside(namespaces ...string) {
	e.T.Helper()
	all, err := e.Requests()
	e.Must(err)
	Contains(e.T, strings.Join(all, "\n"), "watch secrets ")
	Equal(e.T, "requests outside the namespaces", slices.DeleteFunc(all, func(request string) bool {
		fields := strings.Fields(request)
		namespace, _, _ := strings.Cut(fields[2], "/")
		return (fields[1] != "namespaces" || fields[0] == "get") && slices.Contains(namespaces, namespace)
	}), nil)
}

func TestNamespacesComeAndGoWithRolesAlone(t *testing.T) {
	e := newEnvWithRoles(t, cluster.Options{Controllers: true, NoStreaming: true}, "platform", "team-a")
	e.listed = append(e.listed, "team-late")
	// With the second flag, a command looks for the daemon's Deployment only in that namespace.
	flags := []string{"--namespaces=" + strings.Join(e.listed, ","), "--leader-election-namespace=" + cluster.Namespace}
	source, local := Secret("platform/s", one, to, "team-*"), Secret("team-a/local", one, to, "team-late")
	e.Create(source, local)
	e.start("--leader-elect")
	replica := e.ExpectData(source.In("team-a"), one)

	t.Log("A namespace that does not exist is reported.")
	const series = `keyferry_blocked{name="team-late",namespace="",object_namespace="",queue="namespaces",reason="NamespaceUnavailable"}`
	expectSeries := func(want bool) {
		t.Helper()
		e.Expect(func() error { return Differ("whether it has "+series, strings.Contains(e.scrape(), series), want) })
	}
	expectSeries(true)
	Contains(t, e.status(e.Keyferry, 1, flags...), "unknown  Namespace team-late", "does not exist, or you may not list")

	t.Log("It gets its copies once it has a Role.")
	e.Namespaces("team-late")
	e.grantRole("team-late")
	e.ExpectData(source.In("team-late"), one)
	expectSeries(false)
	e.status(e.Keyferry, 0, flags...)

	t.Log("A source whose Role is taken away is unknown, even if it is then deleted.")
	e.kubectl("delete", "rolebinding", "keyferry", "--namespace=platform")
	e.deleteNamespace("platform")
	e.ExpectWarning(replica, "SourceUnavailable", "namespace platform does not exist, or keyferry may not read it")
	e.SetData(local, two)
	e.ExpectData(local.In("team-late"), two)
	e.Must(e.daemon.Probe(t.Context(), "/readyz"))
	e.expectNoRequestOutside(append(e.listed, cluster.Namespace)...)
	Contains(t, e.command(e.Keyferry, 0, "prune", append(flags, "--yes")...).Stdout, "Nothing to prune")
	e.ExpectUnchanged(replica)
}
