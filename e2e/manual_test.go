//go:build e2e

package e2e

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/kongtest"
)

// platformPushes is the flag that the manual takes for granted.
const platformPushes = "--source-namespaces=platform"

// blocksUnder returns the code blocks in that language after a heading of a page in docs.
func (e *env) blocksUnder(page, heading, language string) []string {
	e.T.Helper()
	_, section, _ := strings.Cut(string(e.read("docs/"+page)), "# "+heading+"\n")
	var blocks []string
	for _, groups := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, groups[1])
	}
	if len(blocks) == 0 {
		e.T.Fatalf("%s has no block of %s under the heading %q", page, language, heading)
	}
	return blocks
}

func (e *env) exampleUnder(page, heading string) string {
	e.T.Helper()
	return e.blocksUnder(page, heading, "yaml")[0]
}

// shell runs a script as the administrator would, in a folder that has the files, and expects that exit code.
func (e *env) shell(wantCode int, script string, files Map) string {
	e.T.Helper()
	folder := e.T.TempDir()
	for name, text := range files {
		e.Must(os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	binary, err := filepath.Abs(raceBinary)
	e.Must(err)
	e.Must(os.Symlink(binary, filepath.Join(folder, "keyferry")))
	e.Must(os.Symlink(e.KubectlPath(), filepath.Join(folder, "kubectl")))
	cmd := exec.CommandContext(e.T.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = folder, []string{"HOME=" + folder, "PATH=" + folder, "KUBECONFIG=" + e.Admin.Kubeconfig, "GORACE=" + os.Getenv("GORACE")}
	output, _ := cmd.CombinedOutput() // The exit code tells.
	Equal(e.T, fmt.Sprintf("exit code of\n%s\nafter\n%s", script, output), cmd.ProcessState.ExitCode(), wantCode)
	expectNoValues(e.T, string(output))
	return string(output)
}

func TestExampleThatOpensEachFeature(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.installRoutes()
	e.Namespaces("platform", "team-a", "team-b", "cert-manager")
	kong := kongtest.New()
	server := httptest.NewServer(kong)
	t.Cleanup(server.Close)
	e.kubectl("apply", "-f", "manifests/kong/", "-f", "manifests/serviceaccount/", "-f", "manifests/restart/")
	e.start(append(restartArgs, platformPushes, "--kong-admin-url="+server.URL, "--kong-tag=cluster-a", "--attach-pull-secrets=platform/registry")...)

	ca := certtest.NewCA()
	pair := ca.TLSData()
	e.Create(Secret("cert-manager/service-ca-root", Map{"tls.crt": ca.PEM}), Secret("team-a/shop-tls", pair), Secret("team-b/store-tls", pair))
	for page, headings := range map[string][]string{
		"sharing.md":  {"Pushing", "Pulling", "Pull secrets"},
		"tls.md":      {"CA bundles", "OpenShift Routes", "Kong"},
		"rotating.md": {"Restarts", "Waves"},
	} {
		for _, heading := range headings {
			e.pipe(e.exampleUnder(page, heading), "apply", "-f", "-")
		}
	}

	e.ExpectData(Named("Secret", "team-b/api-token"), Map{"token": "example-token"})
	e.ExpectData(Named("Secret", "team-a/app-database"), Map{"password": "example-password"})
	e.ExpectData(Named("ConfigMap", "team-a/service-ca"), Map{"ca.crt": ca.PEM})
	e.ExpectRoute(Named("Route", "team-a/shop"), routeFields(pair))
	e.Expect(func() error {
		return Differ("certificates by host", kong.Served(), Map{"store.apps.example.com": pair["tls.crt"]})
	})
	e.ExpectData(Named("Secret", "team-a/shop-db"), Map{"password": "example-password"})
	e.ExpectPullSecrets(Named("ServiceAccount", "team-a/shop"), "registry")
	e.settle()
	e.SetData(Named("Secret", "platform/api-token"), Map{"token": "rotated"})
	e.ExpectEvent(Named("Deployment", "team-a/shop"), "Normal Restarted", "Secret api-token")
}

func TestQuickStart(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.start(platformPushes, "--leader-elect")
	steps := e.blocksUnder("quickstart.md", "Quick start", "sh")
	share, rotate, ask, slip := steps[0], steps[1], steps[2], steps[3]
	copied := Named("Secret", "team-b/api-token")

	e.shell(0, share, nil)
	e.shell(0, rotate, nil)
	Equal(t, "the value when verify returns", e.Get(copied).Data, Map{"token": "second"})
	Contains(t, e.shell(0, ask, nil), "Namespace default does not get", "team-b")
	Contains(t, e.shell(1, slip, nil), `did you mean "team-*"`)
	e.settle()
	e.ExpectData(copied, Map{"token": "second"})
}

func TestRecipeForAnOperatorsSecret(t *testing.T) {
	e := newEnv(t, cluster.Options{Controllers: true})
	e.Namespaces("db", "shop", "reports")
	e.start(platformPushes)
	credentials := func(password string) Object {
		return Secret("db/db-credentials", Map{"username": "app", "password": password, "uri": "postgres://" + password, "admin": canary})
	}
	expectShared := func(password string) []Object {
		t.Helper()
		return []Object{
			e.ExpectData(Named("Secret", "shop/database"), Map{"DB_USER": "app", "DB_PASSWORD": password}),
			e.ExpectData(Named("Secret", "reports/postgres"), Map{"uri": "postgres://" + password}),
		}
	}
	owner, references := e.createOwner("db/cluster")
	owned := credentials(canary + "1")
	owned.OwnerReferences = references
	e.Create(owned)
	e.pipe(e.exampleUnder("sharing.md", "An operator's Secret for two apps"), "apply", "-f", "-")
	e.ExpectWarning(Named("Secret", "db/for-shop"), "PushRefused")
	e.shell(0, e.blocksUnder("sharing.md", "An operator's Secret for two apps", "sh")[0], nil)
	expectShared(canary + "1")

	t.Log("An app cannot pull the other keys.")
	greedy := Secret("shop/greedy", nil, pullFrom, owned.Path())
	e.Create(greedy)
	e.ExpectWarning(greedy, "SourceUnavailable")

	t.Log("The operator overwrites its Secret, and later replaces it.")
	owned = credentials(canary + "2")
	owned.OwnerReferences = references
	e.Must(owned.Put(t.Context(), e.Client))
	copies := expectShared(canary + "2")
	e.Delete(owner)
	e.ExpectAbsent(owned)
	e.settle()
	for _, replica := range copies {
		e.ExpectUnchanged(replica)
	}
	e.Create(credentials(canary + "3"))
	expectShared(canary + "3")
	e.ExpectData(greedy, nil)
	Lacks(t, strings.Join(e.writes(), "\n"), "db-credentials", "delete ")
}

func TestRecipeForCleaningUpAfterATenant(t *testing.T) {
	e := newEnv(t, cluster.Options{Controllers: true})
	e.Namespaces("tenant-x", "platform", "team-a", "team-b")
	theirs, ours := Secret("tenant-x/spam", one, to, "team-*"), Secret("platform/kept", one, to, "team-a", "keyferry.io/deletion-policy", "Keep")
	e.Create(theirs, ours)
	e.start()
	copies := []Object{e.ExpectData(theirs.In("team-a"), one), e.ExpectData(theirs.In("team-b"), one)}
	kept := e.ExpectData(ours.In("team-a"), one)
	e.Delete(ours)

	const excluded = "--source-namespaces=*,!tenant-x"
	e.kubectl("patch", "deployment", "keyferry", "--namespace="+cluster.Namespace, "--type=json",
		"--patch", `[{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"`+excluded+`"}]`)
	e.stop()
	e.start(excluded)
	Contains(t, e.command(e.Admin, 0, "prune", "-n", "tenant-x", "--yes").Stdout, "Nothing to prune")

	e.deleteNamespace("tenant-x")
	e.ExpectEvent(Named("Namespace", "tenant-x"), "Warning PushRefused", "keyferry prune secret/spam -n tenant-x")
	Contains(t, e.command(e.Admin, 0, "prune", "-n", "tenant-x").Stdout, "team-a/spam", "team-b/spam", "PushRefused")
	e.ExpectUnchanged(copies[0])
	e.command(e.Admin, 0, "prune", "-n", "tenant-x", "--yes")
	e.ExpectAbsent(copies...)
	e.ExpectEvent(Named("Namespace", "tenant-x"), "Normal CopiesDeleted", "Deleted 2 copies")
	e.ExpectUnchanged(kept)
	e.status(e.Admin, 0)
}

func TestRecipeForRenewingInStages(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.start(append(restartArgs, platformPushes)...)
	e.Create(Named("Namespace", "platform"), Named("Namespace", "team-canary"), Named("Namespace", "team-a").Labelled("env", "staging"), Named("Namespace", "team-b"))
	newPair := func() Map {
		leaf := certtest.SelfSigned(certtest.Spec{})
		return Map{"tls.crt": leaf.PEM, "tls.key": leaf.KeyPEM}
	}
	old, renewed := newPair(), newPair()
	wildcard, teams := Secret("platform/wildcard", old, to, "team-*").Typed(corev1.SecretTypeTLS), []string{"team-canary", "team-a", "team-b"}
	e.Create(wildcard)
	for _, team := range teams {
		e.deploy(Named("Deployment", team+"/web").Annotated(restartOnChange, "true"), wildcard)
	}
	k.expectHistories(map[string]int{"": len(teams)})
	steps := e.blocksUnder("rotating.md", "Renew a certificate in stages", "sh")
	e.shell(0, strings.Replace(steps[0], "=10m", "=1s", 1), nil)

	t.Log("A key that does not match reaches no copy.")
	writes := len(e.writes())
	e.SetData(wildcard, Map{"tls.crt": renewed["tls.crt"], "tls.key": old["tls.key"]})
	e.ExpectWarning(wildcard, "InvalidCertificate", "mismatched")

	e.shell(0, steps[1], renewed)
	Contains(t, e.shell(0, steps[2], nil), "wave 2 (env=staging)", "Total: 7 current")
	e.expectRolledOut()
	Equal(t, "order of the writes", e.namespacesWritten(writes), teams)
}

func TestRecipeForALeakedCredential(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.start(append(restartArgs, platformPushes)...)
	e.Namespaces("platform", "team-a", "team-b")
	source := Secret("platform/db", one, to, "team-*", "keyferry.io/replicate-as", "s", rolloutOrder, "team-a", rolloutSoak, "1h")
	e.Create(source)
	e.deploy(Named("Deployment", "team-a/web").Annotated(restartOnChange, "true"), Named("Secret", "s"))
	e.deploy(Named("Deployment", "team-b/web"), Named("Secret", "s"))
	e.createPod("team-b/debug")
	k.expectHistories(map[string]int{"one": 3})

	steps := e.blocksUnder("rotating.md", "A credential has leaked", "sh")
	e.shell(0, steps[0], Map{"new-password.yaml": "stringData: {k: " + two["k"] + "}"})
	k.expectHistories(map[string]int{"one two": 1, "one": 2})
	e.expectRolledOut()
	e.status(e.Admin, 0, restartFlags...)
	commands := regexp.MustCompile(`kubectl .*`).FindAllString(e.shell(1, steps[1], nil), -1)
	Equal(t, "number of commands", len(commands), 2)
	e.shell(0, strings.Join(commands, "\n"), nil)
	e.shell(0, steps[2], nil)
	k.expectHistories(map[string]int{"one two": 3})
}
