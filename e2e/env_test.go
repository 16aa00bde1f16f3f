//go:build e2e

package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	to        = "keyferry.io/replicate-to"
	selector  = "keyferry.io/replicate-to-selector"
	pullFrom  = "keyferry.io/pull-from"
	allowPull = "keyferry.io/allow-pull"
	tlsFrom   = "keyferry.io/tls-from"

	// raceBinary is where make build-race puts keyferry.
	raceBinary = "bin/keyferry-race"
	// canary starts the Secret values in these tests, and is looked for in all that a daemon puts out.
	canary = "c4n4ry"
	// deletionDelay is what the daemons here run with.
	deletionDelay = 500 * time.Millisecond
	// patience only bounds a failing test; it allows for the longest back-off.
	patience = 2 * time.Minute
)

var (
	one, two, three = Map{"k": canary + "-one"}, Map{"k": canary + "-two"}, Map{"k": canary + "-three"}
	// clusters limits how many tests have a control plane at once. A test mostly waits.
	clusters = make(chan struct{}, 3*runtime.NumCPU())
	pool     cluster.Pool
)

func TestMain(m *testing.M) {
	if err := os.Chdir(".."); err != nil {
		panic(err)
	}
	// The race detector would otherwise add a second to every exit of the daemon.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
		panic(err)
	}
	code := m.Run()
	pool.Close()
	os.Exit(code)
}

// env is a cluster that one test has to itself.
type env struct {
	*User
	*cluster.Cluster
	daemon *cluster.Daemon
	// listed is the daemon's --namespaces. It is empty for the whole cluster.
	listed []string
	scenes *atomic.Int32
}

func newEnv(t *testing.T, options cluster.Options) *env {
	t.Helper()
	t.Parallel()
	clusters <- struct{}{}
	t.Cleanup(func() { <-clusters })
	return takeEnv(t, options)
}

// newLongEnv is for the few tests that take minutes. They start at once, since one that started last would run alone at the end.
func newLongEnv(t *testing.T, options cluster.Options) *env {
	t.Helper()
	t.Parallel()
	return takeEnv(t, options)
}

func takeEnv(t *testing.T, options cluster.Options) *env {
	t.Helper()
	options.Binary, options.LazyGC = raceBinary, true
	c, err := pool.Get(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { pool.Put(context.Background(), c) })
	e := &env{Cluster: c, scenes: &atomic.Int32{}}
	e.User = &User{T: t, Client: c.Admin.Client, Dynamic: c.Admin.Dynamic, Await: await, Scrape: e.scrape}
	return e
}

// watchRoutes is set by make test-neighbours.
var watchRoutes = func(*env) {}

func (e *env) installRoutes() {
	e.T.Helper()
	e.Must(e.InstallRoutes(e.T.Context()))
	watchRoutes(e)
}

func (e *env) scrape() string {
	metrics, _ := e.daemon.Metrics(context.Background()) // An empty page fails the check that reads it.
	return metrics
}

func await(check func() error) (err error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if err = check(); err == nil {
			break
		}
	}
	return err
}

// start runs the daemon with the shipped ServiceAccount.
func (e *env) start(args ...string) {
	e.T.Helper()
	if len(e.listed) > 0 {
		args = append(args, "--namespaces="+strings.Join(e.listed, ","))
	}
	e.daemon = e.startAs(e.Keyferry, args...)
}

// startAs runs a daemon at the highest verbosity, and fails the test if it ever lets a value out.
func (e *env) startAs(access cluster.Access, args ...string) *cluster.Daemon {
	e.T.Helper()
	daemon := e.startExactly(access, append([]string{"-v=10", "--deletion-delay=" + deletionDelay.String()}, args...)...)
	e.T.Cleanup(func() {
		metrics, _ := daemon.Metrics(context.Background()) // the test may have stopped it
		daemon.Kill()
		events, err := e.Kubectl(context.Background(), "get", "events", "--all-namespaces", "--output=json")
		e.Must(err)
		log := daemon.Output(0)
		if e.T.Failed() {
			e.T.Log(strings.Join(significant(log), "\n"))
		}
		expectNoValues(e.T, log+metrics+events)
		Lacks(e.T, log, access.Config.BearerToken, "panic")
	})
	return daemon
}

