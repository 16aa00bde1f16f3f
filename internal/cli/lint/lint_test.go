package lint

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/match"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func allDialects() Config {
	return Config{Config: &config.Config{Dialects: annotations.AllDialects(), SourceNamespaces: match.All(), ServiceCA: annotations.DefaultServiceCA}}
}

func textOf(t *testing.T, config Config, path, stdin string) string {
	t.Helper()
	files, err := manifest.Read([]string{path}, true, strings.NewReader(stdin))
	Equal(t, "error", err, nil)
	var text strings.Builder
	Equal(t, "error", Check(files, config).WriteText(&text), nil)
	Lacks(t, text.String(), "hunter2")
	return text.String()
}

// expect takes documents of one line each, so the nth is at line 2n-1. Each wanted text is part of one finding, in order.
func expect(t *testing.T, config Config, documents []string, want ...string) {
	t.Helper()
	text := textOf(t, config, "-", strings.Join(documents, "\n---\n"))
	expectLines(t, text, want...)
}

func expectLines(t *testing.T, text string, want ...string) {
	t.Helper()
	findings, _, _ := strings.Cut(text, "Checked ")
	lines := slices.Collect(strings.Lines(findings))
	Equal(t, "number of findings in\n"+text, len(lines), len(want))
	for i, part := range want {
		Contains(t, lines[i], strings.Split(part, " ... ")...)
	}
}

// of returns a document. annotations and rest are the insides of YAML maps.
func of(apiVersion, kind, path, annotations, rest string) string {
	o := Named(kind, path)
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %q, namespace: %q, annotations: {%s}}, %s}", apiVersion, kind, o.Name, o.Namespace, annotations, rest)
}

func secret(path, annotations, rest string) string {
	return of("v1", "Secret", path, annotations, rest)
}

func certificate(own, spec string) string {
	return of("cert-manager.io/v1", "Certificate", "db/c", own, "spec: {secretName: source, "+spec+"}")
}

func external(own, spec string) string {
	return of("external-secrets.io/v1", "ExternalSecret", "db/source", own, "spec: {"+spec+"}")
}

const (
	typo    = "keyferry.io/replicate-too: a"
	push    = "keyferry.io/replicate-to: a"
	restart = `keyferry.io/restart-on-change: "true"`
	auto    = `reloader.stakater.com/auto: "true"`
	allow   = "keyferry.io/allow-pull: app"
	value   = "stringData: {password: hunter2}"
)

