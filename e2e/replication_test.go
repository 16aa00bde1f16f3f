//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

const replikator = "v1alpha1.replikator.pecke.tt/"

func TestReplication(t *testing.T) {
	withAndWithoutAClusterRole(t, testReplication)
}

func testReplication(e *env) {
	e.start()
	e.play(map[string]func(*scene){
		"keys changed, added and removed": func(s *scene) {
			source := ConfigMap(s.src+"/s", Map{"a": "1", "b": "2"}, to, s.teams)
			source.Binary = Map{"blob": "\x00\xff", "old": "\x01"}
			s.Create(source)
			Equal(s.T, "binaryData", s.ExpectData(source.In(s.a), source.Data).Binary, source.Binary)
			s.Edit(source, func(o *Object) { o.Data, o.Binary = Map{"a": "3", "blob": "now text"}, Map{"b": "\xfe"} })
			Equal(s.T, "binaryData", s.ExpectData(source.In(s.b), Map{"a": "3", "blob": "now text"}).Binary, Map{"b": "\xfe"})
		},
		"a copy edited or deleted by hand": func(s *scene) {
			source := Secret(s.src+"/s", one, to, s.a)
			s.Create(source)
			replica := s.ExpectData(source.In(s.a), one)
			Equal(s.T, "field manager", replica.ManagedFields[0].Manager, "keyferry")
			lastApplied, owners := strings.Repeat("x", 300), []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "p", UID: "u"}}
			s.Edit(replica, func(o *Object) {
				o.Data, o.OwnerReferences, o.Annotations[corev1.LastAppliedConfigAnnotation] = two, owners, lastApplied
			})
			repaired := s.ExpectData(replica, one)
			Equal(s.T, "last-applied", repaired.Annotations[corev1.LastAppliedConfigAnnotation], lastApplied)
			Equal(s.T, "owners", repaired.OwnerReferences, owners)
			Equal(s.T, "field managers", len(repaired.ManagedFields), 2)
			s.Delete(replica)
			s.ExpectData(replica, one)
		},
		"the list narrowed, emptied, mistyped and removed": func(s *scene) {
			source := Secret(s.src+"/s", one, to, s.teams)
			s.Create(source)
			s.ExpectData(source.In(s.b), one)
			s.Annotate(source, to, s.a)
			s.ExpectAbsent(source.In(s.b))
			replica := s.Get(source.In(s.a))
			for list, says := range map[string]string{"": "is empty", s.a + ".*": "did you mean"} {
				s.Edit(source, func(o *Object) { o.Data, o.Annotations[to] = two, list })
				s.ExpectWarning(source, "InvalidAnnotation", says)
				s.barrier()
				s.ExpectUnchanged(replica)
			}
			s.Unannotate(source, to)
			s.ExpectAbsent(replica)
		},
		"namespaces created, relabelled and terminating": func(s *scene) {
			source, late := Secret(s.src+"/s", one, selector, "for="+s.src), s.a+"-late"
			s.Create(source, Named("Namespace", late).Labelled("for", s.src))
			if len(s.listed) > 0 {
				s.ExpectWarning(source, "InvalidAnnotation", "cannot read the labels of namespaces")
				return
			}
			s.ExpectData(source.In(late), one)
			s.Delete(Named("Namespace", s.b))
			for _, namespace := range []string{s.a, s.b} {
				s.EditNamespace(namespace, func(n *corev1.Namespace) { n.Labels["for"] = s.src })
			}
			s.EditNamespace(late, func(n *corev1.Namespace) { delete(n.Labels, "for") })
			s.ExpectData(source.In(s.a), one)
			s.ExpectAbsent(source.In(late), source.In(s.b))
			Lacks(s.T, strings.Join(s.writes(), "\n"), s.b)
		},
		"strangers inside and outside the selection": func(s *scene) {
			source := Secret(s.src+"/s", one, to, s.a)
			s.Create(source.In(s.a).Holding(two), source.In(s.b).Holding(two), source)
			inside, outside := s.Get(source.In(s.a)), s.Get(source.In(s.b))
			s.ExpectWarning(source, "TargetConflict", inside.Path())
			s.SetData(source, Map{"k": canary + "-three"})
			s.barrier()
			s.Delete(source)
			s.barrier()
			s.ExpectUnchanged(inside)
			s.ExpectUnchanged(outside)
		},
		"two sources for one target": func(s *scene) {
			holder, rival := Secret(s.src+"/s", one, to, s.a), Secret(s.b+"/s", two, to, s.a)
			s.Create(holder)
			replica := s.ExpectData(holder.In(s.a), one)
			s.Create(rival)
			s.ExpectWarning(rival, "TargetConflict", holder.Path())
			s.ExpectUnchanged(replica)
			s.Delete(holder)
			s.ExpectData(replica, two)
		},
		"forged marks where nothing is selected": func(s *scene) {
			source := Secret(s.src+"/s", one, to, s.a)
			forged := Secret(s.b+"/s", nil, "state.keyferry.io/source", source.Path(), "state.keyferry.io/place", s.b+"/s").Labelled("app.kubernetes.io/managed-by", "keyferry")
			s.Create(source, forged)
			s.SetData(source, two)
			s.ExpectAbsent(forged)
			Lacks(s.T, strings.Join(s.writes(), "\n"), "update secrets "+forged.Path(), "create secrets "+forged.Path())
		},
		"typed Secrets through a filter": func(s *scene) {
			tls := Secret(s.src+"/tls", Map{"tls.crt": "c", "tls.key": canary, "ca.crt": "a"}, to, s.a, "keyferry.io/keys", "ca.crt").Typed(corev1.SecretTypeTLS)
			ssh := Secret(s.src+"/ssh", Map{"ssh-privatekey": canary, "public": "p"}, to, s.a).Typed(corev1.SecretTypeSSHAuth)
			s.Create(tls, ssh)
			Equal(s.T, "type", s.ExpectData(tls.In(s.a), Map{"tls.crt": "", "tls.key": "", "ca.crt": "a"}).Type, corev1.SecretTypeTLS)
			s.ExpectData(ssh.In(s.a), ssh.Data)
			s.Annotate(ssh, "keyferry.io/keys", "public")
			s.Expect(func() error {
				replica, _ := s.Find(ssh.In(s.a))
				return Differ("type", replica.Type, corev1.SecretTypeOpaque)
			})
		},
		"an immutable copy, replaced only when the dry run passes": func(s *scene) {
			source := Secret(s.src+"/s", one, to, s.teams)
			s.Create(source)
			for _, namespace := range []string{s.a, s.b} {
				s.Edit(s.ExpectData(source.In(namespace), one), func(o *Object) { o.Immutable = true })
			}
			kept := s.Get(source.In(s.b))
			s.denySecrets(s.b)
			s.SetData(source, two)
			s.ExpectData(source.In(s.a), two)
			s.ExpectWarning(source, "WriteFailed", kept.Path(), "ValidatingAdmissionPolicy '"+s.b+"'")
			s.ExpectUnchanged(kept)
			s.Delete(source)
			s.ExpectAbsent(kept)
		},
		"a stale replikator copy, and its finalizer": func(s *scene) {
			source := Secret(s.src+"/s", one, replikator+"enabled", "false", replikator+"replicate-to", s.a)
			source.Finalizers = []string{"replikator.pecke.tt/finalizer", "replikator.gpu-ninja.com/finalizer"}
			s.Create(source, source.In(s.a).Holding(two).Labelled("app.kubernetes.io/managed-by", "replikator"))
			stale := s.Get(source.In(s.a))
			s.Annotate(source, replikator+"enabled", "true")
			Equal(s.T, "UID", s.ExpectData(stale, one).UID, stale.UID)
			s.Delete(source)
			s.ExpectAbsent(source)
			_, left := s.Find(stale)
			Equal(s.T, "whether the copy outlived its source", left, false)
		},
		"an edit to an annotation that is not copied": func(s *scene) {
			source := Secret(s.src+"/s", one, to, s.a)
			s.Create(source)
			s.ExpectData(source.In(s.a), one)
			s.Annotate(source, "note", "edited")
			s.barrier()
			Equal(s.T, "writes", strings.Count(strings.Join(s.writes(), "\n"), s.a+"/s"), 1)
			Lacks(s.T, strings.Join(s.writes(), "\n"), source.Path())
		},
	})
	e.expectSilentRestart()
	Equal(e.T, "reads of a copy", strings.Count(strings.Join(e.readsOfData(), "\n"), "-team-a/"), 0)
}

