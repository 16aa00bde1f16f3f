//go:build e2e

package e2e

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	mittwald  = "replicator.v1.mittwald.de/"
	reflector = "reflector.v1.k8s.emberstack.com/"
	kubed     = "kubed.appscode.com/"
)

// reader returns the access of someone who may only read.
func (e *env) reader(resources string) cluster.Access {
	e.kubectl("create", "serviceaccount", "reader", "--namespace="+cluster.Namespace)
	e.kubectl("create", "clusterrole", "reader", "--verb=get,list,watch", "--resource="+resources)
	e.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount="+cluster.Namespace+":reader")
	access, err := e.ServiceAccount(e.T.Context(), cluster.Namespace, "reader")
	e.Must(err)
	return access
}

func (e *env) status(access cluster.Access, wantCode int, args ...string) string {
	e.T.Helper()
	result := e.command(access, wantCode, "status", args...)
	if wantCode == 2 {
		return result.Stderr
	}
	// TestStatusSaysWhetherADaemonRuns is about that line.
	return regexp.MustCompile(`^Daemon: .*\n`).ReplaceAllString(result.Stdout, "")
}

// The objects are as each tool leaves them.
func TestStatusAnnouncesAHandOver(t *testing.T) {
	e := newEnv(t, cluster.Options{})
	e.Namespaces("src", "team-a", "team-b", "team-c")
	mittwaldMarks := []string{mittwald + "replicated-at", "2026-01-01T00:00:00Z", mittwald + "replicated-from-version", "1", mittwald + "replicated-keys", "k"}
	reflected := func(auto string) []string {
		return []string{reflector + "reflects", "src/reflector", reflector + "auto-reflects", auto, reflector + "reflected-version", "1"}
	}
	kubedCopy := func(path string) Object {
		return ConfigMap(path, one, kubed+"origin", `{"namespace":"src","name":"kubed"}`, "meta.helm.sh/release-name", "app").
			Labelled(kubed+"origin.name", "kubed", kubed+"origin.namespace", "src", kubed+"origin.cluster", "unicorn")
	}
	unconsented := ConfigMap("src/unconsented", two)
	e.Create(
		Secret("src/mittwald", one, mittwald+"replicate-to", "team-a,\n team-(b|c),", mittwald+"replication-allowed", "true", mittwald+"replication-allowed-namespaces", "*"),
		Secret("src/reflector", one, reflector+"reflection-allowed", "true", reflector+"reflection-auto-enabled", "true", reflector+"reflection-auto-namespaces", "^(?!team-c$)team-.*"),
		ConfigMap("src/kubed", one, kubed+"sync", "kubernetes.io/metadata.name=team-a", kubed+"sync-contexts", "eu"),
		Secret("src/replikator", one, replikator+"enabled", "true", replikator+"replicate-to", "team-a"),
		unconsented,
	)
	right := []Object{
		Secret("team-a/mittwald", Map{"k": one["k"], "own": "stays"}, mittwaldMarks...),
		Secret("team-a/pulled", one, mittwaldMarks...).Annotated(mittwald+"replicate-from", "src/mittwald"),
		Secret("team-a/reflector", one, reflected("True")...),
		Secret("team-b/reflector", one, reflected("False")...),
		kubedCopy("team-a/kubed"),
		kubedCopy("team-b/kubed"), // no longer selected
		ConfigMap("team-a/unconsented", one, mittwaldMarks...).Annotated(mittwald+"replicate-from", unconsented.Path()),
	}
	stale := []Object{Secret("team-b/mittwald", two, mittwaldMarks...), Secret("team-a/replikator", two).Labelled("app.kubernetes.io/managed-by", "replikator")}
	before := slices.Concat(right, stale)
	for i, o := range before {
		e.Create(o)
		before[i] = e.Get(o)
	}

	reader := e.reader("secrets,configmaps,namespaces")
	Contains(t, e.status(reader, 1), "the mittwald dialect is off", "the reflector dialect is off", "the kubed dialect is off")
	Contains(t, e.status(reader, 1, "--dialects=all"),
		"adopt    Secret src/mittwald -> Secret team-a/mittwald, team-b/mittwald",
		"until that source has "+mittwald+"replication-allowed=true and "+mittwald+"replication-allowed-namespaces=team-a",
		"sync-contexts is not implemented", "Orphaned", "Total: 1 create, 1 update, 5 adopt, 1 blocked, 3 note, 1 in-sync")
	Contains(t, e.status(reader, 0, "--dialects=all", "-n", "default", "--all"), "Total: 0 in-sync")
	Contains(t, e.status(reader, 2, "--kong-admin-url=http://127.0.0.1:1", "--kong-tag=t"), "is forbidden")

	var report struct {
		Items []struct {
			Outcome string
			Target  struct{ Kind, Namespace, Name string }
		}
	}
	e.Must(json.Unmarshal([]byte(e.status(reader, 1, "--dialects=all", "-o", "json")), &report))
	var announced []string
	for _, item := range report.Items {
		if verb := (Map{"create": "create", "update": "update", "adopt": "update", "delete": "delete"})[item.Outcome]; verb != "" {
			announced = append(announced, verb+" "+strings.ToLower(item.Target.Kind)+"s "+item.Target.Namespace+"/"+item.Target.Name)
		}
	}
	e.start("--dialects=all")
	e.settle()
	Equal(t, "writes", slices.Sorted(slices.Values(e.writes())), slices.Sorted(slices.Values(announced)))
	for i, o := range before {
		want := one
		if i < len(right) {
			want = o.Data
		}
		Equal(t, "UID of "+o.String(), e.ExpectData(o, want).UID, o.UID)
	}

	e.Annotate(unconsented, mittwald+"replication-allowed", "true", mittwald+"replication-allowed-namespaces", "team-a")
	e.ExpectData(unconsented.In("team-a"), two)
	e.status(reader, 0, "--dialects=all")
	e.expectSilentRestart("--dialects=all")
}
