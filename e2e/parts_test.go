//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	templateKey = "keyferry.io/template"
	generate    = "keyferry.io/generate"
	generation  = "keyferry.io/generation"
	keystoreKey = "keyferry.io/keystore-pkcs12"
)

// watchValues returns a function that lists the values which the API server has stored under the key, up to the object's present version.
func (e *env) watchValues(o Object, key string) (values func() []string) {
	e.T.Helper()
	versions, err := e.Client.CoreV1().Secrets(o.Namespace).Watch(e.T.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + o.Name})
	e.Must(err)
	e.T.Cleanup(versions.Stop)
	var seen []string
	var version string
	return func() []string {
		for present := e.Get(o).ResourceVersion; version != present; {
			secret := (<-versions.ResultChan()).Object.(*corev1.Secret)
			version, seen = secret.ResourceVersion, slices.Compact(append(seen, string(secret.Data[key])))
		}
		return slices.Compact(slices.DeleteFunc(slices.Clone(seen), func(value string) bool { return value == "" }))
	}
}

// gatedWriter passes nothing on while its gate is locked.
type gatedWriter struct {
	http.ResponseWriter
	gate *sync.RWMutex
}

func (w gatedWriter) Write(b []byte) (int, error) {
	w.gate.RLock()
	defer w.gate.RUnlock()
	return w.ResponseWriter.Write(b)
}

func (w gatedWriter) Unwrap() http.ResponseWriter {
	return w.ResponseWriter
}

func TestGeneratedValueIsMadeExactlyOnce(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	secret := Named("Secret", "default/s")
	values := e.watchValues(secret, "k")
	expectValues := func(want int) {
		t.Helper()
		e.Expect(func() error { return Differ("number of values that were ever stored", len(values()), want) })
		e.settle()
		Equal(t, "number of values that were ever stored", len(values()), want)
	}
	apply := func(generation int, args ...string) {
		t.Helper()
		const manifest = "---\n{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {keyferry.io/generate: k, keyferry.io/generation: '%d'}}, stringData: {own: '%d'}}"
		e.pipe(fmt.Sprintf(manifest, generation, time.Now().UnixNano()), append([]string{"apply", "-f", "-"}, args...)...)
	}
	// The first write of a new value is that of the history.
	isWrite := func(r *http.Request) bool {
		return r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/namespaces/default/secrets")
	}

	t.Log("Two replicas without a Lease each draw a value, and write at the same moment.")
	proxy := e.newProxy()
	var writes atomic.Int32
	var writing sync.WaitGroup
	writing.Add(2)
	proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if isWrite(r) && writes.Add(1) <= 2 {
			writing.Done()
			writing.Wait()
		}
		server.ServeHTTP(w, r)
	})
	second := e.startAs(proxy.access)
	e.daemon = e.startAs(proxy.access)
	apply(1)
	expectValues(1)
	second.Kill()
	e.stop()

	t.Log("A daemon is killed before it learns that its write was made.")
	apply(2)
	e.killAfterOneWrite(proxy)
	e.start()
	expectValues(2)
	e.stop()

	t.Log("A daemon gets an error for a write that was made, and its cache does not show that write.")
	var gate sync.RWMutex
	writes.Store(0)
	proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case isWatch(r):
			server.ServeHTTP(gatedWriter{w, &gate}, r)
		case isWrite(r) && writes.Add(1) == 1:
			gate.Lock()
			server.ServeHTTP(httptest.NewRecorder(), r)
			http.Error(w, "lost", http.StatusBadGateway)
		default:
			server.ServeHTTP(w, r)
		}
	})
	e.daemon = e.startAs(proxy.access)
	apply(3)
	e.Expect(func() error { return Differ("whether it has tried again", writes.Load() >= 3, true) })
	gate.Unlock()
	expectValues(3)

	t.Log("kubectl apply leaves the value, on either side, and a preview makes none.")
	apply(3)
	apply(3, "--server-side", "--force-conflicts")
	apply(3)
	preview := e.manifestFile("{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {keyferry.io/generate: k, keyferry.io/generation: '4'}}}")
	Contains(t, e.status(e.Admin, 0, "-f", preview), "keyferry.io/generation has changed", "the history has a generated value that the object lacks")
	expectValues(3)
	Lacks(t, e.daemon.Output(0)+e.kubectl("get", "events", "--output=json"), values()...)

	t.Log("kubectl replace takes it away, and it is put back.")
	e.pipe("---\n{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {keyferry.io/generate: k}}}", "replace", "-f", "-")
	e.ExpectEvent(secret, "GeneratedValueRestored")
	expectValues(3)
}

