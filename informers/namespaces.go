package informers

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// Namespace keeps its labels, and what its annotations say about the copies that it accepts and the sources that it grants.
type Namespace struct {
	identity
	Labels      map[string]string
	Admission   annotations.Admission
	Grants      annotations.Grants
	Terminating bool

	// version covers the content too, because an etcd that was restored gives out its revisions a second time.
	version      content.Digest
	confirmation confirmation
}

// Namespaces returns the cache of Namespaces.
func (c *Caches) Namespaces() Cache[*Namespace] {
	return c.informOfNamespaces(c.namespaces())
}

// NamespacesIfPermitted is Namespaces for a caller that can do without. Unless another
// caller requires the cache, it is empty while keyferry may not list Namespaces.
func (c *Caches) NamespacesIfPermitted() Cache[*Namespace] {
	return c.informOfNamespaces(c.namespaces().IfPermitted())
}

// ListedNamespaces has a namespace of --namespaces while keyferry can read it. So its handlers are told
// when a Lookup there begins or ceases to answer unknown. Without that flag it is empty.
func (c *Caches) ListedNamespaces() Cache[*Namespace] {
	if c.factory.Namespaced == nil {
		return nil
	}
	return c.Namespaces()
}

func (c *Caches) namespaces() factory.Resource[*corev1.Namespace] {
	return factory.NewClusterResource("namespaces", &corev1.Namespace{}, c.factory.Client.CoreV1().Namespaces(), factory.PageSize)
}

func (c *Caches) informOfNamespaces(resource factory.Resource[*corev1.Namespace]) Cache[*Namespace] {
	if c.factory.Namespaced != nil {
		return Cache[*Namespace]{object.Namespace: factory.InformOfListed(c.factory, slimListed)}
	}
	namespaces := Cache[*Namespace]{}
	c.namespaceCache = namespaces
	namespaces[object.Namespace] = factory.Inform(c.factory, resource, func(raw *corev1.Namespace) *Namespace {
		namespace := slimNamespace(raw)
		// A second list would otherwise count as a change to every namespace, and have every copy planned again.
		if cached := namespaces.Get(namespace.Ref()); cached != nil && cached.version == namespace.version {
			return cached
		}
		return namespace
	})
	return namespaces
}

// NewNamespace returns what kubectl create namespace would make.
func NewNamespace(name string) *Namespace {
	return slimNamespace(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}})
}

// slimListed is for a namespace of --namespaces. Without a resourceVersion, keyferry may not read the Namespace itself.
func slimListed(raw *corev1.Namespace) *Namespace {
	namespace := slimNamespace(raw)
	namespace.Admission.Unread = raw.ResourceVersion == ""
	return namespace
}

func slimNamespace(raw *corev1.Namespace) *Namespace {
	namespace := &Namespace{identity: factory.Identify(corev1.SchemeGroupVersion, object.Namespace, raw)}
	namespace.Admission, namespace.Grants = annotations.ParseNamespace(&raw.ObjectMeta)
	namespace.Labels = annotations.LabelsOf(raw.Labels, namespace.Admission)
	namespace.Terminating = namespace.Deleting() || raw.Status.Phase == corev1.NamespaceTerminating
	namespace.version = content.DigestOf(fmt.Sprintf("%q %q %q %q %t", raw.UID, raw.ResourceVersion, raw.Labels, raw.Annotations, namespace.Terminating))
	return namespace
}
