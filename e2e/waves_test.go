//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	rolloutOrder = "keyferry.io/rollout-order"
	rolloutSoak  = "keyferry.io/rollout-soak"
)

// namespacesWritten returns those of the daemon's writes to targets after the first ones, in order and without repetitions in a row.
func (e *env) namespacesWritten(after int) []string {
	var namespaces []string
	for _, request := range e.writes()[after:] {
		namespace, _, _ := strings.Cut(strings.Fields(request)[2], "/")
		if !strings.Contains(request, "/keyferry-history.") {
			namespaces = append(namespaces, namespace)
		}
	}
	return slices.Compact(namespaces)
}

func TestBadValueStopsAtTheCanary(t *testing.T) {
	e, k := newWorkloadEnv(t)
	e.start(restartArgs...)
	source := Secret("default/s", one, to, "team-*", rolloutOrder, "team-canary; env=staging", rolloutSoak, "1s")
	e.Create(source, Named("Namespace", "team-canary"), Named("Namespace", "team-staging").Labelled("env", "staging"), Named("Namespace", "team-prod"))
	teams := []string{"team-canary", "team-staging", "team-prod"}
	for _, team := range teams {
		e.deploy(Named("Deployment", team+"/web").Annotated(restartOnChange, "true"), source)
	}
	k.expectHistories(map[string]int{"one": 3})

	t.Log("A good value goes through the waves, each after the restarts of the one before.")
	writes := len(e.writes())
	e.SetData(source, two)
	e.command(e.Admin, 0, "verify", "secret/s", "--wait=2m")
	e.expectRolledOut()
	e.expectStable()
	Equal(t, "order of the writes", e.namespacesWritten(writes), teams)

	t.Log("A bad one stays at the canary, through a kill and a change of leader.")
	writes = len(e.writes())
	e.SetData(source, poison)
	e.ExpectData(source.In("team-canary"), poison)
	e.daemon.Kill()
	elected := append([]string{"--leader-elect"}, restartArgs...)
	e.start(elected...)
	e.ExpectWarning(source, "RolloutHeld", "stops at wave 1 (team-canary)", "Deployment team-canary/web")
	standby := e.startAs(e.Keyferry, elected...)
	e.stop()
	e.daemon = standby
	e.ExpectWarning(source, "RolloutHeld")
	Contains(t, e.scrape(), `keyferry_waiting_copies{name="s",namespace="default",object_namespace="default"} 2`)
	Contains(t, e.status(e.Admin, 1, restartFlags...), "1 rolling, 2 held, 1 blocked", "wave 2 (env=staging): the value is in 0 of 1 target")

	t.Log("A pod that is evicted in production starts on the old value.")
	e.kubectl("delete", "pods", "--all", "--namespace=team-prod")
	k.expectHistories(map[string]int{"one two poison": 1, "one two": 1, "one two two": 1})

	t.Log("A rollback, by someone who has rights only on the Secrets of that namespace, writes only to the canary.")
	e.kubectl("create", "serviceaccount", "on-call")
	e.kubectl("create", "role", "on-call", "--verb=get", "--resource=secrets")
	e.kubectl("create", "rolebinding", "on-call", "--role=on-call", "--serviceaccount=default:on-call")
	onCall, err := e.ServiceAccount(t.Context(), "default", "on-call")
	e.Must(err)
	Contains(t, e.command(onCall, 0, "rollback", "secret/s").Stdout, "is in a rollout", "changes k\n", "Nothing was changed")
	Contains(t, e.command(onCall, 2, "rollback", "secret/s", "--yes").Stderr, `cannot update resource "secrets"`)
	Contains(t, e.command(e.Admin, 2, "rollback", "secret/s", "-n", "team-prod").Stderr, "is a copy; roll back secret/s -n default")
	Contains(t, e.command(e.Admin, 2, "rollback", "configmap/s").Stderr, "ConfigMap default/s does not exist")
	e.kubectl("patch", "role", "on-call", "--type=json", "--patch", `[{"op":"add","path":"/rules/0/verbs/-","value":"update"}]`)
	Contains(t, e.command(onCall, 0, "rollback", "secret/s", "--yes").Stdout, "Rolled back.")
	k.expectHistories(map[string]int{"one two poison two": 1, "one two": 1, "one two two": 1})
	e.expectRolledOut()
	Equal(t, "namespaces that were written to", e.namespacesWritten(writes), teams[:1])
	e.status(e.Admin, 0, restartFlags...)

	t.Log("Removing the order in the middle sends a value everywhere.")
	e.SetData(source, poison)
	e.ExpectData(source.In("team-canary"), poison)
	e.ExpectData(source.In("team-prod"), two)
	e.Unannotate(source, rolloutOrder)
	for _, team := range teams {
		e.ExpectData(source.In(team), poison)
	}

	t.Log("verify still has the history, and finds the old value in a Secret that was made by hand.")
	e.Create(Secret("team-prod/by-hand", two))
	Equal(t, "outcome", outcomesOf(e.verify(e.Admin, "secret/s"))["Secret team-prod/by-hand"], "stale OldValue")

	t.Log("The history goes with its source.")
	e.Delete(source)
	e.ExpectAbsent(Named("Secret", "default/keyferry-history.secret.s"))
}

// expectStable waits until the value of the source default/s has passed every wave.
func (e *env) expectStable() {
	e.T.Helper()
	e.Expect(func() error {
		state := e.Get(Named("Secret", "default/keyferry-history.secret.s")).Data["state"]
		return Differ("whether a rollout is under way", strings.Contains(state, `"rollout"`), false)
	})
}