func TestGeneratedPasswordReachesThePodsInWaves(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.start(restartArgs...)
	teams := []string{"team-canary", "team-prod"}
	e.Namespaces(append(teams, "db", "platform")...)
	password := Secret("db/password", nil, generate, "password", allowPull, "platform/s")
	built := Secret("platform/s", nil, pullFrom, "db=db/password", templateKey, "k: postgres://app:$(db.password|url)@db", to, "team-*", rolloutOrder, teams[0], rolloutSoak, "0s")
	e.Create(built)
	for _, team := range teams {
		e.deploy(Named("Deployment", team+"/web").Annotated(restartOnChange, "true"), built)
	}
	e.Create(password)
	password = e.ExpectNew(password, "password")
	first := "postgres://app:" + password.Data["password"] + "@db"
	k.expectHistories(map[string]int{first: 2})
	e.createPod("team-prod/bare")
	e.expectRunningPods(3)

	writes := len(e.writes())
	e.Annotate(password, generation, "2")
	second := "postgres://app:" + e.ExpectNew(password, "password").Data["password"] + "@db"
	k.expectHistories(map[string]int{first + " " + second: 2, first: 1})
	e.expectRolledOut()
	order := e.namespacesWritten(writes)
	Equal(t, "order of the writes", slices.Compact(slices.DeleteFunc(order, func(namespace string) bool { return !slices.Contains(teams, namespace) })), teams)
	Contains(t, e.command(e.Admin, 1, "verify", "secret/password", "-n", "db").Stdout, "Pod team-prod/bare", "Total: 1 stale, 6 current")
	e.kubectl("delete", "pod/bare", "--namespace=team-prod")
	e.command(e.Admin, 0, "verify", "secret/password", "-n", "db")
	Contains(t, e.command(e.Admin, 0, "explain", append(restartFlags, "deploy/web", "-n", "team-prod")...).Stdout, "\n    Secret db/password ")
}

func TestRecipeForADatabaseURL(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.Namespaces("databases", "platform", "shop")
	e.start()
	const password = canary + `:/?#[]@ "%+`
	e.Create(Secret("databases/shop", Map{"username": "app", "password": password}), ConfigMap("platform/pooler", Map{"host": "pooler.platform.svc"}))
	e.pipe(e.exampleUnder("building.md", "Templates"), "apply", "-f", "-")
	e.shell(0, e.blocksUnder("building.md", "Templates", "sh")[0], nil)
	built, err := url.Parse(e.ExpectNew(Named("Secret", "shop/database"), "DATABASE_URL").Data["DATABASE_URL"])
	e.Must(err)
	read, _ := built.User.Password()
	Equal(t, "parts of the URL", []string{built.User.Username(), read, built.Host}, []string{"app", password, "pooler.platform.svc"})

	t.Log("The example that opens the page uses the same sources.")
	e.pipe(e.exampleUnder("building.md", "Building a Secret"), "apply", "-f", "-")
	data := e.ExpectNew(Named("Secret", "shop/shop"), "session-key").Data
	Equal(t, "config.json", data["config.json"], `{"sessionKey": "`+data["session-key"]+`"}`)
}

