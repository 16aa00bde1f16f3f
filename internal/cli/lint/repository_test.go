package lint

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// inRepository makes a folder with the files the working directory.
func inRepository(t *testing.T, files Map) {
	t.Helper()
	t.Chdir(t.TempDir())
	all := fstest.MapFS{}
	for name, text := range files {
		all[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(".", all); err != nil {
		t.Fatal(err)
	}
}

// expectIn leaves out the note that every kustomization has, and returns the whole output.
func expectIn(t *testing.T, files Map, want ...string) string {
	t.Helper()
	inRepository(t, files)
	var text strings.Builder
	for line := range strings.Lines(textOf(t, allDialects(), ".", "")) {
		if !strings.Contains(line, "kustomize build") {
			text.WriteString(line)
		}
	}
	expectLines(t, text.String(), want...)
	return text.String()
}

func fluxApplying(path, rest string) string {
	return of("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/k", "", "spec: {path: "+path+", "+rest+"}") + "\n---\n"
}

func TestBrokenFileIsAnErrorWhateverItsValuesHold(t *testing.T) {
	expectIn(t, Map{"a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: [\ndata: {alert: '{{ $labels.job }}'}"}, "a.yaml: ... error: InvalidManifest")
}

func TestExcludedPathsAreSkipped(t *testing.T) {
	inRepository(t, Map{"roles/ansible/tasks/s.yaml": secret("a/s", typo, ""), "ansible-free.yaml": secret("a/t", "", "")})
	for glob, errors := range map[string]int{"ansible": 0, "./roles/": 0, "**/tasks/**": 0, "roles/*/tasks/?.yaml": 0, "roles/**/*.yaml": 0, "roles/*.yaml": 1, "ansi": 1, "": 1, "(": 1} {
		files, err := manifest.Read([]string{"."}, true, nil, glob)
		Equal(t, "error", err, nil)
		summary := Check(files, allDialects()).Summary
		Equal(t, "errors and skipped files without "+glob, []int{summary.Errors, summary.Skipped}, []int{errors, 1 - errors})
	}
}

func TestWhatOtherToolsChangeIsNoError(t *testing.T) {
	const removes = "keyferry.io/allow-pull: null"
	expectIn(t, Map{"kustomization.yaml": "patches: [{path: p/patch.yaml}]", "p/patch.yaml": secret("a/s", removes, "")})
	t.Log("Outside a patch, null is an empty value, as from a Helm value that is not set.")
	expect(t, allDialects(), []string{secret("a/s", removes, "")}, "error: InvalidAnnotation")

	expect(t, allDialects(), []string{of("v1", "ConfigMap", "a/c", `config.kubernetes.io/local-config: "true"`, "data: {replicas: 3}")})
	expect(t, allDialects(), []string{secret("a/s", push, "immutable: '${FROZEN}'")})
	reads := secret("app/target", `keyferry.io/pull-from: db=db/source, keyferry.io/template: "k: $(db.other)"`, "")
	expect(t, allDialects(), []string{reads, external(allow, "target: {creationPolicy: CreateOrMerge}, data: [{secretKey: password}]")})
	expect(t, allDialects(), []string{reads, sealed(allow + `, sealedsecrets.bitnami.com/patch: "true"`)})
	expect(t, allDialects(), []string{reads, sealed(allow)}, "error: TemplateFailed")
}

func sealed(annotations string) string {
	return of("bitnami.com/v1alpha1", "SealedSecret", "db/source", "", "spec: {encryptedData: {password: x}, template: {metadata: {annotations: {"+annotations+"}}}}")
}

func TestKeysThatAnotherControllerWouldWipe(t *testing.T) {
	const wiped = "error: UnsupportedTarget ... keyferry.io/pull-from"
	for _, adds := range []string{"keyferry.io/generate: k", `keyferry.io/template: "k: text"`, "keyferry.io/keystore-pkcs12: k.p12", `keyferry.io/inject-ca: "true"`} {
		expect(t, allDialects(), []string{external(adds, "")}, wiped+" ... an ExternalSecret")
		expect(t, allDialects(), []string{sealed(adds)}, wiped+" ... a SealedSecret")
		expect(t, allDialects(), []string{external(adds, "target: {creationPolicy: Merge}"), certificate("", "secretTemplate: {annotations: {"+adds+"}}")})
	}
}

func TestAnnotationsInAnyMap(t *testing.T) {
	const head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: r}\nspec:\n  values:\n    controllers:\n      - annotations:\n          "
	for entry, want := range map[string][]string{
		`reloader.stakater.com/auto: "true"`:                {},
		`reloader.stakater.com/auto: true`:                  {},
		`keyferry.io/replicate-to: "{{ .Values.to }}"`:      {},
		`keyferry.io/serving-cert: tls`:                     {},
		`keyferry.io/accept-from: a`:                        {},
		`example.com/other: x`:                              {},
		`reloader.stakater.com/atuo: "true"`:                {"stdin:8: error: InvalidAnnotation ... did you mean reloader.stakater.com/auto"},
		`reloader.stakater.com/auto: "ture"`:                {"stdin:8: error: InvalidAnnotation"},
		`keyfery.io/keys: a`:                                {"stdin:8: error: InvalidAnnotation ... did you mean keyferry.io/keys"},
		`keyferry.io/replicate-to: team-.*`:                 {"stdin:8: error: InvalidAnnotation"},
		`reflector.v1.k8s.emberstack.com/mirror-all: "yes"`: {"stdin:8: note: UnsupportedAnnotation"},
	} {
		expect(t, allDialects(), []string{head + entry}, want...)
	}
	expect(t, allDialects(), []string{of("postgresql.cnpg.io/v1", "Cluster", "a/db", "", "spec: {inheritedMetadata: {annotations: {"+typo+"}}}")}, "stdin:1: error: InvalidAnnotation")
	expect(t, allDialects(), []string{"apiVersion: argoproj.io/v1alpha1\nkind: Application\nspec:\n  helm:\n    values: |\n      a: b\n      annotations:\n        " + typo}, "stdin:8: error: InvalidAnnotation")
	expectIn(t, Map{"kustomization.yaml": "resources: []\ncommonAnnotations:\n  " + typo}, "kustomization.yaml:3: error: InvalidAnnotation")

	config := allDialects()
	config.Dialects = annotations.DefaultDialects()
	expect(t, config, []string{head + `reloader.stakater.com/atuo: "true"`}, "stdin:8: note: DialectOff ... did you mean")
}

// Each key is planted with two letters swapped, in its name and in its domain.
func TestEverySlipInValuesIsFound(t *testing.T) {
	for _, key := range Literals(t, "../../../docs/annotations.md", "(?m)^\\| `(keyferry\\.io/[a-z0-9-]+)`", "") {
		for _, i := range []int{2, len("keyferry.io/") + 1} {
			if key[i] != key[i+1] {
				slip := key[:i] + key[i+1:i+2] + key[i:i+1] + key[i+2:]
				expect(t, allDialects(), []string{of("example.com/v1", "App", "a/a", "", "spec: {values: {"+slip+": x}}")}, "error: InvalidAnnotation ... "+slip)
			}
		}
	}
}

func TestNamespacesThatFluxAndKustomizeSet(t *testing.T) {
	repository := func(more Map) Map {
		files := Map{
			"cluster/apps.yaml":            fluxApplying("./apps/db", "targetNamespace: db") + fluxApplying("apps/shop", ""),
			"apps/db/inner/source.yaml":    secret("source", "", value) + "\n---\n" + of("v1", "Namespace", "_", "", ""),
			"apps/shop/kustomization.yaml": "namespace: shop\nresources: [../base]",
			"apps/base/kustomization.yaml": "namespace: overridden\nresources: [target.yaml]",
			"apps/base/target.yaml":        secret("target", "keyferry.io/pull-from: db/source", ""),
		}
		maps.Copy(files, more)
		return files
	}
	Lacks(t, expectIn(t, repository(nil), "apps/base/target.yaml:1: error: SourceUnavailable ... allow-pull=shop/target ... [Secret shop/target]"), "Not checked")
	expectIn(t, repository(Map{"apps/db/inner/source.yaml": secret("source", "keyferry.io/allow-pull: shop", value)}))

	for name, more := range map[string]Map{
		"two namespaces": {"apps/other/kustomization.yaml": "namespace: other\nresources: [../base]"},
		"a variable":     {"cluster/apps.yaml": fluxApplying("./apps/db", "targetNamespace: '${NS}'")},
		"a prefix":       {"cluster/apps.yaml": fluxApplying("./apps/db", "targetNamespace: db, namePrefix: x-")},
		"a patch":        {"cluster/apps.yaml": fluxApplying("./apps/db", "targetNamespace: db, patches: [{patch: '[{op: add, path: /metadata/annotations/keyferry.io~1allow-pull, value: shop}]'}]")},
		"another path":   {"cluster/apps.yaml": fluxApplying("./elsewhere", "targetNamespace: db")},
	} {
		t.Run(name, func(t *testing.T) { Contains(t, expectIn(t, repository(more)), "Not checked: 1 of 1 link") })
	}
	t.Log("Kustomizations that name each other end.")
	expectIn(t, repository(Map{"apps/base/kustomization.yaml": "resources: [../shop, .]"}))
}

func TestDollarsUnderFluxsPostBuild(t *testing.T) {
	files := func(text, more string) Map {
		return Map{"k.yaml": fluxApplying("app", "postBuild: {substitute: {a: b}}"), "app/s.yaml": secret("a/s", more+`keyferry.io/template: "run: echo `+text+`"`, "")}
	}
	expectIn(t, files("$$(date)", ""), "error: InvalidAnnotation ... there write $$$$(")
	expectIn(t, files("$$$$(date)", ""))
	expectIn(t, files("$$(date)", "kustomize.toolkit.fluxcd.io/substitute: disabled, "))
}

func TestSourceWithAHashedName(t *testing.T) {
	generator := func(options string) Map {
		return Map{"kustomization.yaml": "secretGenerator:\n- name: plain\n- name: db\n  options: {annotations: {" + push + "}, " + options + "}"}
	}
	expectIn(t, generator(""), "kustomization.yaml:3: note: HashedName ... disableNameSuffixHash")
	expectIn(t, generator("disableNameSuffixHash: true"))
	expect(t, allDialects(), []string{secret("a/db-7b8c9h2kmt", push, value), secret("a/other-7b8c9h2kmt", "", value)}, "stdin:1: note: HashedName")
}

func TestEqualNotesAreOne(t *testing.T) {
	var ingresses []string
	for i := range 59 {
		ingresses = append(ingresses, of("networking.k8s.io/v1", "Ingress", fmt.Sprint("a/i", i), auto, ""))
	}
	expect(t, allDialects(), ingresses, "stdin:1: note: ... on an Ingress ... (and 58 other places) [Ingress a/i0]")
}

func TestReloadersListOfNamesIsNoSwitch(t *testing.T) {
	expect(t, allDialects(), []string{of("apps/v1", "Deployment", "a/d", `secret.reloader.stakater.com/reload: "true"`, "")}, "note: NoEffect ... is a list of names ... secret.reloader.stakater.com/auto")
}

func TestSourceWithVeryManyKeysIsNotComparedWithEachTarget(t *testing.T) {
	var keys []string
	for i := range maxKeys + 1 {
		keys = append(keys, fmt.Sprint("k", i, ": v"))
	}
	source := secret("db/source", allow, "stringData: {"+strings.Join(keys, ", ")+"}")
	Contains(t, textOf(t, allDialects(), "-", source+"\n---\n"+secret("app/target", "keyferry.io/pull-from: db/source", "")), "Not checked: 1 of 1 link")
}