func TestEachObject(t *testing.T) {
	const invalid, misplaced = "stdin:1: error: InvalidAnnotation: ", "stdin:1: error: MisplacedAnnotation: "
	onPods := func(annotations string) string {
		return "spec: {template: {metadata: {annotations: {" + annotations + "}}}}"
	}
	for document, want := range map[string]string{
		secret("a/s", push, value):                                                            "",
		secret("s", push+", keyferry.io/pull-from: other", ""):                                "",
		secret("a/s", typo, ""):                                                               invalid + " ... did you mean keyferry.io/replicate-to?",
		secret("a/s", push+", keyferry.io/keys: pasword", value):                              invalid + "keyferry.io/keys",
		secret("a/s", `keyferry.io/template: "url: a://u:$(self.password)@h"`, value):         "note: UnescapedValue",
		secret("a/s", `keyferry.io/template: "url: $(self.pasword)"`, value):                  "error: TemplateFailed ... the object does not have",
		of("v1", "Namespace", "a", "keyferry.io/accept-from: 'te.*'", ""):                     invalid,
		of("v1", "ServiceAccount", "a/s", "keyferry.io/pull-secrets: maybe", ""):              invalid,
		of("v1", "Service", "a/s", `keyferry.io/serving-cert: "true"`, ""):                    invalid,
		of("route.openshift.io/v1", "Route", "a/r", "keyferry.io/tls-form: s", ""):            invalid,
		of("apiregistration.k8s.io/v1", "APIService", "x", "keyferry.io/inject-ca: nay", ""):  invalid,
		of("apps/v1", "Deployment", "a/d", "keyferry.io/restart-on-change: true", ""):         "error: InvalidManifest: the value must be a string",
		of("apps/v1", "Deployment", "a/d", "", onPods(restart)):                               invalid + " ... is on the pod template",
		of("apps/v1", "Deployment", "a/d", restart, onPods(restart)):                          "",
		of("apps/v1", "Deployment", "a/d", "", onPods(auto)):                                  "",
		of("apps/v1", "StatefulSet", "a/d", "", onPods(`keyferry.io/pull-secrets: "true"`)):   misplaced + " ... under spec.template.metadata; it belongs on a ServiceAccount",
		of("apps/v1", "deployment", "a/d", restart, ""):                                       "error: InvalidManifest ... kind: Deployment?",
		of("batch/v1", "CronJob", "a/j", restart, ""):                                         misplaced + " ... on a CronJob ... Deployment, StatefulSet, DaemonSet or Rollout",
		of("batch/v1", "CronJob", "a/j", auto, ""):                                            "note: MisplacedAnnotation",
		of("networking.k8s.io/v1", "Ingress", "a/i", push, ""):                                misplaced + " ... it belongs on a Secret or ConfigMap",
		of("example.com/v1", "Database", "a/d", push, ""):                                     "",
		"{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {" + push + "}}}":         misplaced + " ... as a label; move it to metadata.annotations",
		"{apiVersion: apps/v1, kind: Deployment, metadata: {annotation: {" + restart + "}}}":  "error: InvalidManifest: metadata has no such field",
		"{apiVersion: apps/v1, kind: Deployment, metadata: {annotations: , " + restart + "}}": "error: InvalidManifest: metadata has no such field",
		certificate(push, ""): misplaced + " ... on the Certificate itself; move it to spec.secretTemplate.annotations",
		certificate(push, "secretTemplate: {annotations: {"+push+"}}"): "",
		certificate("", "secretTemplate: {annotations: {"+typo+"}}"):   invalid,
		external(push, ""): "",
		external(typo, ""): invalid,
		external(push, "target: {template: {type: Opaque}}"):                                                             misplaced + " ... spec.target.template.metadata.annotations",
		external("", "target: {template: {metadata: {annotations: {"+typo+"}}}}"):                                        invalid,
		external("", "target: {template: {metadata: {annotations: {keyferry.io/replicate-to: '{{ .to }}'}}}}"):           "note: NotRendered",
		of("bitnami.com/v1alpha1", "SealedSecret", "a/s", push, "spec: {}"):                                              misplaced + " ... spec.template.metadata.annotations",
		of("bitnami.com/v1alpha1", "SealedSecret", "a/s", "", "spec: {template: {metadata: {annotations: {"+typo+"}}}}"): invalid,
		secret("a/${APP}", push, "data: {k: '${VALUE}'}"):                                                                "",
		secret("a/${APP}", "keyferry.io/replicate-too: '${TO}'", ""):                                                     invalid,
		secret("a/s", "keyferry.io/replicate-to: '${TO}'", ""):                                                           "note: NotRendered",
		of("v1", "Namespace", "_", "", ""):                                                                               "",
		secret("a/s", push, "data: {k: 'ENC[AES256_GCM,data:hunter2]'}, sops: {version: 3.9.0}"):                         "",
		secret("a/s", push, "data: {k: hunter2}"):                                                                        "stdin:1: error: InvalidManifest: the value is not base64",
	} {
		t.Run(document, func(t *testing.T) {
			expect(t, allDialects(), []string{document}, strings.FieldsFunc(want, func(r rune) bool { return r == '\n' })...)
		})
	}
}

