//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	allowInject  = "keyferry.io/allow-inject"
	withCABundle = "--controllers=*,cabundle"
	validating   = "ValidatingWebhookConfiguration"
)

// webhook admits and converts everything. Each request has a handshake of its own.
type webhook struct {
	*httptest.Server
	certificate atomic.Pointer[tls.Certificate]
	admitted    atomic.Int64
}

func (e *env) startWebhook(root *certtest.Certificate) *webhook {
	w := newWebhook()
	w.reissue(e, root)
	w.StartTLS()
	e.T.Cleanup(w.Close)
	return w
}

// newWebhook returns one that has no certificate, and is not started.
func newWebhook() *webhook {
	w := &webhook{}
	handler := http.NewServeMux()
	handler.HandleFunc("/admit", w.admit)
	handler.HandleFunc("/convert", convert)
	w.Server = httptest.NewUnstartedServer(handler)
	w.Config.SetKeepAlivesEnabled(false)
	w.Config.ErrorLog = log.New(io.Discard, "", 0)
	w.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return &tls.Config{Certificates: []tls.Certificate{*w.certificate.Load()}, SessionTicketsDisabled: true}, nil
	}}
	return w
}

func (w *webhook) reissue(e *env, root *certtest.Certificate) {
	leaf := root.Issue(certtest.Spec{})
	w.load(e, Map{"tls.crt": leaf.PEM, "tls.key": leaf.KeyPEM})
}

func (w *webhook) load(e *env, files Map) {
	pair, err := tls.X509KeyPair([]byte(files["tls.crt"]), []byte(files["tls.key"]))
	e.Must(err)
	w.certificate.Store(&pair)
}

func (w *webhook) admit(response http.ResponseWriter, request *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(response, "not a review", http.StatusBadRequest)
		return
	}
	w.admitted.Add(1)
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	_ = json.NewEncoder(response).Encode(review)
}

func convert(response http.ResponseWriter, request *http.Request) {
	var review struct {
		Request struct {
			UID, DesiredAPIVersion string
			Objects                []map[string]any
		}
	}
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
		http.Error(response, "not a review", http.StatusBadRequest)
		return
	}
	for _, object := range review.Request.Objects {
		object["apiVersion"], object["converted"] = review.Request.DesiredAPIVersion, "by the webhook"
	}
	_ = json.NewEncoder(response).Encode(map[string]any{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview",
		"response": map[string]any{"uid": review.Request.UID, "result": Map{"status": "Success"}, "convertedObjects": review.Request.Objects},
	})
}

// webhooksJSON has two webhooks for the ConfigMaps of the namespace "guarded". Both fail closed.
func (w *webhook) webhooksJSON() string {
	const entry = `{"name":"%s.example.com","clientConfig":{"url":"%s/admit"},"admissionReviewVersions":["v1"],"sideEffects":"None","timeoutSeconds":30,
		"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"guarded"}},
		"rules":[{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["configmaps"]}]}`
	return fmt.Sprintf(`"webhooks":[%s,%s]`, fmt.Sprintf(entry, "first", w.URL), fmt.Sprintf(entry, "second", w.URL))
}

