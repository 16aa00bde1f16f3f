//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// preview is the part of the JSON of status that these tests read.
type preview struct {
	Items, Resolved []struct {
		Outcome, Reason, File string
		Line                  int
		Object, Target        struct{ Kind, Namespace, Name string }
	}
}

func (e *env) manifestFile(text string) string {
	e.T.Helper()
	file := filepath.Join(e.T.TempDir(), "app.yaml")
	e.Must(os.WriteFile(file, []byte(text), 0o600))
	return file
}

// previewFile runs status -f as someone who may only read.
func (e *env) previewFile(access cluster.Access, file string, args ...string) (p preview) {
	e.T.Helper()
	result, err := access.Run(e.T.Context(), "status", append(args, "-f", file, "-ojson")...)
	e.Must(err)
	expectNoRace(e.T, result.Stderr)
	expectNoValues(e.T, result.Stdout+result.Stderr)
	Equal(e.T, "error in the JSON, after "+result.Stderr, json.Unmarshal([]byte(result.Stdout), &p), nil)
	return p
}

// requests returns the writes that the preview predicts, as the audit log would have them.
func (p preview) requests() []string {
	verbs := map[string][]string{"create": {"create"}, "update": {"update"}, "adopt": {"update"}, "replace": {"delete", "create"}, "delete": {"delete"}}
	requests := sets.New[string]()
	for _, item := range p.Items {
		for _, verb := range verbs[item.Outcome] {
			requests.Insert(fmt.Sprintf("%s %ss %s/%s", verb, strings.ToLower(item.Target.Kind), item.Target.Namespace, item.Target.Name))
		}
	}
	return sets.List(requests)
}

// applyAsPreviewed holds the daemon's writes after kubectl apply to those that status -f has predicted, and returns these.
func (e *env) applyAsPreviewed(reader cluster.Access, text string, applyArgs []string, args ...string) []string {
	e.T.Helper()
	return e.deployAsPreviewed(reader, text, func(file string) { e.kubectl(append([]string{"apply", "-f", file}, applyArgs...)...) }, args...)
}

// deployAsPreviewed is applyAsPreviewed for any tool.
func (e *env) deployAsPreviewed(reader cluster.Access, text string, deploy func(file string), args ...string) []string {
	e.T.Helper()
	file, before := e.manifestFile(text), len(e.writes())
	preview := e.previewFile(reader, file, args...)
	for _, item := range preview.Items {
		// A server-side apply that sets no field of a Namespace leaves no trace there.
		if item.Object.Kind != "Namespace" {
			Lacks(e.T, item.Reason, "UnknownMerge")
		}
	}
	predicted := preview.requests()
	deploy(file)
	asPredicted := func() error {
		return Differ("writes after applying\n"+text, sets.List(sets.New(e.writes()[before:]...)), predicted)
	}
	e.Expect(asPredicted)
	e.settle()
	e.Must(asPredicted())
	return predicted
}

// The edits are the model test's. They also go where a copy is.
func TestPreviewPredictsExactlyTheWrites(t *testing.T) {
	m := &model{env: newLongEnv(t, cluster.Options{}), random: rand.New(rand.NewPCG(*modelSeed, 0)), spaces: map[string]space{}}
	reader := m.reader("secrets,configmaps,namespaces")
	for range 9 {
		m.addNamespace()
	}
	m.start(modelArg)
	verbs := map[string]int{}
	for range 3 * *modelRounds {
		text := m.anyManifest()
		for _, request := range m.applyAsPreviewed(reader, text, nil, modelArg) {
			verbs[strings.Fields(request)[0]]++
		}
	}
	t.Log("Predicted:", verbs)
	Equal(t, "kinds of write that were predicted", slices.Sorted(maps.Keys(verbs)), []string{"create", "delete", "update"})
}

