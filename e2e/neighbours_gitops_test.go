//go:build e2e && neighbours

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// gitOpsTool syncs the manifests, and returns the objects that it found to differ from them beforehand, as Kind/namespace/name.
type gitOpsTool func(e *env, manifests string) (drifted []string)

var driftedLine = regexp.MustCompile(`(?m)^(\S+) (configured|created|OutOfSync)$`)

func syncingBy(program string, args ...string) gitOpsTool {
	return func(e *env, manifests string) (drifted []string) {
		e.T.Helper()
		for _, groups := range driftedLine.FindAllStringSubmatch(e.runNeighbour(program, manifests, args...), -1) {
			drifted = append(drifted, groups[1])
		}
		return drifted
	}
}

func withEachTool(t *testing.T, test func(t *testing.T, name string, sync gitOpsTool)) {
	t.Parallel()
	for name, sync := range map[string]gitOpsTool{
		"flux": syncingBy("flux"), "argocd": syncingBy("argocd", "-sync"), "argocd-ssa": syncingBy("argocd", "-sync", "-server-side"),
	} {
		t.Run(name, func(t *testing.T) { test(t, name, sync) })
	}
}

// expectAtRest expects the tool to find no difference, and a sync to leave keyferry nothing to write.
func (e *env) expectAtRest(sync gitOpsTool, manifests string) {
	e.T.Helper()
	e.settle()
	before := len(e.writes())
	Equal(e.T, "objects that are out of sync", sync(e, manifests), nil)
	e.settle()
	Equal(e.T, "keyferry's writes after a sync", e.writes()[before:], nil)
}

func TestNeighboursKeepTheRecipesInSync(t *testing.T) {
	withEachTool(t, func(t *testing.T, _ string, sync gitOpsTool) {
		e := newEnv(t, cluster.Options{})
		e.installRoutes()
		e.kubectl("apply", "-f", "manifests/serviceaccount/", "-f", "manifests/cabundle/", "-f", "manifests/servingcert/")
		e.Namespaces("platform", "team-a", "shop", "databases", "shop-api", "team-canary")
		pair := certtest.NewCA().TLSData()
		database := Secret("databases/shop", Map{"username": "app", "password": "first"}, allowPull, "shop")
		e.Create(database, ConfigMap("platform/pooler", Map{"host": "pool"}, allowPull, "shop"), Secret("team-a/shop-tls", pair), Secret("platform/policy-tls", pair, allowInject, "/policy"))
		flags := []string{platformPushes, "--controllers=*,cabundle,servingcert", "--attach-pull-secrets=platform/registry", "--create-ca", "--ca-namespace=" + cluster.Namespace}
		e.start(flags...)
		var examples []string
		for page, headings := range map[string][]string{
			"sharing.md":  {"Pushing", "Pulling", "Pull secrets"},
			"building.md": {"Templates", "Java keystores"},
			"rotating.md": {"A password that rotates itself"},
			"tls.md":      {"CA bundles", "caBundle fields", "OpenShift Routes"},
		} {
			for _, heading := range headings {
				examples = append(examples, e.exampleUnder(page, heading))
			}
		}
		manifests := strings.Join(examples, "---\n")
		sync(e, manifests)
		e.ExpectRoute(Named("Route", "team-a/shop"), routeFields(pair))
		e.ExpectCABundles(Named(validating, "policy"), pair["ca.crt"])
		e.ExpectPullSecrets(Named("ServiceAccount", "team-a/shop"), "registry")
		e.ExpectNew(Named("Secret", "shop/shop-keystore"), "keystore.p12")
		e.ExpectNew(Named("Secret", "team-canary/shop-api"), "previous-password")
		e.ExpectNew(Named("ConfigMap", "team-a/service-ca"), "ca.crt")
		e.expectAtRest(sync, manifests)

		t.Log("They stay so through a rotation.")
		renewed := certtest.NewCA().TLSData()
		e.SetData(Named("Secret", "team-a/shop-tls"), renewed)
		e.SetData(database, Map{"username": "app", "password": "second"})
		e.ExpectRoute(Named("Route", "team-a/shop"), routeFields(renewed))
		e.ExpectData(Named("Secret", "shop/database"), Map{"DATABASE_URL": "postgres://app:second@pool/shop"})
		e.expectAtRest(sync, manifests)
		Contains(t, e.status(e.Admin, 0, append(flags, "-f", e.manifestFile(manifests))...), "Total: nothing for keyferry to do")

		t.Log("And through a change to every object in Git.")
		before := len(e.writes())
		sync(e, strings.ReplaceAll(manifests, "\nmetadata:\n", "\nmetadata:\n  labels: {edited: again}\n"))
		e.settle()
		Equal(t, "keyferry's writes after an edit", e.writes()[before:], nil)
	})
}

