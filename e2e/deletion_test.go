//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const width = 100

// wideSource returns a source, not yet created, for width new namespaces.
func (e *env) wideSource() Object {
	for i := range width {
		e.Namespaces(fmt.Sprint("wide-", i))
	}
	return Secret("default/wide", one, to, "wide-*")
}

// copiesWith counts the wide source's copies that hold the data.
func (e *env) copiesWith(data Map) (count int) {
	list, err := e.Client.CoreV1().Secrets("").List(e.T.Context(), metav1.ListOptions{FieldSelector: "metadata.name=wide,metadata.namespace!=default"})
	e.Must(err)
	for _, secret := range list.Items {
		if string(secret.Data["k"]) == data["k"] {
			count++
		}
	}
	return count
}

func (e *env) expectCopies(data Map, want int) {
	e.T.Helper()
	e.Expect(func() error { return Differ("copies", e.copiesWith(data), want) })
}

// noBrake lets all the copies of the wide source go at once.
const noBrake = "--max-deletes=0"

func (e *env) deletes() []string {
	return slices.DeleteFunc(e.writes(), func(request string) bool { return !strings.HasPrefix(request, "delete ") })
}

func TestSlipsDeleteNothingUntilPruned(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source := e.wideSource()
	e.Create(source)
	args := []string{"--leader-elect", "--max-deletes=10"}
	e.start(args...)
	e.expectCopies(one, width)

	t.Log("A mistyped list.")
	e.Edit(source, func(o *Object) { *o = o.Annotated(to, "wdie-*").Holding(two) })
	e.ExpectWarning(source, "NothingSelected", "holds 100 copies")
	e.settle()

	t.Log("A list that is too narrow, across a change of leader and a crash.")
	e.Annotate(source, to, "wide-1")
	e.ExpectWarning(source, "DeletionHeld", "99 copies")
	standby := e.startAs(e.Keyferry, args...)
	e.stop()
	e.daemon = standby
	e.ExpectWarning(source, "DeletionHeld")
	e.settle()
	e.daemon.Kill()
	e.start("--max-deletes=10", "--deletion-delay=0")
	e.ExpectWarning(source, "DeletionHeld")
	e.settle()
	Equal(t, "deletes", e.deletes(), nil)
	e.expectCopies(one, width-1)
	Contains(t, e.scrape(), `keyferry_pending_deletions{name="wide",namespace="default",object_namespace="default"} 99`)

	t.Log("The commands find the limit in the Deployment, unless they are given another or may not read it.")
	status := e.command(e.Admin, 1, "status")
	Contains(t, status.Stdout, "held     Secret default/wide -> Secret wide-0/wide", "Total: 99 held, 1 blocked, 1 in-sync")
	Equal(t, "standard error", status.Stderr, `Using the flags of Deployment keyferry-system/keyferry.
Next: keyferry explain secret/wide -n default
Next: keyferry prune secret/wide -n default
`)
	Contains(t, e.status(e.Admin, 1, "--max-deletes=0"), "Total: 99 delete")
	reader := e.reader("secrets,configmaps,namespaces")
	Contains(t, e.command(reader.WithFlags(), 1, "status").Stderr, "Using the default flags", "forbidden")

	t.Log("Prune lists without --yes, and has only the caller's rights.")
	Contains(t, e.command(e.Admin, 0, "prune", "secret/wide").Stdout, "Secret wide-99/wide", "Nothing was changed")
	Contains(t, e.command(e.Admin, 0, "prune", "-A", "-oyaml").Stdout, "- action: delete", "staysBecause: DeletionHeld")
	Contains(t, e.command(e.Admin, 0, "prune", "configmap/wide", "--yes").Stdout, "Nothing to prune")
	Contains(t, e.command(e.Admin, 0, "prune", "-n", "wide-0", "--yes").Stderr, "The name and -n select the source")
	refused := e.command(reader, 1, "prune", "--yes", "--max-deletes=10")
	Contains(t, refused.Stdout+refused.Stderr, "Pruned 0 of 99", `Cannot delete Secret wide-0/wide: refused by the API server with 403 Forbidden, cannot delete resource "secrets"`)
	e.expectCopies(one, width-1)

	Contains(t, e.command(e.Admin, 0, "prune", "--yes", "secret/wide", "--namespace=default").Stdout, "Pruned 99 of 99")
	e.expectCopies(one, 0)
	e.expectCopies(two, 1)
	e.ExpectEvent(source, "Normal CopiesDeleted", "keyferry prune")
	e.Expect(func() error {
		return Differ("whether a Warning stands", strings.Contains(e.scrape(), "keyferry_blocked"), false)
	})
}

func TestKeepHoldsIfTheSourceIsDeletedAtOnce(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source := e.wideSource()
	e.Create(source)
	e.start("--deletion-delay=0", noBrake)
	e.expectCopies(one, width)
	e.Annotate(source, "keyferry.io/deletion-policy", "Keep")
	e.Delete(source)
	e.expectSilentRestart("--deletion-delay=0", noBrake)
	Equal(t, "deletes", e.deletes(), nil)
	e.expectCopies(one, width)
}

func TestMovedSourceLosesNoCopy(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source := e.wideSource()
	e.Create(source)
	e.start(noBrake)
	e.expectCopies(one, width)
	e.pipe(fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"wide","namespace":"wide-50","annotations":{%q:"wide-*"}},"stringData":{"k":%q}}`,
		to, one["k"]), "apply", "-f", "-")
	e.Delete(source)
	e.Expect(func() error {
		return Differ("source", e.Get(source.In("wide-0")).Annotations["state.keyferry.io/source"], "wide-50/wide")
	})
	e.SetData(source.In("wide-50"), two)
	e.expectCopies(two, width)
	Equal(t, "deletes", e.deletes(), nil)
}

func TestCommandThatWritesTakesNoFlagsFromATenant(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.Namespaces("src", "tenant", "victim")
	const args = "--source-namespaces=src"
	e.kubectl("patch", "deployment/keyferry", "--namespace="+cluster.Namespace, "--type=json", "--patch",
		`[{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"`+args+`"}]`)
	source := Secret("src/s", one, to, "victim", "keyferry.io/deletion-policy", "Keep")
	e.Create(source)
	e.start(args)
	replica := e.ExpectData(source.In("victim"), one)
	e.stop()
	e.Unannotate(source, to)
	e.Create(Secret("tenant/s", two, to, "victim"))
	e.deploy(Named("Deployment", "tenant/keyferry").Labelled("app.kubernetes.io/name", "keyferry"), source)

	Contains(t, e.command(e.Admin, 2, "prune", "--yes").Stderr, "nothing was changed", "2 Deployments have the label", "--leader-election-namespace")
	Contains(t, e.command(e.Admin, 2, "adopt", "secret/s", "-n", "tenant", "--yes").Stderr, "nothing was changed")
	Contains(t, e.command(e.Admin, 0, "prune").Stderr, "Using the flags of Deployment keyferry-system/keyferry")
	e.ExpectUnchanged(replica)

	t.Log("With the daemon's namespace it uses the daemon's flags, also beside another one that is given.")
	e.command(e.Admin, 0, "prune", "--yes", "--max-deletes=1", "--leader-election-namespace="+cluster.Namespace)
	e.ExpectAbsent(replica)

	t.Log("Nor is the tenant's Deployment believed when it is the only one.")
	e.kubectl("delete", "deployment/keyferry", "--namespace="+cluster.Namespace)
	Contains(t, e.command(e.Admin, 2, "prune", "--yes").Stderr, "any tenant can label a Deployment")
}