// inWaves creates a source whose second wave, the scene's namespace b, waits until sendOn.
func (s *scene) inWaves(source Object) Object {
	s.T.Helper()
	source = source.Annotated(to, s.teams, rolloutOrder, s.a, rolloutSoak, "1h")
	s.Create(source)
	return source
}

func (s *scene) expectHeld(source Object, next, old Map) {
	s.T.Helper()
	s.ExpectData(source.In(s.a), next)
	s.barrier()
	s.ExpectData(source.In(s.b), old)
}

func (s *scene) sendOn(source Object) {
	s.T.Helper()
	s.Annotate(source, rolloutSoak, "0s")
}

func TestWavesBesideTheOtherFeatures(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.installRoutes()
	e.start("--max-deletes=1")
	e.play(map[string]func(*scene){
		"the brake": func(s *scene) {
			s.Namespaces(s.b+"2", s.b+"3")
			source := s.inWaves(Secret(s.src+"/s", one))
			unwanted := []Object{s.ExpectData(source.In(s.b+"2"), one), s.ExpectData(source.In(s.b+"3"), one)}
			s.ExpectData(source.In(s.b), one)
			s.Edit(source, func(o *Object) { *o = o.Annotated(to, s.a+","+s.b).Holding(two) })
			s.ExpectWarning(source, "DeletionHeld", "2 copies")
			s.expectHeld(source, two, one)
			Lacks(s.T, s.command(s.Admin, 0, "prune", "-n", s.src, "--max-deletes=1").Stdout, s.b+"/s")
			s.sendOn(source)
			s.ExpectData(source.In(s.b), two)
			for _, replica := range unwanted {
				s.ExpectUnchanged(replica)
			}
		},
		"pulls": func(s *scene) {
			origin := Secret(s.src+"/origin", one, allowPull, s.src)
			fromSource, fromCopy := Secret(s.b+"/from-source", nil, pullFrom, s.src+"/s"), Secret(s.b+"/from-copy", nil, pullFrom, s.a+"/s")
			s.Create(origin, fromSource, fromCopy)
			source := s.inWaves(Secret(s.src+"/s", nil, pullFrom, origin.Path(), allowPull, s.b))
			s.ExpectData(source.In(s.b), one)
			s.SetData(origin, two)
			s.expectHeld(source, two, one)
			s.ExpectData(fromSource, one)
			Contains(s.T, s.status(s.Admin, 1, "-n", s.src), "Secret "+fromSource.Path(), "LaterWave")
			// Nothing is taken from a copy, so the canary's is no way around the waves.
			s.ExpectWarning(fromCopy, "SourceUnavailable")
			s.ExpectData(fromCopy, nil)
		},
		"a bundle": func(s *scene) {
			first, second := Map{"ca.crt": certtest.NewCA().PEM}, Map{"ca.crt": certtest.NewCA().PEM}
			root := Secret(s.src+"/root", first, allowInject, s.src)
			s.Create(root)
			trust := s.inWaves(ConfigMap(s.src+"/trust", nil, injectFrom, root.Path()))
			s.ExpectData(trust, first)
			s.ExpectData(trust.In(s.b), first)
			s.SetData(root, second)
			s.expectHeld(trust, second, first)
			Contains(s.T, s.command(s.Admin, 1, "verify", "secret/root", "-n", s.src).Stdout, "held (LaterWave)\n  ConfigMap "+s.b+"/trust")
		},
		"a Route": func(s *scene) {
			first, second := certtest.NewCA().TLSData(), certtest.NewCA().TLSData()
			source := s.inWaves(Secret(s.src+"/tls", first).Typed(corev1.SecretTypeTLS))
			early, late := s.Route(s.a+"/web", edge, tlsFrom, "tls"), s.Route(s.b+"/web", edge, tlsFrom, "tls")
			s.ExpectRoute(late, routeFields(first))
			s.SetData(source, second)
			s.ExpectRoute(early, routeFields(second))
			s.expectHeld(source, second, first)
			s.ExpectRoute(late, routeFields(first))
			Contains(s.T, s.command(s.Admin, 1, "verify", "secret/tls", "-n", s.src).Stdout, "filled from an object that lacks the value\n  Route "+late.Path())
			s.sendOn(source)
			s.ExpectRoute(late, routeFields(second))
			s.command(s.Admin, 0, "verify", "secret/tls", "-n", s.src, "--wait=1m")
		},
		"an immutable copy": func(s *scene) {
			source := s.inWaves(Secret(s.src+"/s", one))
			for _, namespace := range []string{s.a, s.b} {
				s.Edit(s.ExpectData(source.In(namespace), one), func(o *Object) { o.Immutable = true })
			}
			immutable := s.Get(source.In(s.b))
			s.SetData(source, two)
			s.expectHeld(source, two, one)
			s.ExpectUnchanged(immutable)
			s.sendOn(source)
			s.ExpectData(source.In(s.b), two)
		},
		"a new namespace and a preview": func(s *scene) {
			source := s.inWaves(Secret(s.src+"/s", one))
			s.ExpectData(source.In(s.b), one)
			change := s.manifestFile(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: %s}, stringData: {k: %s}}", s.src, two["k"]))
			Contains(s.T, s.status(s.Admin, 0, "-f", change), "Secret "+s.a+"/s\n", "1 held")
			s.SetData(source, two)
			s.expectHeld(source, two, one)
			s.Namespaces(s.b + "2")
			s.ExpectData(source.In(s.b+"2"), one)
			s.expectHeld(source, two, one)
		},
	})
}
