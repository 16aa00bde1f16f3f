package sync_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/lint"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
)

// someValues has a valid one for each annotation, which is invalid for most of the others.
var someValues = []string{
	"true", "false", " TRUE ", "", "maybe", "far", "far-*", "far-.*", "!far", "far/away", "a=far/away", "configmap:far/away", "far/away, far/off", "env=prod", "env in (",
	"10m", "-1s", "Keep", "Delete", "password", "pasword", "new=password", "kubernetes.io/tls", "k: text", "k: $(a.k)", "k: $(", "k=hex(32)", "modern", "*.example.com", "far-0; far-1",
}

func TestLintHasAnErrorExactlyWhereTheDaemonWarns(t *testing.T) {
	keys := Literals(t, "../docs/annotations.md", "`(keyferry\\.io/[a-z0-9-]+)`", "")
	const reflector, mittwald = "reflector.v1.k8s.emberstack.com/", "replicator.v1.mittwald.de/"
	keys = append(keys, reflector+"reflects", reflector+"reflection-allowed", reflector+"reflection-auto-enabled", reflector+"reflection-auto-namespaces",
		mittwald+"replicate-to", mittwald+"replicate-from", mittwald+"replication-allowed", "kubed.appscode.com/sync", "reloader.stakater.com/auto",
		"secret.reloader.stakater.com/reload", "cert-utils-operator.redhat-cop.io/certs-from-secret", "cert-utils-operator.redhat-cop.io/injectca-from-secret")
	for run := range uint64(*modelRuns) {
		seed := *modelSeed + run
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{random: rand.New(rand.NewPCG(seed, 0))}
			harness.Run(t, "", func(h *harness.Harness) {
				m.setUp(h)
				m.Stop()
				m.Config.SourceNamespaces = match.All()
				m.Config.Dialects = []annotations.Dialects{annotations.AllDialects(), annotations.DefaultDialects()}[seed%2]
				objects, text := map[object.Ref]Object{}, ""
				for i := range 300 * *modelDecks {
					o := m.createWithAnyAnnotations(fmt.Sprint("any-", i), keys)
					objects[object.Ref{Kind: object.Kind(o.Kind), Namespace: o.Namespace, Name: o.Name}] = o
					text += manifestOf(t, o)
				}
				m.Start()
				m.Pass(time.Minute)
				m.Stop()
				m.Config.SourceNamespaces = match.All()
				warned := sets.New[object.Ref]()
				for _, item := range m.Preview().Items {
					if item.Outcome == plan.Blocked && item.Reason == plan.InvalidAnnotation {
						warned.Insert(item.Object)
					}
				}
				files, err := manifest.Read([]string{"-"}, false, strings.NewReader(text))
				m.Must(err)
				failed := map[object.Ref]string{}
				for _, finding := range lint.Check(files, lint.Config{Config: &m.Config}).Items {
					// The key that a template lacks is an error of both, with a reason of its own.
					if finding.Severity == manifest.Error && finding.Reason != plan.TemplateFailed {
						failed[finding.Object] = finding.Message
					}
				}
				for ref, o := range objects {
					if message, hasError := failed[ref]; hasError != warned.Has(ref) {
						t.Errorf("%s with %q: the daemon warns: %t; lint says: %q", ref, o.Annotations, warned.Has(ref), message)
					}
				}
				AtMost(t, "the least number of objects on each side", len(objects)/5, min(len(failed), len(objects)-len(failed)))
			})
		})
	}
}

func (m *model) createWithAnyAnnotations(name string, keys []string) Object {
	kind := pick(m, "Secret", "Secret", "Secret", "Secret", "ConfigMap", "ConfigMap", "Namespace", "Deployment", "ServiceAccount", "Service", "Route", "APIService", "MutatingWebhookConfiguration")
	o := Named(kind, "team-0/"+name)
	if object.Kind(kind).Resource().IsClusterScoped {
		o = Named(kind, name)
	}
	for want := 1 + m.random.IntN(3); len(o.Annotations) < want; {
		key, value := pick(m, keys...), pick(m, someValues...)
		if m.random.IntN(20) == 0 {
			i := m.random.IntN(len(key) - 2)
			key = key[:i+1] + "x" + key[i+2:]
		}
		// Most pairs are invalid, and an object that has only such says little.
		meta := metav1.ObjectMeta{Namespace: o.Namespace, Name: name, Annotations: Map{key: value}}
		if len(annotations.Parser{Dialects: annotations.AllDialects()}.Review(object.Kind(kind), &meta, &metav1.ObjectMeta{}).Invalid) == 0 || m.random.IntN(12) == 0 {
			o = o.Annotated(key, value)
		}
	}
	var err error
	switch ctx, options := m.T.Context(), (metav1.CreateOptions{}); kind {
	case "Secret", "ConfigMap":
		// What a filter makes of a target's data depends on what it is filled with, which is not there.
		if len(annotations.Parser{Dialects: m.Config.Dialects}.Parse(object.Kind(kind), &o.ObjectMeta).Fills()) > 0 {
			delete(o.Annotations, "keyferry.io/keys")
		}
		o = o.Holding(Map{"password": canary})
		m.Create(o)
	case "Namespace":
		_, err = m.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: o.ObjectMeta}, options)
	case "Deployment":
		_, err = m.Client.AppsV1().Deployments(o.Namespace).Create(ctx, NewDeployment(o), options)
	case "ServiceAccount":
		_, err = m.Client.CoreV1().ServiceAccounts(o.Namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: o.ObjectMeta}, options)
	case "Service":
		_, err = m.Client.CoreV1().Services(o.Namespace).Create(ctx, &corev1.Service{ObjectMeta: o.ObjectMeta}, options)
	case "Route":
		_, err = m.Dynamic.Resource(Routes).Namespace(o.Namespace).Create(ctx, NewRoute(o, Map{"termination": "edge"}), options)
	default:
		m.CreateWith(o, `"spec":{}`)
	}
	m.Must(err)
	return o
}

func manifestOf(t *testing.T, o Object) string {
	fields := map[string]any{"apiVersion": object.Kind(o.Kind).Resource().API().GroupVersion().String(), "kind": o.Kind, "metadata": o.ObjectMeta}
	if field, holdsData := (Map{"Secret": "stringData", "ConfigMap": "data"})[o.Kind]; holdsData {
		fields[field] = o.Data
	}
	text, err := json.Marshal(fields)
	Equal(t, "error", err, nil)
	return string(text) + "\n"
}
