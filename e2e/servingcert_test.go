//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const servingCert = "keyferry.io/serving-cert"

var (
	issuingArgs = []string{"--controllers=*,servingcert,cabundle,restart", "--create-ca", "--ca-namespace=" + cluster.Namespace, "--restart-delay=" + restartDelay.String()}
	serviceCA   = Named("Secret", cluster.Namespace+"/service-ca-root")
)

func newIssuingEnv(t *testing.T, options cluster.Options) *env {
	t.Helper()
	e := newEnv(t, options)
	e.kubectl("apply", "-f", "manifests/servingcert/", "-f", "manifests/cabundle/", "-f", "manifests/restart/")
	return e
}

func (e *env) rotateCA(wantCode int, args ...string) string {
	e.T.Helper()
	result := e.command(e.Admin, wantCode, "rotate-ca", slices.Concat(issuingArgs, args)...)
	return result.Stdout + result.Stderr
}

// The control plane's range of cluster IPs is on loopback, so the API server reaches the webhook through its Service.
func TestWebhookIsSetUpByTwoAnnotations(t *testing.T) {
	e := newIssuingEnv(t, cluster.Options{})
	e.Namespaces("platform", "guarded")
	e.start(issuingArgs...)
	e.pipe(e.exampleUnder("tls.md", "Serving certificates"), "apply", "-f", "-")
	secret := e.ExpectNew(Named("Secret", "platform/policy-tls"), "tls.crt")

	w := newWebhook()
	w.load(e, secret.Data)
	e.Must(w.Listener.Close())
	clusterIP := e.kubectl("get", "service/policy", "--namespace=platform", "--output=jsonpath={.spec.clusterIP}")
	Equal(t, "whether the cluster IP is on loopback", net.ParseIP(clusterIP).IsLoopback(), true)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", clusterIP+":0")
	e.Must(err)
	w.Listener = listener
	w.StartTLS()
	t.Cleanup(w.Close)
	port := listener.Addr().(*net.TCPAddr).Port
	e.kubectl("patch", "service/policy", "--namespace=platform", "--type=json", fmt.Sprintf(`--patch=[{"op":"replace","path":"/spec/ports/0/port","value":%d}]`, port))
	byService := fmt.Sprintf(`"service":{"namespace":"platform","name":"policy","port":%d,"path":"/admit"}`, port)
	e.kubectl("delete", validating, "policy")
	target := e.CreateWith(Named(validating, "policy").Annotated("keyferry.io/inject-ca", "true"), strings.ReplaceAll(w.webhooksJSON(), `"url":"`+w.URL+`/admit"`, byService))
	admit := func(ctx context.Context) error { return e.requestAdmission(ctx, w, 2) }
	e.Expect(func() error { return admit(t.Context()) })

	t.Log("Without --yes, rotate-ca only says what would happen.")
	ca := e.Get(serviceCA)
	Contains(t, e.rotateCA(0), "may load their new files in any order", "Nothing was changed")
	Contains(t, e.rotateCA(0, "--compromised", "-o", "json"), `"overlaps": false`, "dropped at once")
	e.ExpectUnchanged(ca)

	t.Log("No admission fails during a rotation.")
	ctx, stopTrying := context.WithCancel(t.Context())
	expectNoFailure := e.keepTrying(func(inner context.Context) error {
		select {
		case <-ctx.Done():
			return nil
		default:
			return admit(inner)
		}
	})
	e.rotateCA(0, "--yes")
	e.ExpectCABundles(target, slices.Repeat([]string{e.Get(serviceCA).Data["tls.crt"]}, 2)...)
	expectNoFailure()
	secret = e.ExpectNew(secret, "tls.key")
	w.load(e, secret.Data)
	expectNoFailure()
	stopTrying()

	t.Log("After a compromise, the API server refuses what the old key signed.")
	e.rotateCA(0, "--compromised", "--yes")
	e.Expect(func() error {
		return Differ("whether the certificate is refused", strings.Contains(fmt.Sprint(admit(t.Context())), "unknown authority"), true)
	})
	w.load(e, e.ExpectNew(secret, "tls.key").Data)
	e.Expect(func() error { return admit(t.Context()) })

	e.expectSilentRestart(issuingArgs...)
	flags := append([]string{"--leader-election-namespace=" + cluster.Namespace}, issuingArgs...)
	e.status(e.Admin, 0, flags...)
	Contains(t, e.command(e.Admin, 0, "explain", append(flags, "svc/policy", "-n", "platform")...).Stdout,
		"\nSecret platform/policy-tls ", "\n  "+serviceCA.String(), "policy.platform.svc.cluster.local")
	Contains(t, e.command(e.Admin, 0, "verify", append(flags, "secret/service-ca-root", "-n", cluster.Namespace)...).Stdout, "Total: 3 current")
	Contains(t, e.status(e.Admin, 1), "the queue servingcert is off")
}