// startExactly runs a daemon with no arguments added, and fails the test if it reports a data race.
func (e *env) startExactly(access cluster.Access, args ...string) *cluster.Daemon {
	e.T.Helper()
	daemon, err := access.StartDaemon(e.T.Context(), args...)
	e.Must(err)
	e.T.Cleanup(func() {
		daemon.Kill()
		expectNoRace(e.T, daemon.Output(0))
	})
	return daemon
}

// expectNoRace reads the output, since the exit code tells of a race only after a clean exit.
func expectNoRace(t *testing.T, output string) {
	t.Helper()
	_, rest, raced := strings.Cut(output, "WARNING: DATA RACE")
	if raced {
		report, _, _ := strings.Cut(rest, "==================")
		t.Errorf("keyferry reported a data race:%s", report)
	}
}

func expectNoValues(t *testing.T, output string) {
	t.Helper()
	for line := range strings.Lines(output) {
		Lacks(t, line, canary, base64.StdEncoding.EncodeToString([]byte(canary)), "PRIVATE KEY", "Response Body", "Request Body")
	}
}

// significant returns the lines that keyferry logs at -v=0, and errors.
func significant(log string) []string {
	return slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool {
		return !strings.Contains(line, `"Wrote"`) && !strings.Contains(line, `"Warning"`) && !strings.HasPrefix(line, "E")
	})
}

func (e *env) stop() {
	e.T.Helper()
	e.Must(e.daemon.Stop())
}

// settle waits until the daemon has done all that it is going to, deletions included.
func (e *env) settle() {
	e.T.Helper()
	e.Must(e.daemon.Idle(e.T.Context()))
	time.Sleep(deletionDelay)
	e.Must(e.daemon.Idle(e.T.Context()))
}

// command runs keyferry with a command, and expects that exit code.
func (e *env) command(access cluster.Access, wantCode int, name string, args ...string) cluster.Result {
	e.T.Helper()
	if name == "status" {
		e.standInForLeader()
	}
	return e.commandAsItIs(access, wantCode, name, args...)
}

// standInForLeader renews the Lease, unless a daemon has ever taken it. Most daemons here run without an election, so nothing else shows them to status.
func (e *env) standInForLeader() {
	e.T.Helper()
	const holder = "stand-in"
	leases := e.Admin.Client.CoordinationV1().Leases(cluster.Namespace)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "keyferry"}, Spec: coordinationv1.LeaseSpec{HolderIdentity: new(holder), RenewTime: new(metav1.NowMicro())}}
	present, err := leases.Get(e.T.Context(), lease.Name, metav1.GetOptions{})
	// A write fails if the namespace is gone, or if another scene has just made it.
	if err != nil {
		_, _ = leases.Create(e.T.Context(), lease, metav1.CreateOptions{})
	} else if lease.ResourceVersion = present.ResourceVersion; *present.Spec.HolderIdentity == holder {
		_, _ = leases.Update(e.T.Context(), lease, metav1.UpdateOptions{})
	}
}

func (e *env) commandAsItIs(access cluster.Access, wantCode int, name string, args ...string) cluster.Result {
	e.T.Helper()
	result, err := access.Run(e.T.Context(), name, args...)
	e.Must(err)
	output := result.Stdout + result.Stderr
	expectNoRace(e.T, output)
	Equal(e.T, "exit code after\n"+output, result.ExitCode, wantCode)
	expectNoValues(e.T, output)
	return result
}

func (e *env) read(file string) []byte {
	e.T.Helper()
	text, err := os.ReadFile(file)
	e.Must(err)
	return text
}

func (e *env) kubectl(args ...string) string {
	e.T.Helper()
	return e.pipe("", args...)
}

func (e *env) pipe(input string, args ...string) string {
	e.T.Helper()
	output, err := e.Pipe(e.T.Context(), input, args...)
	e.Must(err)
	return output
}