// requestAdmission fails unless the API server has called that many webhooks.
func (e *env) requestAdmission(ctx context.Context, w *webhook, webhooks int64) error {
	before := w.admitted.Load()
	_, err := e.Client.CoreV1().ConfigMaps("guarded").Create(ctx, ConfigMap("guarded/probe", nil).AsConfigMap(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return err
	}
	return Differ("webhooks called", w.admitted.Load()-before, webhooks)
}

// keepTrying runs attempt again and again. The result waits for several more attempts, and fails the test if any has failed.
func (e *env) keepTrying(attempt func(context.Context) error) (expectNoFailure func()) {
	var attempts atomic.Int64
	var failure atomic.Pointer[error]
	var running sync.WaitGroup
	ctx := e.T.Context()
	e.T.Cleanup(running.Wait)
	running.Go(func() {
		for ctx.Err() == nil {
			if err := attempt(ctx); err != nil {
				failure.CompareAndSwap(nil, &err)
			}
			attempts.Add(1)
			time.Sleep(10 * time.Millisecond)
		}
	})
	return func() {
		e.T.Helper()
		enough := attempts.Load() + 20
		e.Expect(func() error { return Differ("whether enough attempts were made", attempts.Load() >= enough, true) })
		if err := failure.Load(); err != nil {
			e.T.Fatal(*err)
		}
	}
}

func newCABundleEnv(t *testing.T) *env {
	t.Helper()
	e := newEnv(t, cluster.Options{})
	e.Namespaces("platform", "guarded", "team-a")
	e.kubectl("apply", "-f", "manifests/cabundle/")
	e.start(withCABundle)
	return e
}

func TestNoAdmissionFailsWhileTheRootIsRotated(t *testing.T) {
	e := newCABundleEnv(t)
	oldRoot, newRoot := certtest.NewCA(), certtest.NewCA()
	w := e.startWebhook(oldRoot)
	source := Secret("platform/policy-tls", oldRoot.TLSData())
	e.Create(source)
	targets := []Object{Named(validating, "policy").Annotated(injectFrom, source.Path()), Named("MutatingWebhookConfiguration", "policy").Annotated(injectFrom, source.Path())}
	for _, target := range targets {
		e.CreateWith(target, w.webhooksJSON())
	}
	_, before := e.CABundles(targets[0])

	t.Log("Without consent there is no bundle, and the API server refuses the webhook.")
	e.ExpectWarning(targets[0], "SourceUnavailable", allowInject+"=/policy")
	e.Expect(func() error {
		return Differ("whether the certificate is refused", strings.Contains(fmt.Sprint(e.requestAdmission(t.Context(), w, 4)), "x509"), true)
	})
	e.Annotate(source, allowInject, "/policy")
	e.Expect(func() error { return e.requestAdmission(t.Context(), w, 4) })

	expectNoFailure := e.keepTrying(func(ctx context.Context) error { return e.requestAdmission(ctx, w, 4) })
	e.SetData(source, newRoot.TLSData())
	for _, target := range targets {
		e.ExpectCABundles(target, newRoot.PEM+oldRoot.PEM, newRoot.PEM+oldRoot.PEM)
	}
	expectNoFailure()
	w.reissue(e, newRoot)
	expectNoFailure()

	_, after := e.CABundles(targets[0])
	Equal(t, "the other fields", after, before)
	e.expectSilentRestart(withCABundle)
	Equal(t, "status", e.status(e.Keyferry, 0, withCABundle), "Total: 2 in-sync\n")
}

func TestRecipeForRotatingARoot(t *testing.T) {
	e := newCABundleEnv(t)
	oldRoot, newRoot := certtest.NewCA(), certtest.NewCA()
	w, roots, mounted := e.startWebhook(oldRoot), ConfigMap("platform/roots", nil), ConfigMap("team-a/trust", nil)
	e.pipe(e.exampleUnder("tls.md", "Rotating a root CA"), "apply", "-f", "-")
	e.SetData(roots, Map{"2025.crt": oldRoot.PEM})
	target := e.CreateWith(Named(validating, "policy").Annotated(injectFrom, "configmap:platform/roots#*", "keyferry.io/ca-overlap", "false"), w.webhooksJSON())

	// The clients are the API server, and a pod that reads its copy for each connection.
	connect := func(ctx context.Context) error {
		bundle, err := e.Client.CoreV1().ConfigMaps(mounted.Namespace).Get(ctx, mounted.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: x509.NewCertPool()}}
		dialer.Config.RootCAs.AppendCertsFromPEM([]byte(bundle.Data["ca.crt"]))
		connection, err := dialer.DialContext(ctx, "tcp", w.Listener.Addr().String())
		if err != nil {
			return err
		}
		defer connection.Close()
		return e.requestAdmission(ctx, w, 2)
	}
	e.Expect(func() error { return connect(t.Context()) })
	expectNoFailure := e.keepTrying(connect)

	e.SetData(roots, Map{"2025.crt": oldRoot.PEM, "2026.crt": newRoot.PEM})
	e.Expect(func() error {
		e.standInForLeader()
		result, err := e.Admin.Run(t.Context(), "status", withCABundle)
		e.Must(err)
		return Differ("exit code of status", result.ExitCode, 0)
	})
	expectNoFailure()
	w.reissue(e, newRoot)
	expectNoFailure()
	e.SetData(roots, Map{"2026.crt": newRoot.PEM})
	e.ExpectData(mounted, Map{"ca.crt": newRoot.PEM})
	e.ExpectCABundles(target, newRoot.PEM, newRoot.PEM)
	expectNoFailure()
}

func TestConversionWebhookAndAPIServiceGetTheirBundles(t *testing.T) {
	e := newCABundleEnv(t)
	root := certtest.NewCA()
	w, source := e.startWebhook(root), Secret("platform/policy-tls", root.TLSData(), allowInject, "/*")
	e.Create(source)

	const version = `{"name":%q,"served":true,"storage":%t,"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}`
	crd := e.CreateWith(Named("CustomResourceDefinition", "widgets.example.com").Annotated(injectFrom, source.Path()), fmt.Sprintf(
		`"spec":{"group":"example.com","scope":"Cluster","names":{"plural":"widgets","kind":"Widget"},"versions":[%s,%s],
		"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":"%s/convert"}}}}`,
		fmt.Sprintf(version, "v1", true), fmt.Sprintf(version, "v2", false), w.URL))
	e.ExpectCABundles(crd, root.PEM)
	e.Expect(func() error {
		_, err := e.Pipe(t.Context(), `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"w"}}`, "create", "--raw=/apis/example.com/v1/widgets", "-f", "-")
		return err
	})
	e.Expect(func() error {
		converted, err := e.Kubectl(t.Context(), "get", "--raw=/apis/example.com/v2/widgets/w")
		return errors.Join(err, Differ("whether it was converted", strings.Contains(converted, "by the webhook"), true))
	})

	t.Log("The example of the manual. It has no rules, so it is never called.")
	e.pipe(e.exampleUnder("tls.md", "caBundle fields"), "apply", "--server-side", "-f", "-")
	e.ExpectCABundles(Named(validating, "policy"), root.PEM)
	e.pipe(e.exampleUnder("tls.md", "caBundle fields"), "apply", "--server-side", "-f", "-")
	bundles, _ := e.CABundles(Named(validating, "policy"))
	Equal(t, "bundles after another apply", bundles, []string{root.PEM})

	t.Log("The APIService names a Service that does not exist, so the API server calls nothing.")
	service := e.CreateWith(Named("APIService", "v1.metrics.example.com").Annotated(injectFrom, source.Path()),
		`"spec":{"group":"metrics.example.com","version":"v1","groupPriorityMinimum":1,"versionPriority":1,"insecureSkipTLSVerify":true,"service":{"namespace":"platform","name":"absent"}}`)
	e.ExpectWarning(service, "UnsupportedTarget", "insecureSkipTLSVerify")
	e.Patch(service, `{"spec":{"insecureSkipTLSVerify":false}}`)
	e.ExpectCABundles(service, root.PEM)
}

func TestCABundleQueueNamesItsMissingRights(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	Contains(t, e.status(e.Keyferry, 2, withCABundle), "is forbidden", "cannot list resource")
}