// This one also covers the paged list, and JSON logs.
func TestChangesWhileDown(t *testing.T) {
	s := newEnv(t, cluster.Options{NoStreaming: true}).scene(t)
	deleted, retyped := Secret(s.src+"/deleted", one, to, s.teams), Secret(s.src+"/retyped", one, to, s.teams)
	s.Create(deleted, retyped)
	for _, name := range strings.Split("abcdefghijklmnopqrstuvwxyz", "") {
		s.Create(Secret("default/"+name, one))
	}
	s.start()
	s.ExpectData(deleted.In(s.b), one)
	s.ExpectData(retyped.In(s.b), one)
	s.stop()
	Equal(t, "pages of Secrets", strings.Count(strings.Join(s.requests("list"), "\n"), "secrets") > 1, true)

	s.Delete(deleted)
	s.Delete(retyped)
	s.Create(retyped.Holding(two).Typed("example.com/other"))
	s.start("--log-format=json")
	s.ExpectAbsent(deleted.In(s.a), deleted.In(s.b))
	Equal(t, "type", s.ExpectData(retyped.In(s.a), two).Type, "example.com/other")
	Contains(t, strings.Join(s.requests("get"), "\n"), "get secrets "+deleted.Path())
	s.stop()
	for line := range strings.Lines(s.daemon.Output(0)) {
		Equal(t, "whether this is JSON: "+line, json.Valid([]byte(line)), true)
	}
}