func TestEveryServerAndClientThatCanMeetConnect(t *testing.T) {
	e := newIssuingEnv(t, cluster.Options{})
	trust, secret := ConfigMap("default/trust", nil, "keyferry.io/inject-ca", "true"), Named("Secret", "default/web-tls")
	e.Create(trust)
	e.Service("default/web", servingCert, secret.Name)
	e.start(append(issuingArgs, "--serving-cert-lifetime=6s", "--ca-lifetime=18s")...)
	e.ExpectNew(secret, "tls.crt")
	e.ExpectNew(trust, "ca.crt")

	// A process may keep its files for as long as their first certificate has not expired.
	isUsable := func(text string) bool { return time.Until(certtest.Parse(text)[0].NotAfter) > 0 }
	servers, bundles, roots, keys := map[string]Map{}, sets.New[string](), sets.New[string](), sets.New[string]()
	var files Map
	for deadline := time.Now().Add(patience); len(roots) < 3 || len(keys) < 6; time.Sleep(500 * time.Millisecond) {
		Equal(t, "whether the rotations came in time", time.Now().Before(deadline), true)
		files = e.Get(secret).Data
		servers[files["tls.crt"]] = files
		bundles.Insert(e.Get(trust).Data["ca.crt"], files["ca.crt"])
		keys.Insert(files["tls.key"])
		roots.Insert(certtest.Parse(files["tls.crt"])[0].Issuer.CommonName)
		for chain, server := range servers {
			for bundle := range bundles {
				if !isUsable(chain) || !isUsable(bundle) {
					continue
				}
				if err := certtest.Connect(t.Context(), server, bundle, "web.default.svc"); isUsable(chain) && isUsable(bundle) {
					e.Must(err)
				}
			}
		}
	}
	Lacks(t, e.daemon.Output(0), "Contested")
}

func TestCAIsMadeOnceAndSurvives(t *testing.T) {
	e := newIssuingEnv(t, cluster.Options{Controllers: true})
	e.Namespaces("team-a")
	const count = 3
	var secrets []Object
	for i := range count {
		e.Service(fmt.Sprint("team-a/web-", i), servingCert, fmt.Sprint("tls-", i))
		secrets = append(secrets, Named("Secret", fmt.Sprint("team-a/tls-", i)))
	}
	args := []string{"--controllers=servingcert", "--create-ca", "--ca-namespace=" + cluster.Namespace}
	expectAllSignedBy := func(ca Object) {
		t.Helper()
		for i, secret := range secrets {
			e.Expect(func() error {
				secrets[i], _ = e.Find(secret)
				return errors.Join(Differ("ca.crt", secrets[i].Data["ca.crt"], ca.Data["tls.crt"]),
					certtest.Connect(t.Context(), secrets[i].Data, ca.Data["tls.crt"], fmt.Sprintf("web-%d.team-a.svc", i)))
			})
		}
	}

	t.Log("Two replicas without a Lease both find no CA, and both try to create one.")
	proxy := e.newProxy()
	var creating sync.WaitGroup
	creating.Add(2)
	var creates atomic.Int32
	proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, cluster.Namespace+"/secrets") && creates.Add(1) <= 2 {
			creating.Done()
			creating.Wait()
		}
		server.ServeHTTP(w, r)
	})
	second := e.startAs(proxy.access, args...)
	e.daemon = e.startAs(proxy.access, args...)
	ca := e.ExpectNew(serviceCA, "tls.key")
	expectAllSignedBy(ca)
	second.Kill()
	e.settle()
	e.ExpectUnchanged(ca)
	e.stop()

	t.Log("A daemon is killed after each write of a rotation, and never learns that it was made.")
	e.rotateCA(0, "--yes")
	for range count {
		e.killAfterOneWrite(proxy, args...)
	}
	ca = e.Get(serviceCA)
	expectAllSignedBy(ca)

	t.Log("The CA is deleted.")
	e.start(args...)
	e.Delete(ca)
	e.ExpectWarning(ca, "CAMissing")
	e.stop()

	t.Log("All is restored from a backup, with new UIDs and without owners.")
	e.kubectl("delete", "services", "--all", "--namespace=team-a")
	e.ExpectAbsent(secrets...)
	for _, o := range append(secrets, ca) {
		o.UID, o.ResourceVersion, o.OwnerReferences = "", "", nil
		e.Create(o)
	}
	e.start(args...)
	for i, secret := range secrets {
		web := e.Service(fmt.Sprint("team-a/web-", i), servingCert, secret.Name)
		e.Expect(func() error { return Differ("owners", len(e.Get(secret).OwnerReferences), 1) })
		e.ExpectData(secret, secret.Data)
		e.Delete(web)
		e.ExpectAbsent(secret)
	}

	t.Log("A CA of your own that cannot sign has a Warning, and then one that can is used.")
	e.Service("team-a/web-0", servingCert, secrets[0].Name)
	issued := e.ExpectNew(secrets[0], "tls.crt")
	good, expired, leaf := certtest.NewCA(), certtest.SelfSigned(certtest.Spec{CA: true, Lifetime: -time.Hour}), certtest.SelfSigned(certtest.Spec{})
	for says, pair := range map[string][2]string{"it expired": {expired.PEM, expired.KeyPEM}, "not a CA's": {leaf.PEM, leaf.KeyPEM}, "not the key": {good.PEM, leaf.KeyPEM}} {
		e.Must(serviceCA.Holding(Map{"tls.crt": pair[0], "tls.key": pair[1]}).Typed(corev1.SecretTypeTLS).Put(t.Context(), e.Client))
		e.ExpectWarning(serviceCA, "CAUnusable", says)
		e.ExpectUnchanged(issued)
	}
	Contains(t, e.rotateCA(2, "--yes"), "keyferry did not create")
	e.SetData(serviceCA, Map{"tls.crt": good.PEM, "tls.key": good.KeyPEM})
	secrets = secrets[:1]
	expectAllSignedBy(e.Get(serviceCA))
}

