// Package writer is the one place where keyferry writes to the cluster's
// objects. Every write is conditional on the version that it was planned on.
package writer

import (
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/metrics"
)

const fieldManager = "keyferry"

// Writer writes for one queue. Its errors never quote an object.
type Writer struct {
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	Metrics metrics.Queue
}

// Create makes a Secret or ConfigMap.
func (w Writer) Create(ctx context.Context, target object.Ref, content object.Content) error {
	return w.Put(ctx, target, metav1.ObjectMeta{}, content, false)
}

// Update gives the object this content, and leaves the rest of it.
func (w Writer) Update(ctx context.Context, current *informers.Loaded, content object.Content) error {
	return w.done(metrics.Update, w.draft(current.Ref(), current.Meta(), content, current.Immutable).update(ctx))
}

// Put is Update for the version that the metadata has, and Create if it has none. It also sets the rest of that metadata.
func (w Writer) Put(ctx context.Context, target object.Ref, meta metav1.ObjectMeta, content object.Content, immutable bool) error {
	if meta.ResourceVersion == "" {
		return w.done(metrics.Create, w.draft(target, meta, content, immutable).create(ctx))
	}
	return w.done(metrics.Update, w.draft(target, meta, content, immutable).update(ctx))
}

// RemoveFinalizers drops the named finalizers, and leaves the rest of the object.
func (w Writer) RemoveFinalizers(ctx context.Context, current *informers.Loaded, names []string) error {
	meta := current.Meta()
	meta.Finalizers = slices.DeleteFunc(slices.Clone(meta.Finalizers), func(name string) bool { return slices.Contains(names, name) })
	return w.done(metrics.Update, w.draft(current.Ref(), meta, current.Content(), current.Immutable).update(ctx))
}

// UpdateLease writes that version of a cluster's Lease. The manager says whose time in managedFields it renews.
func (w Writer) UpdateLease(ctx context.Context, lease *coordinationv1.Lease, manager string) error {
	// The API server keeps no managedFields for an object that has none yet, as is true of an empty Lease from kubectl create.
	if len(lease.ManagedFields) == 0 {
		lease.ManagedFields = []metav1.ManagedFieldsEntry{{
			Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: coordinationv1.SchemeGroupVersion.String(),
			FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{}}`),
		}}
	}
	_, err := w.Client.CoordinationV1().Leases(lease.Namespace).Update(ctx, lease, metav1.UpdateOptions{FieldManager: manager})
	return w.done(metrics.Update, err)
}

// Delete removes this very version of the object.
func (w Writer) Delete(ctx context.Context, current *informers.Loaded) error {
	remove := w.Client.CoreV1().Secrets(current.Namespace).Delete
	if current.Ref().Kind == object.ConfigMap {
		remove = w.Client.CoreV1().ConfigMaps(current.Namespace).Delete
	}
	preconditions := metav1.Preconditions{UID: &current.UID, ResourceVersion: &current.ResourceVersion}
	return w.done(metrics.Delete, remove(ctx, current.Name, metav1.DeleteOptions{Preconditions: &preconditions}))
}

func (w Writer) done(verb metrics.Verb, err error) error {
	if err != nil {
		return Classify(err)
	}
	w.Metrics.Wrote(verb)
	return nil
}

// draft is a Secret or ConfigMap that is ready to be sent.
type draft interface {
	create(ctx context.Context, dryRun ...string) error
	update(ctx context.Context) error
}

func (w Writer) draft(target object.Ref, meta metav1.ObjectMeta, content object.Content, immutable bool) draft {
	rendered := Render(target, meta, content, immutable)
	if secret, isSecret := rendered.(*corev1.Secret); isSecret {
		return typedDraft[corev1.Secret]{w.Client.CoreV1().Secrets(target.Namespace), secret}
	}
	return typedDraft[corev1.ConfigMap]{w.Client.CoreV1().ConfigMaps(target.Namespace), rendered.(*corev1.ConfigMap)}
}

// Render returns the Secret or ConfigMap with that content, in the API's form.
func Render(target object.Ref, meta metav1.ObjectMeta, content object.Content, immutable bool) runtime.Object {
	meta.Namespace, meta.Name = target.Namespace, target.Name
	meta.Labels, meta.Annotations = content.Labels, content.Annotations
	var immutableField *bool
	if immutable {
		immutableField = &immutable
	}
	text, binary := map[string]string{}, map[string][]byte{}
	for key, value := range content.Data {
		if value.Binary || target.Kind == object.Secret {
			binary[key] = []byte(value.Reveal())
		} else {
			text[key] = value.Reveal()
		}
	}
	if target.Kind == object.Secret {
		return &corev1.Secret{ObjectMeta: meta, Type: content.Type, Data: binary, Immutable: immutableField}
	}
	return &corev1.ConfigMap{ObjectMeta: meta, Data: text, BinaryData: binary, Immutable: immutableField}
}

type typedDraft[T corev1.Secret | corev1.ConfigMap] struct {
	client interface {
		Create(context.Context, *T, metav1.CreateOptions) (*T, error)
		Update(context.Context, *T, metav1.UpdateOptions) (*T, error)
	}
	object *T
}

func (d typedDraft[T]) create(ctx context.Context, dryRun ...string) error {
	_, err := d.client.Create(withUnreadReply(ctx), d.object, metav1.CreateOptions{FieldManager: fieldManager, DryRun: dryRun})
	return err
}

func (d typedDraft[T]) update(ctx context.Context) error {
	_, err := d.client.Update(withUnreadReply(ctx), d.object, metav1.UpdateOptions{FieldManager: fieldManager})
	return err
}
