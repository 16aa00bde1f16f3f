//go:build e2e && faults

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func isInformerWatch(r *http.Request, resource string) bool {
	return isWatch(r) && strings.HasSuffix(r.URL.Path, "/"+resource) && !r.URL.Query().Has("fieldSelector")
}

func TestFaultEtcdIsRestored(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source := Secret("default/s", one, to, "team-*")
	e.Namespaces("team-a")
	e.Create(source)
	e.start()
	e.ExpectData(source.In("team-a"), one)
	e.Must(e.BackUpEtcd())
	// The cache must be far ahead of the restored server.
	for i := range 300 {
		e.Create(ConfigMap(fmt.Sprint("default/filler-", i), nil))
	}
	e.SetData(source, two)
	e.ExpectData(source.In("team-a"), two)

	e.Must(e.RestoreEtcd(t.Context()))
	e.Namespaces("team-b")
	e.ExpectData(source.In("team-b"), one)
	e.ExpectData(source.In("team-a"), one)
	Equal(t, "writes to the new namespace", strings.Count(e.daemon.Output(0), `target="Secret team-b/s"`), 1)
	e.expectReady()
}

func TestFaultPausedLeaderWritesNothingWhenItWakes(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source := e.wideSource()
	e.Create(source)
	e.start("--leader-elect", "--deletion-delay=5s")
	e.expectCopies(one, width)
	sleeper, standby := e.daemon, e.startAs(e.Keyferry, "--leader-elect")
	e.Annotate(source, to, "wide-0")
	e.Expect(func() error {
		pending, err := sleeper.Sum(t.Context(), "keyferry_pending_deletions")
		return errors.Join(err, Differ("pending deletions", pending, width-1))
	})

	e.Must(sleeper.Pause())
	e.Annotate(source, to, source.Annotations[to])
	e.Expect(func() error { return Differ("whether the standby leads", e.leads(standby), true) })
	before := len(e.writes())
	e.Must(sleeper.Resume())
	e.Expect(func() error { return Differ("whether the sleeper leads", e.leads(sleeper), false) })
	e.settle()
	Equal(t, "writes", e.writes()[before:], nil)
	e.expectCopies(one, width)
}

func TestFaultReplicaWhoseCacheNeverFillsDoesNotLead(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.kubectl("delete", "clusterrolebinding", "keyferry")
	var err error
	e.daemon, err = e.Keyferry.SpawnDaemon("--leader-elect")
	e.Must(err)
	t.Cleanup(e.daemon.Kill)
	e.expectUnready("forbidden")
	time.Sleep(3 * time.Second)
	Contains(t, e.scrape(), "keyferry_ready 0", "keyferry_leader 0")
	Equal(t, "Leases", e.kubectl("get", "leases", "--namespace="+cluster.Namespace, "--output=name"), "")

	e.kubectl("apply", "-f", "manifests/")
	e.Expect(func() error { return Differ("whether it leads", e.leads(e.daemon), true) })
	Contains(t, e.scrape(), "keyferry_ready 1")
}

func TestFaultWritesWaitWhileTheNamespaceWatchIsDown(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	source, proxy := Secret("default/s", one, selector, "tier=web"), e.newProxy()
	e.Create(Named("Namespace", "leaves").Labelled("tier", "web"), Named("Namespace", "stays").Labelled("tier", "web"), source)
	e.daemon = e.startAs(proxy.access, "--deletion-delay=1h")
	leaving := e.ExpectData(source.In("leaves"), one)
	e.ExpectData(source.In("stays"), one)

	proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/namespaces") {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		server.ServeHTTP(w, r)
	})
	proxy.cutWatches()
	e.expectUnready("namespaces")
	e.kubectl("label", "namespace", "leaves", "tier-")
	e.SetData(source, two)
	e.Expect(func() error {
		return Differ("whether it says that it waits", strings.Contains(e.daemon.Output(0), "Writes wait for a cache"), true)
	})

	proxy.meddle(nil)
	e.ExpectData(source.In("stays"), two)
	e.settle()
	e.ExpectUnchanged(leaving)
}

func TestFaultStatusNamesWhyItTimedOut(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	proxy := e.newProxy()
	proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if isInformerWatch(r, "secrets") {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		server.ServeHTTP(w, r)
	})
	Contains(t, e.command(proxy.access, 2, "status", "--timeout=5s").Stderr, "not read within --timeout=5s", "cannot list secrets", "429 Too Many Requests")
}

func TestFaultWebhookHangs(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	for i := range 100 {
		e.Create(Named("Namespace", fmt.Sprint("hanging-", i)).Labelled("hangs", ""))
	}
	webhook, err := e.AddWebhook(t.Context(), "hangs", cluster.Hang)
	e.Must(err)
	t.Cleanup(webhook.Close)
	t.Cleanup(webhook.CloseClientConnections)
	other, stuck := e.wideSource(), Secret("default/stuck", one, to, "hanging-*")
	e.start()
	e.Create(stuck, other)
	e.expectCopies(one, width)
	Equal(t, "Events of the stuck source, when the other is done", e.Events(stuck), nil)
	e.ExpectWarning(stuck, "WriteFailed", "hanging-")
}

func TestFaultSecretsInAnEtcdOfTheirOwnStillRestart(t *testing.T) {
	e := newEnv(t, cluster.Options{Workloads: true, SecretsApart: true})
	e.kubectl("apply", "-f", "manifests/restart/")
	k := e.startKubelet()
	e.start(restartArgs...)
	secret := Secret("default/s", one)
	e.Create(secret)
	e.deploy(Named("Deployment", "default/web").Annotated(restartOnChange, "true"), secret)
	k.expectHistories(map[string]int{"one": 1})
	e.kubectl("set", "image", "deployment/web", "app=new")
	k.expectHistories(map[string]int{"one one": 1})
	e.SetData(secret, two)
	k.expectHistories(map[string]int{"one one two": 1})
}

func TestFaultThrottledProbesStopNoWrite(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.Namespaces("team-a")
	source, proxy := Secret("default/s", one, to, "team-a"), e.newProxy()
	e.Create(source)
	e.daemon = e.startAs(proxy.access)
	e.ExpectData(source.In("team-a"), one)

	// client-go retries each probe for as long as the server says when to.
	var throttled atomic.Int32
	proxy.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !isWatch(r) {
			server.ServeHTTP(w, r)
			return
		}
		throttled.Add(1)
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
	})
	const twoProbesOfEachCache = 2 * 3 * 6
	e.Expect(func() error {
		return Differ("whether enough probes were throttled", throttled.Load() > twoProbesOfEachCache, true)
	})
	e.SetData(source, two)
	e.ExpectData(source.In("team-a"), two)
	Lacks(t, e.daemon.Output(0), "does not answer")
}