// requests returns what the audit log has of the daemon, as "verb resource namespace/name".
func (e *env) requests(verbs ...string) []string {
	e.T.Helper()
	all, err := e.Requests()
	e.Must(err)
	return slices.DeleteFunc(all, func(request string) bool { return !slices.Contains(verbs, strings.Fields(request)[0]) })
}

// readsOfData leaves out the Namespaces, which a daemon with Roles alone gets one by one.
func (e *env) readsOfData() []string {
	e.T.Helper()
	return slices.DeleteFunc(e.requests("get"), func(request string) bool { return strings.HasPrefix(request, "get namespaces ") })
}

// writes leaves Events out.
func (e *env) writes() []string {
	e.T.Helper()
	return slices.DeleteFunc(e.requests("create", "update", "patch", "delete"), func(request string) bool { return strings.Contains(request, " events ") })
}

// expectSilentRestart restarts the daemon over a cluster that has converged.
func (e *env) expectSilentRestart(args ...string) {
	e.T.Helper()
	e.settle()
	before := len(e.writes())
	e.stop()
	e.start(args...)
	e.settle()
	Equal(e.T, "writes after a restart", e.writes()[before:], nil)
}

// scene is a subtest with three namespaces of its own. teams is a glob for a and b.
type scene struct {
	*env
	src, a, b, teams string
}

func sceneNumber(n int32) *scene {
	prefix := fmt.Sprint("s", n)
	return &scene{src: prefix + "-src", a: prefix + "-team-a", b: prefix + "-team-b", teams: prefix + "-team-*"}
}

func (e *env) scene(t *testing.T) *scene {
	t.Helper()
	s, user := sceneNumber(e.scenes.Add(1)), *e.User
	user.T = t
	s.env = new(*e)
	s.User, user.Scrape = &user, s.scrape
	s.ensureNamespaces(s.src, s.a, s.b)
	return s
}

// ensureNamespaces creates those that were not made beforehand for the daemon's list.
func (e *env) ensureNamespaces(names ...string) {
	e.T.Helper()
	e.Namespaces(slices.DeleteFunc(names, func(name string) bool { return slices.Contains(e.listed, name) })...)
}

// play runs scenes side by side on one daemon, and returns when all are over.
func (e *env) play(tests map[string]func(*scene)) {
	e.T.Run("with", func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(e.scene(t))
			})
		}
	})
}

// barrier returns once the daemon has seen all earlier changes, and has had the time
// to delete: it waits for a copy of its own to come and go. Unlike settle it works beside other scenes.
func (s *scene) barrier() {
	s.T.Helper()
	probes := []Object{Secret(s.src+"/barrier", one, to, s.src, "keyferry.io/replicate-as", "passed"), ConfigMap(s.src+"/barrier", one, to, s.src, "keyferry.io/replicate-as", "passed")}
	s.Create(probes...)
	for _, probe := range probes {
		s.ExpectData(Named(probe.Kind, s.src+"/passed"), one)
		s.Delete(probe)
	}
	s.ExpectAbsent(Named("Secret", s.src+"/passed"), Named("ConfigMap", s.src+"/passed"))
}

// deny has an admission policy reject writes in a namespace, with the message that the CEL expression gives.
func (e *env) deny(namespace, group, resource, message string, attempt func() error) {
	e.T.Helper()
	e.pipe(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [%[2]q], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [%[3]s]}]
  validations: [{expression: "false", reason: Invalid, messageExpression: %[4]q}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, namespace, group, resource, message), "apply", "-f", "-")
	e.Expect(func() error {
		if err := attempt(); err == nil || !strings.Contains(err.Error(), "ValidatingAdmissionPolicy") {
			return fmt.Errorf("the policy is not in force yet: %w", err)
		}
		return nil
	})
}

// denySecrets rejects Secrets with a message that quotes their values.
func (e *env) denySecrets(namespace string) {
	e.T.Helper()
	e.deny(namespace, "", "secrets", `"not " + object.data["k"]`, func() error {
		_, err := e.Kubectl(e.T.Context(), "create", "secret", "generic", "attempt", "--from-literal=k=v", "--dry-run=server", "--namespace="+namespace)
		return err
	})
}