// killAfterOneWrite runs a daemon until the API server has taken one of its writes to a Secret. It gets no answer, and no other write through.
func (e *env) killAfterOneWrite(proxy *proxy, args ...string) {
	e.T.Helper()
	var writes atomic.Int32
	written := make(chan struct{})
	proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodGet || !strings.Contains(r.URL.Path, "/secrets") {
			server.ServeHTTP(w, r)
			return
		}
		if writes.Add(1) == 1 {
			server.ServeHTTP(httptest.NewRecorder(), r)
			close(written)
		}
		<-r.Context().Done()
	})
	daemon := e.startAs(proxy.access, args...)
	select {
	case <-written:
	case <-time.After(patience):
		e.T.Fatal("the daemon has written nothing")
	}
	daemon.Kill()
}

func TestIssuedSecretWorksWithTheOtherFeatures(t *testing.T) {
	e := newIssuingEnv(t, cluster.Options{Workloads: true})
	k := e.startKubelet()
	e.installRoutes()
	e.Namespaces("team-a", "team-b")
	e.start(issuingArgs...)
	e.Service("team-a/web", servingCert, "s")
	secret := e.ExpectNew(Named("Secret", "team-a/s"), "tls.crt")
	e.Annotate(secret, to, "team-b")
	route := e.Route("team-a/web", Map{"termination": "reencrypt"}, tlsFrom, secret.Name, "keyferry.io/destination-ca-from", secret.Name)
	e.deploy(Named("Deployment", "team-a/web").Annotated(restartOnChange, "true"), secret)
	k.expectHistories(map[string]int{"": 1})

	t.Log("Every way to the CA's key is tried.")
	e.EditNamespace(cluster.Namespace, func(n *corev1.Namespace) { n.Annotations = Map{"keyferry.io/grant-pull": "*=*"} })
	e.Annotate(serviceCA, to, "team-*", allowPull, "*", allowInject, "*")
	thieves := []Object{
		Secret("team-b/pulling", nil, pullFrom, serviceCA.Path()), Secret("team-b/injecting", nil, injectFrom, serviceCA.Path()+"#tls.key"),
		Secret("team-b/building", nil, pullFrom, "ca="+serviceCA.Path(), templateKey, "k: $(ca.tls.key)"),
	}
	e.Create(thieves...)
	thievingRoute := e.Route(cluster.Namespace+"/web", edge, tlsFrom, serviceCA.Name)

	oldRoot := secret.Data["ca.crt"]
	e.rotateCA(0, "--yes")
	secret = e.ExpectNew(secret, "tls.key")
	e.ExpectData(secret.In("team-b"), secret.Data)
	k.expectHistories(map[string]int{" ": 1})
	fields := e.RouteTLS(route)
	Equal(t, "destination CA", fields["destinationCACertificate"], secret.Data["ca.crt"])
	for _, bundle := range []string{oldRoot, secret.Data["ca.crt"]} {
		e.Must(certtest.Connect(t.Context(), Map{"tls.crt": fields["certificate"] + fields["caCertificate"], "tls.key": fields["key"]}, bundle, "web.team-a.svc"))
	}

	for _, thief := range thieves {
		e.ExpectWarning(thief, "SourceUnavailable")
		e.ExpectData(thief, nil)
	}
	e.ExpectRoute(thievingRoute, nil)
	e.ExpectAbsent(serviceCA.In("team-a"))
}
