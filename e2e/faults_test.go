//go:build e2e && faults

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// within fails the test if check takes longer to pass than the contract allows.
func (e *env) within(limit time.Duration, what string, check func() error) {
	e.T.Helper()
	start := time.Now()
	e.Expect(check)
	e.T.Logf("%s after %.1f s", what, time.Since(start).Seconds())
	Equal(e.T, fmt.Sprintf("whether %s within %s", what, limit), time.Since(start) <= limit, true)
}

func (e *env) expectUnready(cause string) {
	e.T.Helper()
	e.within(30*time.Second, "/readyz failed", func() error {
		if err := e.daemon.Probe(e.T.Context(), "/readyz"); err == nil || !strings.Contains(err.Error(), cause) {
			return fmt.Errorf("/readyz does not say %q: %w", cause, err)
		}
		return nil
	})
	e.Must(e.daemon.Probe(e.T.Context(), "/healthz"))
}

func (e *env) expectReady() {
	e.T.Helper()
	e.Expect(func() error { return e.daemon.Probe(e.T.Context(), "/readyz") })
}

func isSecretWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/secrets")
}

func TestFaultKilledMidway(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source, proxy := e.wideSource(), e.newProxy()
	// killAt kills the daemon right after its twentieth write of that method, before any other gets through.
	killAt := func(method string) {
		var passed atomic.Int32
		reached := make(chan struct{})
		proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			switch {
			case !isSecretWrite(r) || r.Method != method && passed.Load() < 20:
				server.ServeHTTP(w, r)
			case r.Method == method && passed.Add(1) == 20:
				server.ServeHTTP(httptest.NewRecorder(), r)
				close(reached)
				<-r.Context().Done()
			case passed.Load() < 20:
				server.ServeHTTP(w, r)
			default:
				<-r.Context().Done()
			}
		})
		e.daemon = e.startAs(proxy.access, noBrake)
		select {
		case <-reached:
		case <-time.After(patience):
			t.Fatalf("the daemon has sent only %d of 20 %s requests", passed.Load(), method)
		}
		e.daemon.Kill()
	}
	resume := func(data Map, want int) {
		Equal(t, "whether the kill came too late", e.copiesWith(data) == want, false)
		e.start(noBrake)
		e.expectCopies(data, want)
		e.stop()
	}

	e.Create(source)
	killAt(http.MethodPost)
	resume(one, width)

	e.Delete(source)
	e.Create(source.Holding(two).Typed("example.com/other"))
	killAt(http.MethodDelete)
	Equal(t, "whether a copy is missing in mid-replacement", e.copiesWith(one)+e.copiesWith(two) < width, true)
	resume(two, width)

	e.Delete(source)
	killAt(http.MethodDelete)
	resume(two, 0)
}

func TestFaultServerRestart(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source := e.wideSource()
	e.Create(source)
	e.start("--leader-elect")
	e.expectCopies(one, width)

	e.StopAPIServer()
	e.expectUnready("connection refused")
	e.Expect(func() error { return Differ("leaders", e.leads(e.daemon), false) })
	e.Must(e.RestartAPIServer(t.Context()))
	e.SetData(source, two)
	e.expectCopies(two, width)
	e.expectReady()
}

func TestFaultSilentConnection(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source, proxy := e.wideSource(), e.newProxy()
	e.daemon = e.startAs(proxy.access)
	// These writes leave idle connections behind, which go silent too.
	e.Create(source)
	e.expectCopies(one, width)
	e.settle()

	proxy.epoch.Add(1)
	e.SetData(source, two)
	e.expectUnready("cannot watch secrets")
	e.expectCopies(two, width)
	e.expectReady()
}