func (m *model) anyManifest() string {
	// Most go to two namespaces, which leaves the others free for copies.
	o := m.anyThing(place{pick(m, "Secret", "Secret", "ConfigMap"), pick(m, "n0", "n0", "n1", "n1", m.anyNamespace()), "a"}).asObject()
	if m.random.IntN(5) == 0 {
		o = m.anySpace(m.anyNamespace()).asObject()
	}
	fields := map[string]any{"apiVersion": "v1", "kind": o.Kind, "metadata": o.ObjectMeta}
	switch o.Kind {
	case "Secret":
		fields["stringData"] = o.Data
	case "ConfigMap":
		fields["data"] = o.Data
	}
	text, err := yaml.Marshal(fields)
	m.Must(err)
	return string(text)
}

func TestPreviewOfFiles(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.installRoutes()
	reader := e.reader("secrets,configmaps,namespaces,routes.route.openshift.io")
	e.Namespaces("db", "platform", "team-a")
	e.Create(Secret("db/unrelated", one, to, "taem-.*"))
	e.start()
	secret := func(path, annotations, rest string) string {
		o := Named("Secret", path)
		return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\n  namespace: %s\n  annotations:\n    %s\n%s\n", o.Name, o.Namespace, annotations, rest)
	}
	origin := func(data Map) string {
		return secret("db/origin", allowPull+": platform", "stringData: {k: "+data["k"]+"}")
	}

	t.Log("A new namespace, a pull and the push that follows from it.")
	relay := secret("platform/relay", pullFrom+": db/origin\n    "+to+": team-*", "")
	Equal(t, "writes", e.applyAsPreviewed(reader, "{apiVersion: v1, kind: Namespace, metadata: {name: team-b}}\n"+origin(one)+relay, nil),
		[]string{"create secrets team-a/relay", "create secrets team-b/relay", "update secrets platform/relay"})

	t.Log("The same files change nothing, though keyferry has added to one, and the cluster has a Warning.")
	Equal(t, "output", e.status(reader, 0, "-f", e.manifestFile(origin(one)+relay)),
		"Objects in the files: 0 changed, 2 unchanged, 0 ignored\n\nTotal: nothing for keyferry to do\n")

	t.Log("A mistake fails the check, with its line.")
	mistyped := e.manifestFile(origin(two) + strings.Replace(relay, "team-*", "team-.*", 1))
	Contains(t, e.status(reader, 1, "-f", mistyped), "blocked  Secret platform/relay ("+mistyped+":18)", `did you mean "team-*"?`, "update   Secret db/origin -> Secret platform/relay")
	Contains(t, e.status(reader, 2, "-f", e.manifestFile(secret("db/s", "a: b", "data: {k: "+canary+"}"))), "app.yaml:9: the value is not base64")

	t.Log("A namespace that does not exist is about to be created, also beside another in -n.")
	elsewhere := e.manifestFile(secret("team-new/s", "a: b", ""))
	Contains(t, e.status(reader, 0, "-n", "db", "-f", elsewhere), "Namespace team-new   created", "create   Secret platform/relay -> Secret team-new/relay")
	e.status(reader, 0, "-f", elsewhere, "--fail-on=delete")
	e.status(reader, 1, "-f", elsewhere, "--fail-on=Create, delete")
	Contains(t, e.status(reader, 2, "-f", elsewhere, "--fail-on=remove"), `"remove" is no outcome`)

	t.Log("A correction shows what it resolves.")
	Contains(t, e.status(reader, 0, "-f", e.manifestFile(secret("db/unrelated", to+": team-a", ""))),
		"create   Secret db/unrelated -> Secret team-a/unrelated", "No longer, once the files are applied:\nreplication:\n  blocked  Secret db/unrelated")

	t.Log("An annotation that left the file is gone, also if the object was applied on the server's side.")
	Equal(t, "writes", e.applyAsPreviewed(reader, secret("platform/relay", pullFrom+": db/origin", ""), nil),
		[]string{"delete secrets team-a/relay", "delete secrets team-b/relay"})
	serverSide := []string{"--server-side", "--field-manager=flux"}
	e.applyAsPreviewed(reader, secret("platform/flux", to+": team-a", "data: {k: eA==}"), serverSide)
	Equal(t, "writes", e.applyAsPreviewed(reader, secret("platform/flux", "a: b", "data: {k: eA==}"), serverSide), []string{"delete secrets team-a/flux"})

	t.Log("A Route follows the copy that it would get.")
	e.Route("team-a/web", edge, tlsFrom, "tls")
	pair, err := json.Marshal(certtest.NewCA().TLSData())
	e.Must(err)
	Contains(t, e.status(reader, 0, "-f", e.manifestFile(secret("platform/tls", to+": team-a", "stringData: "+string(pair)))),
		"update   Secret team-a/tls -> Route team-a/web", "blocked  Route team-a/web")
}

