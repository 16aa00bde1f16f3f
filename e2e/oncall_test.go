//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestStatusSaysWhetherADaemonRuns(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	Contains(t, e.commandAsItIs(e.Admin, 1, "status").Stdout, "Daemon: none is running: 0 of 2 replicas are ready\n")
	Contains(t, e.commandAsItIs(e.Admin, 1, "status", "-ojson").Stdout, `"state": "stopped"`)
	Contains(t, e.commandAsItIs(e.reader("secrets,configmaps,namespaces"), 0, "status").Stdout, "Daemon: it was not checked whether one runs")

	e.start("--leader-elect")
	e.settle()
	running := e.commandAsItIs(e.Admin, 0, "status", "--dialects=all")
	Contains(t, running.Stdout, " leads with ")
	Lacks(t, running.Stdout, "earlier version", "this command is")
	Contains(t, running.Stderr, "Using the flags of Deployment keyferry-system/keyferry. Yours override it for --dialects.")

	t.Log("Replicas that are ready and do not lead do nothing.")
	e.stop()
	e.kubectl("patch", "deployment/keyferry", "--namespace="+cluster.Namespace, "--subresource=status", `--patch={"status":{"replicas":2,"readyReplicas":2}}`)
	Contains(t, e.commandAsItIs(e.Admin, 1, "status").Stdout, "2 of 2 replicas are ready, but none holds the Lease")
}

func TestCommandsGiveTheDaemonsReasonForAFailure(t *testing.T) {
	e := newEnv(t, cluster.Options{Controllers: true})
	var teams []string
	for i := range 25 {
		teams = append(teams, fmt.Sprintf("team-%02d", i))
	}
	e.Namespaces(teams...)
	// The Event's message names only the first three.
	for _, team := range teams[20:] {
		e.kubectl("create", "quota", "none", "--hard=count/secrets=0", "--namespace="+team)
		e.kubectl("patch", "quota/none", "--namespace="+team, "--subresource=status", `--patch={"status":{"hard":{"count/secrets":"0"},"used":{"count/secrets":"0"}}}`)
	}
	e.Expect(func() error {
		_, err := e.Kubectl(t.Context(), "create", "secret", "generic", "attempt", "--dry-run=server", "--namespace=team-24")
		return Differ("whether the quota is in force", err != nil, true)
	})
	source := Secret("default/s", one, to, "team-*")
	e.Create(source)
	e.start()
	e.ExpectWarning(source, "WriteFailed", "and 2 more", "exceeded quota: none")
	e.settle()

	Contains(t, e.status(e.Admin, 1), "WriteFailed: cannot create: ", "exceeded quota: none", "Total: 5 blocked, 20 in-sync")
	Contains(t, e.command(e.Admin, 0, "explain", "secret/s", "--to=team-24").Stdout, "Namespace team-24 does not get", "but the daemon fails there", "exceeded quota")
	Contains(t, e.command(e.reader("secrets,configmaps,namespaces"), 1, "status").Stderr, "Not checked: whether the daemon has tried the pending writes")

	t.Log("explain counts the targets that fare alike.")
	summary := e.command(e.Admin, 0, "explain", "secret/s").Stdout
	Contains(t, summary, "Secret: 17 more", "Secret: 2 more", "add --all")
	Lacks(t, summary, "team-10")
	Contains(t, e.command(e.Admin, 0, "explain", "secret/s", "--all").Stdout, "team-10")

	t.Log("The Event outlasts the quotas, and no longer counts.")
	e.kubectl("delete", "quota", "--all", "--all-namespaces")
	e.SetData(source, two)
	for _, team := range teams {
		e.ExpectData(source.In(team), two)
	}
	e.status(e.Admin, 0)
}

func TestNamespacesAdminIsToldWhatIsUnknown(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.Namespaces("mine", "other")
	e.kubectl("create", "serviceaccount", "admin", "--namespace=mine")
	e.kubectl("create", "role", "admin", "--namespace=mine", "--verb=get,list,watch", "--resource=secrets,configmaps,events")
	e.kubectl("create", "rolebinding", "admin", "--namespace=mine", "--role=admin", "--serviceaccount=mine:admin")
	admin, err := e.ServiceAccount(t.Context(), "mine", "admin")
	e.Must(err)
	source := Secret("default/s", one, to, "mine", allowPull, "mine")
	e.Create(source, Secret("mine/pulled", nil, pullFrom, source.Path()), Secret("mine/pushed", one, to, "other"), Secret("mine/selecting", one, selector, "a=b"))
	e.start()
	e.ExpectData(source.In("mine"), one)
	e.settle()

	for _, access := range []cluster.Access{admin.WithFlags(), e.Admin} {
		status := e.status(access, 1, "--namespaces=mine")
		Contains(t, status, "unknown  Secret mine/pulled", "unknown  Secret mine/s\n", "its source, Secret default/s, is outside the --namespaces", "Secret mine/selecting")
		Lacks(t, status, "blocked", "frozen", "give the daemon")
		Contains(t, e.command(access, 0, "explain", "secret/pushed", "-n", "mine", "--to=other", "--namespaces=mine").Stdout, "Namespace other may or may not get")
		Contains(t, e.command(access, 2, "explain", "secret/s", "-n", "default", "--namespaces=mine").Stderr, "nothing is known of it")
	}
	t.Log("A slip of their own is still one.")
	e.Create(Secret("mine/slip", one, to, "team-.*"))
	Contains(t, e.status(admin.WithFlags(), 1, "--namespaces=mine"), "blocked  Secret mine/slip")
}

func TestKubeconfigWithAnOIDCProvider(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	config, err := clientcmd.LoadFromFile(e.Keyferry.Kubeconfig)
	e.Must(err)
	// A ServiceAccount's token is a JWT too, so the provider sends it and does not call the issuer.
	user := config.AuthInfos["local"]
	user.AuthProvider = &clientcmdapi.AuthProviderConfig{Name: "oidc", Config: Map{"idp-issuer-url": "https://127.0.0.1:1", "client-id": "kubectl", "id-token": user.Token}}
	user.Token = ""
	withOIDC := e.Keyferry
	withOIDC.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	e.Must(clientcmd.WriteToFile(*config, withOIDC.Kubeconfig))
	Equal(t, "status", e.status(withOIDC, 0), "Total: 0 in-sync\n")
}

func TestRecipeForOffboardingATenant(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.Namespaces("platform")
	e.Create(Named("Namespace", "other").Labelled("tier", "app"), Named("Namespace", "stays").Labelled("tier", "app"))
	for i := range 12 {
		e.Create(Named("Namespace", fmt.Sprint("acme-", i)).Labelled("tier", "app", "tenant", "acme"))
	}
	source := Secret("platform/s", one, selector, "tier=app")
	e.Create(source)
	e.start("--deletion-delay=1m")
	e.settle()
	steps := e.blocksUnder("sharing.md", "Offboarding a tenant", "sh")
	e.kubectl("label", "namespace/other", "tier-")
	e.shell(0, steps[0], nil)
	e.ExpectWarning(source, "DeletionHeld")
	Contains(t, e.command(e.Admin, 2, "prune", "--to=", "--yes").Stderr, "--to")
	Contains(t, e.shell(0, steps[1], nil), "Pruned 12 of 12")
	e.ExpectAbsent(source.In("acme-0"), source.In("acme-11"))
	e.ExpectData(source.In("other"), one)
}
