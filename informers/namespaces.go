package informers

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
)

// Namespace keeps its labels and its word on what it accepts.
type Namespace struct {
	identity
	Admission   dialect.Admission
	Terminating bool
}

// Namespaces returns the cache of Namespaces.
func (c *Caches) Namespaces() Cache[*Namespace] {
	namespaces := resourceOf("namespaces", &corev1.Namespace{}, c.client.CoreV1().Namespaces(), pageSize)
	return Cache[*Namespace]{object.Namespace: inform(c, namespaces, slimNamespace)}
}

func slimNamespace(raw *corev1.Namespace) *Namespace {
	namespace := &Namespace{identity: identify(object.Namespace, raw), Admission: dialect.ParseAdmission(&raw.ObjectMeta)}
	namespace.Labels = raw.Labels
	namespace.Terminating = namespace.Deleting() || raw.Status.Phase == corev1.NamespaceTerminating
	return namespace
}