// tool deploys the text of a file to a namespace, and returns the writes that were predicted and made.
type tool func(namespace, text string) []string

// takeThroughEdits has a tool deploy one edit after another, while others write to the same objects.
// Only a tool that sends stringData as data removes a key that leaves it.
func (e *env) takeThroughEdits(name string, deploy tool, removesPlainKeys bool) {
	e.T.Helper()
	e.T.Log(name)
	a, b := name+"-a", name+"-b"
	e.Namespaces(name)
	namespaces := fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n", a, b)
	expect := func(annotations, data string, want ...string) {
		e.T.Helper()
		text := fmt.Sprintf("%s---\n{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: %s, %s}, %s}\n", namespaces, name, annotations, data)
		Equal(e.T, name+": writes for\n"+text, deploy(name, text), append([]string{}, want...))
	}
	copyIn := func(verb, namespace string) string { return verb + " secrets " + namespace + "/s" }
	toA := "annotations: {" + to + ": " + a + "}"
	const both = "data: {k: eA==, other: eA==}, stringData: {plain: text}"
	expect(toA, both, copyIn("create", a))

	// Someone else labels a Namespace, by which it gets another source's copy, and adds a key.
	e.Create(Secret(name+"/selecting", one, "keyferry.io/replicate-to-selector", "for="+name))
	labelled := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {for: %s, a: a, b: b, c: c, d: d, e: e, f: f, g: g, h: h, i: i, j: j, k: k, l: l}}}", b, name)
	e.kubectl("apply", "--server-side", "--field-manager=labeller", "-f", e.manifestFile(labelled))
	e.kubectl("patch", "secret/s", "--namespace="+name, "--field-manager=script", `--patch={"stringData":{"theirs":"text"}}`)
	e.ExpectData(Named("Secret", b+"/selecting"), one)
	e.ExpectData(Named("Secret", a+"/s"), Map{"k": "x", "other": "x", "plain": "text", "theirs": "text"})
	e.settle()
	expect(toA, both)

	expect(toA, "data: {k: eA==}, stringData: {plain: text}", copyIn("update", a))
	if removesPlainKeys {
		expect(toA, "data: {k: eA==}", copyIn("update", a))
	} else {
		expect(toA, "data: {k: eA==}")
	}
	expect("annotations: {"+to+": "+b+"}", "data: {k: eA==}", copyIn("create", b), copyIn("delete", a))
	expect("", "data: {k: eA==}", copyIn("delete", b))
	e.ExpectData(Named("Secret", b+"/selecting"), one)
}

func TestPreviewMatchesKubectl(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	reader := e.reader("secrets,configmaps,namespaces")
	e.start()
	for name, args := range map[string][]string{"client": nil, "server": {"--server-side"}} {
		e.takeThroughEdits(name, func(_, text string) []string { return e.applyAsPreviewed(reader, text, args) }, false)
	}
}