func TestNeighboursRestartNoWorkloadTwice(t *testing.T) {
	withEachTool(t, func(t *testing.T, _ string, sync gitOpsTool) {
		e, k := newWorkloadEnv(t)
		e.start(restartArgs...)
		app := func(image string, data Map) string {
			return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: default}, stringData: {k: %s}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: default, annotations: {%s: "true"}}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: %s, envFrom: [{secretRef: {name: s}}]}]}}}}`, data["k"], restartOnChange, image)
		}
		for _, step := range []struct{ manifests, history string }{
			{app("v1", one), "one"}, {app("v2", two), "one two"}, {app("v2", three), "one two three"}, {app("v3", three), "one two three three"},
		} {
			sync(e, "---\n"+step.manifests)
			k.expectHistories(map[string]int{step.history: 1})
			e.expectRolledOut()
			e.expectAtRest(sync, "---\n"+step.manifests)
			k.expectHistories(map[string]int{step.history: 1})
		}
	})
}

func TestNeighboursDoWhatThePreviewSays(t *testing.T) {
	withEachTool(t, func(t *testing.T, name string, sync gitOpsTool) {
		e := newEnv(t, cluster.Options{})
		reader := e.reader("secrets,configmaps,namespaces")
		e.start()
		deploy := func(_, text string) []string {
			return e.deployAsPreviewed(reader, text, func(string) { sync(e, text) })
		}
		e.takeThroughEdits(name, deploy, name == "flux")

		t.Log("Someone annotates a source with kubectl, and the tool syncs it again.")
		source := func(value string) string {
			return "---\n{apiVersion: v1, kind: Secret, metadata: {name: by-hand, namespace: default}, data: {k: " + value + "}}"
		}
		deploy("", source("eA=="))
		e.kubectl("annotate", "secret/by-hand", to+"="+name)
		e.kubectl("patch", "secret/by-hand", "--field-manager=script", `--patch={"stringData":{"theirs":"text"}}`)
		e.ExpectData(Named("Secret", name+"/by-hand"), Map{"k": "x", "theirs": "text"})
		e.settle()
		deploy("", source("eA=="))
		deploy("", source("eQ=="))
	})
}

// A Secret of this type must declare its keys, so the tool and keyferry both write them.
func TestNeighboursUndoAPlaceholderAndKeyferryPutsItBack(t *testing.T) {
	withEachTool(t, func(t *testing.T, _ string, sync gitOpsTool) {
		e := newEnv(t, cluster.Options{})
		pair := certtest.NewCA().TLSData()
		e.Create(Secret("default/tls", pair, allowPull, "default").Typed(corev1.SecretTypeTLS))
		e.start()
		const target = `---
{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: app, namespace: default, annotations: {keyferry.io/pull-from: tls}}, data: {tls.crt: "", tls.key: ""}}`
		sync(e, target)
		e.ExpectData(Named("Secret", "default/app"), pair)
		Equal(t, "objects that are out of sync", sync(e, target), []string{"Secret/default/app"})
		e.ExpectData(Named("Secret", "default/app"), pair)
	})
}

func TestNeighboursFluxsPostBuildHalvesDollars(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.start()
	template := func(text string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: default, annotations: {keyferry.io/template: 'run: $(self.word) " + text + "'}}, data: {word: echo}}"
	}
	e.runNeighbour("flux", template("$$(date)"), "-post-build")
	e.ExpectWarning(Named("ConfigMap", "default/c"), "InvalidAnnotation")
	e.runNeighbour("flux", template("$$$$(date)"), "-post-build")
	e.ExpectData(Named("ConfigMap", "default/c"), Map{"word": "echo", "run": "echo $(date)"})
}
