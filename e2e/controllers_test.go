//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

// deleteNamespace returns when the namespace controller has emptied and removed the namespace.
func (e *env) deleteNamespace(name string) {
	e.T.Helper()
	e.Delete(Named("Namespace", name))
	e.Expect(func() error {
		_, err := e.Client.CoreV1().Namespaces().Get(e.T.Context(), name, metav1.GetOptions{})
		return Differ("whether namespace "+name+" is gone", apierrors.IsNotFound(err), true)
	})
}

// createOwner creates a ConfigMap, and returns it with the references that make an object its dependent.
func (e *env) createOwner(path string) (Object, []metav1.OwnerReference) {
	e.T.Helper()
	owner := ConfigMap(path, nil)
	e.Create(owner)
	return owner, []metav1.OwnerReference{{APIVersion: "v1", Kind: owner.Kind, Name: owner.Name, UID: e.Get(owner).UID}}
}

// writesIn returns the daemon's writes in one namespace.
func (e *env) writesIn(namespace string) []string {
	e.T.Helper()
	return slices.DeleteFunc(e.writes(), func(request string) bool { return !strings.Contains(request, " "+namespace+"/") })
}

// The server also enforces owner reference permissions, as OpenShift's does.
func TestBesideTheControllerManager(t *testing.T) {
	const plugin = "OwnerReferencesPermissionEnforcement"
	e := newEnv(t, cluster.Options{Controllers: true, AdmissionPlugins: []string{plugin}})
	Equal(t, "whether the server runs "+plugin, strings.Contains(e.kubectl("get", "--raw=/metrics"), plugin), true)
	e.start()
	e.play(map[string]func(*scene){
		"a target namespace deleted and created again": func(s *scene) {
			source := Secret(s.src+"/s", one, to, s.teams)
			create := "create secrets " + s.a + "/s"
			s.Create(source)
			s.ExpectData(source.In(s.a), one)

			s.deleteNamespace(s.a)
			s.SetData(source, two)
			s.ExpectData(source.In(s.b), two)
			s.barrier()
			Equal(s.T, "writes", s.writesIn(s.a), []string{create})

			s.Namespaces(s.a)
			s.ExpectData(source.In(s.a), two)
			s.barrier()
			Equal(s.T, "writes", s.writesIn(s.a), []string{create, create})
			s.ExpectNoWarning(source)
		},
		"the source's namespace deleted": func(s *scene) {
			secret, configMap := Secret(s.src+"/s", one, to, s.teams), ConfigMap(s.src+"/s", one, to, s.teams)
			copies := []Object{secret.In(s.a), secret.In(s.b), configMap.In(s.a), configMap.In(s.b)}
			s.Create(secret, configMap)
			for _, replica := range copies {
				s.ExpectData(replica, one)
			}
			s.deleteNamespace(s.src)
			s.ExpectAbsent(copies...)
			s.ExpectEvent(Named("Namespace", s.src), "Normal CopiesDeleted: Secret "+secret.Path()+": Deleted", "the source was deleted")
		},
		"a source collected with its owner": func(s *scene) {
			owner, references := s.createOwner(s.src + "/owner")
			source := Secret(s.src+"/s", one, to, s.a)
			source.OwnerReferences = references
			s.Create(source)
			replica := s.ExpectData(source.In(s.a), one)
			Equal(s.T, "owners of the copy", replica.OwnerReferences, nil)

			s.Delete(owner)
			s.ExpectAbsent(source, replica)
			s.Expect(func() error {
				return Differ("writes", s.writesIn(s.a), []string{"create secrets " + replica.Path(), "delete secrets " + replica.Path()})
			})
		},
		"a copy collected with the owner that a user gave it": func(s *scene) {
			owner, references := s.createOwner(s.a + "/owner")
			source := Secret(s.src+"/s", one, to, s.a)
			s.Create(source)
			owned := s.ExpectData(source.In(s.a), one)
			s.Edit(owned, func(o *Object) { o.OwnerReferences = references })
			s.SetData(source, two)
			Equal(s.T, "owners after a rotation", s.ExpectData(owned, two).OwnerReferences, references)

			s.Delete(owner)
			s.Expect(func() error {
				replica, exists := s.Find(owned)
				return Differ("whether a new copy exists", exists && replica.UID != owned.UID, true)
			})
			Equal(s.T, "owners of the new copy", s.ExpectData(owned, two).OwnerReferences, nil)
			s.ExpectNoWarning(source)
		},
		"a quota that is full and then raised": func(s *scene) {
			quota := func(secrets int) string {
				return fmt.Sprintf(`{"apiVersion":"v1","kind":"ResourceQuota","metadata":{"name":"secrets"},"spec":{"hard":{"secrets":%d}}}`, secrets)
			}
			s.pipe(quota(0), "apply", "--namespace="+s.a, "-f", "-")
			s.kubectl("wait", "resourcequota/secrets", "--namespace="+s.a, "--for=jsonpath={.status.used.secrets}=0", "--timeout="+patience.String())
			source := Secret(s.src+"/s", one, to, s.a)
			s.Create(source)
			s.ExpectWarning(source, "WriteFailed", "exceeded quota")

			s.pipe(quota(1), "apply", "--namespace="+s.a, "-f", "-")
			s.ExpectData(source.In(s.a), one)
		},
		"a copy that must be replaced under a full quota": func(s *scene) {
			source := Secret(s.src+"/s", one, to, s.a)
			s.Create(source)
			replica := s.ExpectData(source.In(s.a), one)
			s.kubectl("create", "quota", "secrets", "--hard=secrets=1", "--namespace="+s.a)
			s.kubectl("wait", "resourcequota/secrets", "--namespace="+s.a, "--for=jsonpath={.status.used.secrets}=1", "--timeout="+patience.String())
			s.Edit(replica, func(o *Object) { o.Immutable = true })
			s.SetData(source, two)
			s.ExpectWarning(source, "WriteFailed", "exceeded quota: secrets", "raise it, or delete the copy yourself")
			s.ExpectData(replica, one)

			s.Delete(replica)
			s.ExpectData(replica, two)
		},
		"a copy that must be replaced and blocks its owner's deletion": func(s *scene) {
			_, references := s.createOwner(s.a + "/owner")
			source := Secret(s.src+"/s", one, to, s.a)
			s.Create(source)
			replica := s.ExpectData(source.In(s.a), one)
			blocking := slices.Clone(references)
			blocking[0].BlockOwnerDeletion = new(true)
			s.Edit(replica, func(o *Object) { o.OwnerReferences, o.Immutable = blocking, true })
			s.SetData(source, two)
			Equal(s.T, "owners", s.ExpectData(replica, two).OwnerReferences, references)
			s.ExpectNoWarning(source)
		},
		"a service account token that is granted": func(s *scene) {
			s.kubectl("wait", "serviceaccount/default", "--namespace="+s.src, "--for=create", "--timeout="+patience.String())
			s.kubectl("annotate", "namespace", s.src, "keyferry.io/grant-pull=*=*")
			token := Secret(s.src+"/token", nil, corev1.ServiceAccountNameKey, "default").Typed(corev1.SecretTypeServiceAccountToken)
			target, control := Secret(s.a+"/token", nil, pullFrom, token.Path()), Secret(s.b+"/control", nil, pullFrom, s.src+"/plain")
			s.Create(token, Secret(s.src+"/plain", one), target, control)
			s.ExpectData(control, one)
			s.barrier()
			s.ExpectWarning(target, "SourceUnavailable")
			Equal(s.T, "writes", s.writesIn(s.a), nil)
		},
		"a service account token that asks to be pushed": func(s *scene) {
			s.kubectl("wait", "serviceaccount/default", "--namespace="+s.src, "--for=create", "--timeout="+patience.String())
			token := Secret(s.src+"/token", nil, to, s.a, corev1.ServiceAccountNameKey, "default").Typed(corev1.SecretTypeServiceAccountToken)
			s.Create(token)
			s.Expect(func() error {
				return Differ("whether the token was issued", s.Get(token).Data[corev1.ServiceAccountTokenKey] != "", true)
			})
			s.barrier()
			Equal(s.T, "writes", s.writesIn(s.a), nil)
		},
	})
}

func TestBrakeHoldsWhenTheSourcesNamespaceIsDeleted(t *testing.T) {
	s := newEnv(t, cluster.Options{Controllers: true}).scene(t)
	s.start("--max-deletes=1")
	source := Secret(s.src+"/s", one, to, s.teams)
	s.Create(source)
	replica := s.ExpectData(source.In(s.a), one)
	s.ExpectData(source.In(s.b), one)
	s.deleteNamespace(s.src)
	s.ExpectEvent(Named("Namespace", s.src), "Warning DeletionHeld: Secret "+source.Path()+": 2 copies", "create the source again")
	s.settle()
	s.ExpectUnchanged(replica)

	s.Namespaces(s.src)
	s.Create(source.Holding(two))
	Equal(t, "UID", s.ExpectData(replica, two).UID, replica.UID)
}