func TestLinks(t *testing.T) {
	const reflector = "reflector.v1.k8s.emberstack.com/"
	pull := secret("app/target", "keyferry.io/pull-from: db/source", "")
	reads := func(key string) string {
		return secret("app/target", `keyferry.io/pull-from: db=db/source, keyferry.io/template: "k: $(db.`+key+`)"`, "")
	}
	namespace := func(annotations string) string { return of("v1", "Namespace", "db", annotations, "") }
	refuses, consents := secret("db/source", "", value), secret("db/source", allow, value)
	const noConsent, noKey = "stdin:1: error: SourceUnavailable: Secret db/source (stdin:3) does not consent", "stdin:1: error: TemplateFailed: "
	for name, test := range map[string]struct{ documents, want []string }{
		"a source that is elsewhere":       {[]string{pull}, nil},
		"consent":                          {[]string{pull, consents}, nil},
		"a grant":                          {[]string{pull, refuses, namespace("keyferry.io/grant-pull: source=app")}, nil},
		"an invalid grant":                 {[]string{pull, refuses, namespace("keyferry.io/grant-pull: a/b=app")}, []string{"stdin:5: error: InvalidAnnotation"}},
		"an invalid filter":                {[]string{reads("password"), secret("db/source", allow+", keyferry.io/keys: pasword", value)}, []string{"stdin:3: error: InvalidAnnotation"}},
		"neither":                          {[]string{pull, refuses, namespace("")}, []string{noConsent + " ... keyferry.io/allow-pull=app/target"}},
		"a grant may be elsewhere":         {[]string{pull, refuses}, []string{"note: SourceUnavailable ... Namespace db is not in the files"}},
		"no grant covers reflector":        {[]string{secret("app/target", reflector+"reflects: db/source", ""), refuses}, []string{noConsent}},
		"a patch may add consent":          {[]string{pull, refuses, namespace(""), secret("source", allow, "")}, nil},
		"two clusters":                     {[]string{pull, refuses, namespace(""), consents}, nil},
		"one file twice":                   {[]string{pull, refuses, namespace(""), refuses}, []string{noConsent}},
		"a webhook":                        {[]string{of("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "w", "keyferry.io/inject-ca-from: db/source", ""), certificate("", ""), namespace("")}, []string{noConsent}},
		"a cycle":                          {[]string{secret("app/target", "keyferry.io/pull-from: db/source, keyferry.io/allow-pull: db", ""), secret("db/source", allow+", keyferry.io/pull-from: app/target", "")}, []string{"stdin:1: error: DependencyCycle", "stdin:3: error: DependencyCycle"}},
		"a key that is there":              {[]string{reads("password"), consents}, nil},
		"a key that is not":                {[]string{reads("pasword"), consents}, []string{noKey}},
		"a key that is held back":          {[]string{reads("password"), secret("db/source", allow+", keyferry.io/keys: user", "")}, []string{noKey}},
		"a key that is renamed":            {[]string{reads("secret"), secret("db/source", allow+", keyferry.io/keys: password=secret", value)}, nil},
		"a key that is generated":          {[]string{reads("token"), secret("db/source", allow+", keyferry.io/generate: token", value)}, nil},
		"a key that may be pulled":         {[]string{reads("token"), secret("db/source", allow+", keyferry.io/pull-from: far/away", value)}, nil},
		"a source that another fills":      {[]string{reads("token"), secret("db/source", allow, "")}, nil},
		"a key of a Certificate":           {[]string{reads("tls.cert"), certificate("", "secretTemplate: {annotations: {"+allow+"}}")}, []string{noKey}},
		"a key of an ExternalSecret":       {[]string{reads("token"), external(allow, "data: [{secretKey: password}]")}, []string{noKey}},
		"an ExternalSecret that takes all": {[]string{reads("token"), external(allow, "dataFrom: [{}]")}, nil},
		"a typo in pull-keys":              {[]string{secret("app/target", "keyferry.io/pull-from: db/source, keyferry.io/pull-keys: pasword", ""), consents}, []string{"error: InvalidAnnotation: keyferry.io/pull-keys"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, allDialects(), test.documents, test.want...) })
	}
}

func TestFlags(t *testing.T) {
	config, err := allDialects(), error(nil)
	config.Dialects = annotations.DefaultDialects()
	expect(t, config, []string{of("apps/v1", "Deployment", "a/d", auto, ""), of("apps/v1", "Deployment", "a/e", auto, "")}, "stdin:1: note: DialectOff ... (and 1 other place)")

	t.Log("Without --source-namespaces, any namespace may be in the daemon's.")
	config.SourceNamespaces = match.List{}
	expect(t, config, []string{secret("b/s", push, "")})

	config.SourceNamespaces, err = match.Namespaces.Selection("platform,!evil")
	config.KnowsSourceNamespaces = true
	Equal(t, "error", err, nil)
	const toA = "keyferry.io/replicate-to: a"
	expect(t, config, []string{secret("platform/s", push, ""), secret("anywhere", push, ""), secret("evil/s", push, "")}, "stdin:5: error: PushRefused ... excludes it")
	expect(t, config, []string{secret("b/s", toA, "")}, "note: PushRefused ... not in the files")
	expect(t, config, []string{secret("b/s", toA, ""), of("v1", "Namespace", "a", "keyferry.io/accept-from: b", "")})
	config.DefaultNamespace = "b"
	expect(t, config, []string{secret("s", toA, ""), of("v1", "Namespace", "a", "keyferry.io/accept-from: '*'", "")}, "error: PushRefused")

	config.Namespaces = []string{"platform"}
	expect(t, config, []string{secret("platform/s", "keyferry.io/replicate-to-selector: a=b", ""), secret("b/s", typo, "")}, "stdin:1: error: InvalidAnnotation")
}

func TestRepositoryAsItIs(t *testing.T) {
	t.Chdir(t.TempDir())
	files := fstest.MapFS{}
	for name, text := range (Map{
		"a/kustomization.yaml":        "resources: []",
		"b/kustomization.yaml":        "resources: []",
		"b/patch.yaml":                "{apiVersion: v1, kind: Secret, metadata: {name: s}, $patch: delete}",
		"b/operations.yaml":           "- {op: add, path: /metadata/annotations, value: x}",
		"chart/Chart.yaml":            "apiVersion: v2\nname: shop",
		"chart/values.yaml":           "metadata: {name: x}\nannotations: {" + typo + "}",
		"chart/templates/inner/s.yml": secret("a/s", typo, ""),
		"ansible/s.yaml":              "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {{ name }}",
		"settings.json":               "{ // metadata\n}",
		"empty.yaml":                  "",
		"binary.yaml":                 "\x00GITCRYPT\x00\xff",
		"whole.sops.yaml":             "apiVersion: ENC[a]\nkind: ENC[b]\nmetadata: {name: 'ENC[c]'}",
		"mixed.yaml":                  "apiVersion: v1\nkind: Secret\nmetadata: [\n---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: s\n  annotations:\n    " + typo,
		"typo.yaml":                   "apiversion: v1\nkind: Secret\nmetadata: {name: s}",
	}) {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	Equal(t, "errors", []error{os.CopyFS(".", files), os.Symlink("nowhere", "link.yaml")}, []error{nil, nil})
	lines := strings.Split(strings.TrimSpace(textOf(t, allDialects(), ".", "")), "\n")
	want := [][]string{
		{"a/kustomization.yaml:1: note: NotRendered", "kustomize build", "(and 1 other place)"},
		{"ansible/s.yaml:1: error: InvalidManifest", "--exclude"},
		{"chart/templates/inner/s.yml:1: note: NotRendered", "helm template"},
		{"chart/values.yaml:2: error: InvalidAnnotation"},
		{"mixed.yaml:3: error: InvalidManifest"},
		{"mixed.yaml:10: error: InvalidAnnotation"},
		{"typo.yaml:1: error: InvalidManifest"},
		{"Checked 1 object in 4 files, and skipped 10 other files: 5 errors, 2 notes"},
	}
	Equal(t, fmt.Sprint("number of lines in ", lines), len(lines), len(want))
	for i, parts := range want {
		Contains(t, lines[i], parts...)
	}
}

func TestAliasesPastTheLimit(t *testing.T) {
	nested := "a0: &a0 [x, x]\n"
	for i := range 200 {
		nested += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	wide := "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]"
	for _, bomb := range []string{nested, wide} {
		expect(t, allDialects(), []string{"apiVersion: v1\nkind: ConfigMap\n" + bomb, secret("a/s", typo, "")}, "stdin:1: error: LimitExceeded", "error: InvalidAnnotation")
	}
	expect(t, allDialects(), []string{"apiVersion: v1\nkind: Secret\nmetadata:\n  name: &name s\n  labels: {app: *name}"})
}

func TestObjectThatIsFullOfMistakes(t *testing.T) {
	var many []string
	for i := range 5000 {
		many = append(many, fmt.Sprint("keyferry.io/k", i, ": a"))
	}
	expect(t, allDialects(), []string{of("batch/v1", "CronJob", "a/j", strings.Join(many, ", "), "")}, slices.Repeat([]string{"MisplacedAnnotation"}, maxMisplaced)...)
	expect(t, allDialects(), []string{of("apps/v1", "Deployment", "a/d", "keyferry.io/"+strings.Repeat("x", 400)+": a", "")}, "InvalidManifest: this is not a legal key")
}

func TestWorkflowCommandsStayText(t *testing.T) {
	at := manifest.Location{File: "a,b:c\n::stop-commands::%.yaml", Line: 3}
	var text strings.Builder
	report := newReport(Summary{}, []*manifest.Finding{at.Says(manifest.Error, "Reason", "100%% of\n::x")})
	Equal(t, "error", report.WriteGitHub(&text), nil)
	Contains(t, text.String(), "::error file=a%2Cb%3Ac%0A%3A%3Astop-commands%3A%3A%25.yaml,line=3,title=Reason::100%25 of ::x\n")
}

func FuzzAnyFile(f *testing.F) {
	f.Add(secret("a/s", push, value) + "\n---\n" + external(push, "data: [{secretKey: a}]") + "\n---\n" + secret("b/t", `keyferry.io/pull-from: a=a/s, keyferry.io/template: "k: $(a.k)"`, ""))
	f.Add("{apiVersion: v1, kind: List, items: [" + certificate(push, "") + ", &a " + of("batch/v1", "CronJob", "a/j", restart, "") + ", *a]}")
	f.Fuzz(func(t *testing.T, text string) {
		files, err := manifest.Read([]string{"-"}, false, strings.NewReader(text))
		if err != nil {
			Contains(t, err.Error(), "no objects")
			return
		}
		for _, finding := range Check(files, allDialects()).Items {
			AtMost(t, "the first line", 1, finding.Line)
			Lacks(t, finding.Message, "\n")
		}
	})
}

func TestWideConsentsAndNearMissesAreNotes(t *testing.T) {
	sandbox := of("v1", "Namespace", "team-sandbox", "", "")
	expect(t, allDialects(), []string{secret("a/s", "keyferry.io/allow-pull: '*, !b'", "")}, "note: WideConsent ... keyferry.io/allow-pull lets every namespace")
	expect(t, allDialects(), []string{of("v1", "Namespace", "a", "keyferry.io/grant-pull: 'db=*'", "")}, "note: WideConsent ... keyferry.io/grant-pull")
	expect(t, allDialects(), []string{secret("a/s", "keyferry.io/allow-pull: 'team-*', keyferry.io/allow-inject: '*'", "")})
	expect(t, allDialects(), []string{secret("a/s", "keyferry.io/replicate-to: 'team-*, !team-sandbx'", ""), sandbox}, `note: NearMiss ... a slip for "team-sandbox"`)
	expect(t, allDialects(), []string{secret("a/s", "keyferry/keys: k", "")}, "error: InvalidAnnotation ... did you mean keyferry.io/keys")
}