func TestGeneratedValueOutlastsItsSecret(t *testing.T) {
	e := newEnv(t, cluster.Options{Workloads: true})
	e.Namespaces("db", "team-a")
	e.start()
	manifest := e.manifestFile("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: db, annotations: {keyferry.io/generate: k, keyferry.io/replicate-to: team-a}}}")
	source, history := Named("Secret", "db/s"), Named("Secret", "db/keyferry-history.secret.s")
	Contains(t, e.status(e.Admin, 0, "-f", manifest), "NewValues", "Secret db/s -> Secret team-a/s")
	e.kubectl("apply", "-f", manifest)
	replica := e.ExpectNew(source.In("team-a"), "k")

	t.Log("The garbage collector takes the history, and the copy stays.")
	e.kubectl("delete", "-f", manifest)
	e.ExpectAbsent(history)
	e.ExpectWarning(source, "DeletionHeld", "may be the last")
	e.kubectl("apply", "-f", manifest)
	e.ExpectWarning(source, "GeneratedValueLost", "keyferry rollback secret/s -n db")
	e.command(e.Admin, 1, "verify", "secret/s", "-n", "db")
	e.ExpectUnchanged(replica)

	Contains(t, e.command(e.Admin, 2, "rollback", "secret/s", "-n", "db", "--from=team-b/s").Stderr, "no target that you can read has it")
	Contains(t, e.command(e.Admin, 0, "rollback", "secret/s", "-n", "db").Stdout, "taken from Secret team-a/s", "adds    k")
	e.ExpectData(source, nil)
	e.command(e.Admin, 0, "rollback", "secret/s", "-n", "db", "--yes")
	e.ExpectData(source, replica.Data)
	e.command(e.Admin, 0, "verify", "secret/s", "-n", "db", "--wait=1m")

	t.Log("It is also the way back from a new generation.")
	e.Annotate(source, generation, "2")
	e.ExpectNew(replica, "k")
	e.settle()
	e.command(e.Admin, 0, "rollback", "secret/s", "-n", "db", "--yes")
	e.ExpectData(replica, replica.Data)
}

// The pods are those of the stand-in kubelet. Each request is the password that one client pod has read, sent to a server on loopback that has what one server pod has read.
func TestRecipeForAPasswordThatRotatesItself(t *testing.T) {
	const heading = "A password that rotates itself"
	e := newLongEnv(t, cluster.Options{Workloads: true})
	e.kubectl("apply", "-f", "manifests/restart/")
	k := e.startKubelet()
	e.start(restartArgs...)
	clients := []string{"team-canary", "team-prod"}
	e.Namespaces(append(clients, "platform", "shop-api")...)
	source := Named("Secret", "platform/shop-api")
	for _, namespace := range append(clients, "shop-api") {
		e.deploy(Named("Deployment", namespace+"/web").Annotated(restartOnChange, "true"), source)
	}
	e.pipe(strings.NewReplacer("720h", "1m", "10m", "1s").Replace(e.exampleUnder("rotating.md", heading)), "apply", "-f", "-")
	e.expectRunningPods(3)

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pod, sent, _ := r.BasicAuth()
		k.note(func() {
			if read := k.dataIn[types.UID(pod)]; sent != read["password"] && sent != read["previous-password"] {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
	}))
	defer server.Close()
	used, requests := map[string][]string{}, 0
	for deadline := time.Now().Add(2*time.Minute + 2*patience); len(used["team-prod"]) < 3; time.Sleep(100 * time.Millisecond) {
		Equal(t, "whether two rotations have taken too long", time.Now().After(deadline), false)
		pods, err := e.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
		e.Must(err)
		running := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
		for _, client := range running {
			var password string
			k.note(func() { password = k.dataIn[client.UID]["password"] })
			for _, serving := range running {
				if serving.Namespace != "shop-api" || !slices.Contains(clients, client.Namespace) {
					continue
				}
				request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
				e.Must(err)
				request.SetBasicAuth(string(serving.UID), password)
				response, err := server.Client().Do(request)
				e.Must(err)
				e.Must(response.Body.Close())
				Equal(t, fmt.Sprintf("answer of %s to %s/%s", serving.Name, client.Namespace, client.Name), response.StatusCode, http.StatusOK)
				if requests++; !slices.Contains(used[client.Namespace], password) {
					used[client.Namespace] = append(used[client.Namespace], password)
				}
			}
		}
	}
	t.Log("requests:", requests)
	Equal(t, "whether the clients have had the same three passwords", slices.Equal(used["team-canary"], used["team-prod"]), true)
	e.shell(0, e.blocksUnder("rotating.md", heading, "sh")[0], nil)
	Contains(t, e.scrape(), "keyferry_last_rotation_timestamp_seconds{", "keyferry_next_rotation_timestamp_seconds{")
}
