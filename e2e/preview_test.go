//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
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
		Target                struct{ Kind, Namespace, Name string }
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
	file, before := e.manifestFile(text), len(e.writes())
	predicted := e.previewFile(reader, file, args...).requests()
	e.kubectl(append([]string{"apply", "-f", file}, applyArgs...)...)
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
	e.Must(e.InstallRoutes(t.Context()))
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
	Contains(t, e.status(reader, 2, "-f", e.manifestFile(secret("absent/s", "a: b", ""))), "app.yaml:6: namespace absent does not exist")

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
