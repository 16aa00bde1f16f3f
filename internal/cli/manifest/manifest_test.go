package manifest

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	xunicode "golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	value        = "hunter2"
	secretHeader = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\n"
	secret       = secretHeader + "  namespace: a\n  annotations:\n    keyferry.io/replicate-to: team-*\nstringData:\n  k: " + value + "\n"
)

func layOver(t *testing.T, text string, live ...runtime.Object) (*Result, error) {
	t.Helper()
	files, err := Read([]string{"-"}, false, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return files.LayOver(t.Context(), Cluster{
		Client: fake.NewSimpleClientset(live...), Dynamic: dynamicfake.NewSimpleDynamicClient(scheme.Scheme), DefaultNamespace: "a",
		Watches: func(kind object.Kind) bool { return newRaw[kind] != nil }, LacksNamespace: func(name string) bool { return name != "a" },
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := xunicode.UTF16(xunicode.LittleEndian, xunicode.UseBOM).NewEncoder().String(strings.ReplaceAll(secret, "\n", "\r\n"))
	fixture.Equal(t, "error", err, nil)
	const asJSON = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s","annotations":{"keyferry.io\/replicate-to":"team-*"}},"data":{"k":"aHVudGVyMg=="}}`
	item := "- " + strings.ReplaceAll(strings.TrimSpace(secret), "\n", "\n  ")
	for name, test := range map[string]struct {
		text          string
		line, ignored int
	}{
		"plain":                           {secret, 1, 0},
		"with a BOM and no last newline":  {"\ufeff" + strings.TrimSpace(secret), 1, 0},
		"UTF-16 with CRLF":                {utf16, 1, 0},
		"among comments and empty parts":  {"---\n# Source: a\n--- # b\n\n---\n# c\n" + secret + "---\n", 7, 0},
		"after other kinds":               {"{apiVersion: apps/v1, kind: Deployment}\n---\n{apiVersion: example.com/v1, kind: Secret}\n---\n" + secret, 5, 2},
		"in a List":                       {"apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Service}\n" + item, 5, 1},
		"in a SecretList, without a kind": {"apiVersion: v1\nkind: SecretList\nitems:\n" + strings.Replace(item, "apiVersion: v1\n  kind: Secret\n  ", "", 1), 4, 0},
		"as a stream of JSON":             {"{\"apiVersion\": \"v1\",\n\t\"kind\": \"Service\"}\n" + asJSON, 3, 1},
		"twice, the later one counting":   {secretHeader + "data: {old: eA==}\n---\n" + secret, 7, 0},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := layOver(t, test.text)
			fixture.Equal(t, "error", err, nil)
			fixture.Equal(t, "objects and ignored ones", []int{len(result.Objects), result.Ignored}, []int{1, test.ignored})
			applied := result.Objects[0]
			got := fixture.FromSecret(applied.Raw.(*corev1.Secret))
			fixture.Equal(t, "object", fmt.Sprint(got, got.Data, got.Annotations["keyferry.io/replicate-to"]), "Secret a/s map[k:hunter2]team-*")
			fixture.Equal(t, "line", applied.Line, test.line)
		})
	}
}

func TestErrorsNameTheLineAndNeverAValue(t *testing.T) {
	// Each mistake is in the second document, whose header ends at line 6.
	for mistake, says := range (fixture.Map{
		"data:\n  k: hunter2\n":                   "stdin:8: the value is not base64",
		"data: hunter2\n":                         "stdin:7: this field takes lines",
		"stringData:\n  a: b\n  k: 123\n":         "stdin:9: the value must be a string",
		"stringData:\n  k: [hunter2]\n":           "stdin:8: the value must be a string",
		"stringData:\n  k: *hunter2\n":            "stdin:8: a value starts with *",
		"stringData:\n  k: \"hunter2\n":           "is not YAML: found unexpected end of stream",
		"stringData:\n  k: hunter2: x\n":          "stdin:8: this line or the next is not YAML: mapping values",
		"stringData:\n\tk: hunter2\n":             "stdin:8: this line or the next is not YAML",
		"stringData:\n  k: {{ hunter2 }}\n":       "stdin:3: the document that starts here",
		"stringData:\n  k: !!int hunter2\n":       "stdin:3: the document that starts here",
		"stringData:\n  hunter2!: x\n":            "stdin:8: this is not a legal key",
		"stringData:\n  k: |\n-----BEGIN hunter2": `stdin:9: only a comment may follow "---"`,
		"stringData:\nhunter2: x\n":               "stdin:8: a Secret has no such field",
		"  annotation: {k: hunter2}\n":            "stdin:7: a Secret has no such field",
		"  annotations:\n    a.io/b: yes\n":       "stdin:8: the value must be a string",
		"immutable: hunter2\n":                    "stdin:7: a field of the Secret has the wrong type",
		"  namespace: hunter2!\n":                 "stdin:7: this is not a legal namespace name",
		"type: kubernetes.io/tls\n":               "stdin:3: the API server would refuse the object, since a Secret of type kubernetes.io/tls needs",
		"type: a\r---\rkind: Secret":              "stdin:7: the lines end in CR alone",
		"---\napiVersion: v1\nkind: Ｓecret\n":     "stdin:9: a kind has only ASCII",
		"---\nhunter2\n":                          "stdin:8: this is not a Kubernetes object",
		"---\napiVersion: v1\nkind: secret\n":     "stdin:9: the API server knows no such kind",
	}) {
		_, err := layOver(t, "{apiVersion: v1, kind: Service}\n---\n"+secretHeader+mistake)
		fixture.Contains(t, fmt.Sprint(mistake, " gives ", err), says)
		fixture.Lacks(t, err.Error(), value)
	}
	_, err := layOver(t, "# nothing was rendered\n")
	fixture.Contains(t, fmt.Sprint(err), "no objects")
}

func FuzzErrorsQuoteNothing(f *testing.F) {
	f.Add("stringData:\n  k: ", "\n")
	f.Add("data: {k: !!binary ", "}")
	f.Add("? [", "]\n: x")
	f.Fuzz(func(t *testing.T, before, after string) {
		// No legal name has a capital, so this one is never shown as an object's.
		const value = "Hunter2"
		if _, err := layOver(t, secretHeader+before+value+after); err != nil {
			fixture.Lacks(t, err.Error(), value)
		}
	})
}

func TestMergeRemovesOnlyWhatLeftTheFile(t *testing.T) {
	live := fixture.Secret("a/s", fixture.Map{"left": "1", "filled": "2"}, "left", "x", "state.keyferry.io/pulled-keys", "filled",
		corev1.LastAppliedConfigAnnotation, `{"metadata":{"annotations":{"left":"x"}},"data":{"left":"MQ=="}}`).Typed(corev1.SecretTypeOpaque)
	result, err := layOver(t, secretHeader+"data: {new: Mw==}\n", live.AsSecret())
	fixture.Equal(t, "error", err, nil)
	got := fixture.FromSecret(result.Objects[0].Raw.(*corev1.Secret))
	delete(got.Annotations, corev1.LastAppliedConfigAnnotation)
	fixture.Equal(t, "data and annotations", []fixture.Map{got.Data, got.Annotations}, []fixture.Map{{"filled": "2", "new": "3"}, {"state.keyferry.io/pulled-keys": "filled"}})

	result, err = layOver(t, secretHeader+"  annotations: {left: x}\ndata: {left: MQ==}\n", live.AsSecret())
	fixture.Equal(t, "error", err, nil)
	fixture.Equal(t, "change", result.Objects[0].Change, Unchanged)

	live.Immutable = true
	for mistake, says := range (fixture.Map{"data: {left: Mg==}": "it is immutable", "type: other": "cannot be changed"}) {
		_, err = layOver(t, secretHeader+mistake, live.AsSecret())
		fixture.Contains(t, fmt.Sprint(err), "stdin:1: the API server would refuse", says)
	}
}

func TestFoldersAreReadAsKubectlReadsThem(t *testing.T) {
	folder := t.TempDir()
	fixture.Equal(t, "error", os.CopyFS(folder, fstest.MapFS{
		"a.yml": {Data: []byte(secret)}, "README.md": {Data: []byte("text")}, "inner/b.json": {Data: []byte(`{"apiVersion":"v1","kind":"Service","metadata":{}}`)},
	}), nil)
	for recursive, others := range map[bool]int{false: 0, true: 1} {
		files, err := Read([]string{folder}, recursive, nil)
		fixture.Equal(t, "error", err, nil)
		fixture.Equal(t, "objects", []int{len(files.Objects), files.All}, []int{1 + others, 1 + others})
	}
}