func TestPreviewOfEveryKind(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.installRoutes()
	e.kubectl("apply", "-f", "manifests/serviceaccount/", "-f", "manifests/cabundle/", "-f", "manifests/restart/", "-f", "manifests/servingcert/")
	e.Namespaces("app", "team-a")
	e.Create(RegistrySecret("app/registry"), Secret("app/tls", certtest.NewCA().TLSData(), allowInject, "/*"))
	flags := []string{"--controllers=*,cabundle,restart,servingcert", "--attach-pull-secrets=app/registry", "--attach-to=", "--create-ca", "--ca-namespace=app", "--leader-election-namespace=" + cluster.Namespace}
	e.start(flags...)
	e.settle()
	files := string(e.read("e2e/testdata/every-kind.yaml"))
	status := func(wantCode int, text string) string {
		t.Helper()
		return e.status(e.Admin, wantCode, append(flags, "-n", "app", "-f", e.manifestFile(text))...)
	}

	t.Log("A typo on each kind is an error with its line, whether or not its queue is on.")
	mistyped := strings.ReplaceAll(files, "keyferry.io/", "keyferry.io/x")
	Contains(t, status(1, mistyped), "Total: 7 blocked", "blocked  Deployment app/web (", "app.yaml:6)", "blocked  Secret app/wildcard (")
	Contains(t, e.status(e.Admin, 1, "--dialects=default", "-n", "app", "-f", e.manifestFile(mistyped)), "Total: 7 blocked")

	t.Log("Each kind has its preview.")
	Contains(t, status(0, files), "-> ServiceAccount app/web", "-> Secret app/web-tls", "-> Route app/web", "-> ValidatingWebhookConfiguration web",
		"create   Secret app/wildcard -> Secret team-a/wildcard", "create   Secret app/token -> Secret team-a/token")

	t.Log("Once they are applied, in either way, the same files change nothing.")
	builtIn, _, _ := strings.Cut(files, "---\napiVersion: cert-manager.io")
	for _, way := range []string{"--server-side=false", "--server-side=true"} {
		e.kubectl("apply", way, "--namespace=app", "-f", e.manifestFile(builtIn))
		e.settle()
		Contains(t, status(0, builtIn), "0 changed, 5 unchanged", "Total: nothing for keyferry to do")
		Contains(t, status(0, regexp.MustCompile(`(?m)^ +keyferry.io/.*\n`).ReplaceAllString(builtIn, "")), "5 changed", "-> ServiceAccount app/web", "-> Route app/web")
		e.kubectl("delete", "--namespace=app", "-f", e.manifestFile(builtIn))
	}
}

func TestRecipeForPullRequests(t *testing.T) {
	e := newEnv(t, cluster.Options{}).scene(t)
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	e.Must(yaml.Unmarshal([]byte(e.exampleUnder("gitops.md", "A check for pull requests")), &workflow))
	steps := workflow.Jobs["lint"].Steps
	good := string(e.read("e2e/testdata/every-kind.yaml"))
	bad := strings.Replace(good, "restart-on-change", "restart-on-chnage", 1)
	Contains(t, e.shell(0, steps[len(steps)-1].Run, Map{"app.yaml": good, "values.yaml": "replicas: 1"}), "Checked 7 objects in 1 file, and skipped 1 other file: 0 errors, 0 notes")
	Contains(t, e.shell(1, steps[len(steps)-1].Run, Map{"app.yaml": bad}), "::error file=app.yaml,line=6,title=InvalidAnnotation::")

	var hooks []struct{ ID, Entry string }
	e.Must(yaml.Unmarshal(e.read(".pre-commit-hooks.yaml"), &hooks))
	Contains(t, e.blocksUnder("gitops.md", "A check for pull requests", "yaml")[1], "id: "+hooks[0].ID+"\n")
	for _, hook := range hooks {
		Contains(t, e.shell(1, "KUBECONFIG=absent "+hook.Entry+" values.yaml app.yaml", Map{"app.yaml": bad, "values.yaml": ""}), "app.yaml:6: error: InvalidAnnotation: ")
	}
	Contains(t, e.shell(2, "keyferry lint -f absent.yaml", nil), "no such file")
	Contains(t, e.shell(2, "true | keyferry lint -f -", nil), "no objects")
	examples, err := filepath.Abs("manifests/examples")
	e.Must(err)
	Contains(t, e.shell(0, "keyferry lint -R -o json -f "+examples, nil), `"items": [`, `"errors": 0`)
}