func TestFaultBadAnswers(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source, proxy := e.wideSource(), e.newProxy()
	e.daemon = e.startAs(proxy.access, noBrake)

	t.Log("Bursts of 429 and 500.")
	var writes atomic.Int32
	proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !isSecretWrite(r) {
			server.ServeHTTP(w, r)
			return
		}
		switch burst := writes.Add(1) / 40; burst {
		case 0:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			w.WriteHeader(http.StatusTooManyRequests)
		case 3, 4:
			http.Error(w, canary, http.StatusInternalServerError)
		default:
			server.ServeHTTP(w, r)
		}
	})
	e.Create(source)
	e.expectCopies(one, width)

	t.Log("Writes that are applied, and whose replies are lost.")
	proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if isSecretWrite(r) {
			server.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, r)
	})
	e.SetData(source, two)
	e.expectCopies(two, width)
	e.Delete(source)
	e.expectCopies(two, 0)
	e.Create(source)
	e.expectCopies(one, width)
	e.settle()

	t.Log("A watch that has expired, so that changes are missed.")
	changed := make(chan struct{})
	var expired atomic.Bool
	proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if isInformerWatch(r, "secrets") && !expired.Swap(true) {
			<-changed
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}}`)
			return
		}
		server.ServeHTTP(w, r)
	})
	proxy.cutWatches()
	e.Delete(source.In("wide-0"))
	e.Delete(source)
	close(changed)
	e.expectCopies(one, 0)
	Equal(t, "whether the watch expired", expired.Load(), true)
	e.expectReady()
}

func TestFaultWatchRevoked(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source, proxy := e.wideSource(), e.newProxy()
	e.daemon = e.startAs(proxy.access)
	e.kubectl("patch", "clusterrole", "keyferry", "--type=json", `--patch=[
		{"op":"remove","path":"/rules/0/verbs/2"},
		{"op":"add","path":"/rules/-","value":{"apiGroups":[""],"resources":["configmaps"],"verbs":["watch"]}}]`)
	e.expectUnready(`cannot watch resource "secrets"`)
	proxy.cutWatches()
	e.Create(source)
	time.Sleep(3 * time.Second)
	e.expectUnready(`cannot watch resource "secrets"`)

	e.kubectl("apply", "-f", "manifests/")
	e.expectReady()
	e.SetData(source, two)
	e.expectCopies(two, width)
}

func TestFaultHostileNeighbours(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.start()
	e.play(map[string]func(*scene){
		"a quota and a policy that reject writes": func(s *scene) {
			source := s.wideSource()
			// No controller runs here, so the quota's status is set by hand.
			none := corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("0")}
			quotas := s.Client.CoreV1().ResourceQuotas("wide-0")
			quota, err := quotas.Create(s.T.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "full"}, Spec: corev1.ResourceQuotaSpec{Hard: none}}, metav1.CreateOptions{})
			s.Must(err)
			quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none}
			_, err = quotas.UpdateStatus(s.T.Context(), quota, metav1.UpdateOptions{})
			s.Must(err)
			s.denySecrets("wide-1")

			s.Create(source)
			s.expectCopies(one, width-2)
			s.ExpectWarning(source, "WriteFailed", "exceeded quota: full", "ValidatingAdmissionPolicy 'wide-1'")
			time.Sleep(15 * time.Second)
			// Doubling from 0.1 s, the twelfth try comes after more than two minutes.
			Equal(s.T, "whether retries are bounded", strings.Count(strings.Join(s.writes(), "\n"), " wide-0/") < 12, true)

			s.kubectl("delete", "resourcequota", "full", "--namespace=wide-0")
			s.kubectl("delete", "validatingadmissionpolicybinding", "wide-1")
			s.expectCopies(one, width)
		},
		"a writer that keeps changing a copy": func(s *scene) {
			source := Secret(s.src+"/s", one, to, s.a)
			s.Create(source)
			replica := s.ExpectData(source.In(s.a), one)
			start := time.Now()
			for time.Since(start) < 15*time.Second {
				s.SetData(replica, two)
				time.Sleep(100 * time.Millisecond)
			}
			s.ExpectWarning(source, "Contested", replica.Path())
			s.ExpectData(replica, one)
			reverts := strings.Count(s.daemon.Output(0), `action="update" target="`+replica.String())
			Equal(s.T, fmt.Sprint("whether ", reverts, " reverts are five, and then one in ten seconds"), reverts >= 5 && reverts <= 5+int(time.Since(start).Seconds()/10), true)
		},
		"lists past the limits": func(s *scene) {
			for name, list := range map[string]string{"names": strings.Repeat("a,", 100_000), "patterns": strings.Repeat("*a*,", 50_000)} {
				source := Secret(s.src+"/"+name, one, to, list+s.a)
				s.Create(source)
				s.ExpectWarning(source, "InvalidAnnotation", name+", and the limit is")
				s.barrier()
				s.ExpectAbsent(source.In(s.a))
			}
		},
	})
}

func (e *env) leads(daemon *cluster.Daemon) bool {
	leader, err := daemon.Sum(e.T.Context(), "keyferry_leader")
	e.Must(err)
	return leader == 1
}

func TestFaultHandOver(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source := Secret("default/s", one, to, "kube-public")
	e.Create(source)
	e.start("--leader-elect")
	e.ExpectData(source.In("kube-public"), one)

	for signal, limit := range map[syscall.Signal]time.Duration{syscall.SIGTERM: 5 * time.Second, syscall.SIGKILL: 20 * time.Second} {
		standby := e.startAs(e.Keyferry, "--leader-elect")
		e.SetData(source, two)
		e.ExpectData(source.In("kube-public"), two)
		Equal(t, "who leads", []bool{e.leads(e.daemon), e.leads(standby)}, []bool{true, false})
		Lacks(t, standby.Output(0), `"Wrote"`)

		leader := e.daemon
		e.daemon = standby
		e.within(limit, "the standby took over from "+signal.String(), func() error {
			if code := leader.Signal(signal); signal == syscall.SIGTERM && code != 0 {
				t.Fatalf("exit code %d", code)
			}
			e.SetData(source, one)
			if e.Get(source.In("kube-public")).Data["k"] != one["k"] {
				return errors.New("the change has not arrived")
			}
			return nil
		})
	}

	t.Log("A leader whose Lease is taken stops writing, and leaves that Lease alone.")
	e.kubectl("patch", "lease", "keyferry", "--namespace="+cluster.Namespace, `--patch={"spec":{"holderIdentity":"usurper","leaseDurationSeconds":3600}}`)
	e.within(5*time.Second, "it resigned", func() error { return Differ("whether it leads", e.leads(e.daemon), false) })
	e.SetData(source, two)
	time.Sleep(time.Second)
	e.stop()
	e.ExpectData(source.In("kube-public"), one)
	Equal(t, "holder", e.kubectl("get", "lease", "keyferry", "--namespace="+cluster.Namespace, "--output=jsonpath={.spec.holderIdentity}"), "usurper")
}
