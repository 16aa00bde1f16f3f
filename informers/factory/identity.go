package factory

import (
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/keyferry/keyferry/internal/object"
)

// Slim is a pointer to a struct that embeds Identity. Once cached, it is shared and never changed.
type Slim interface {
	cache.Object
	runtime.Object
	APIVersion() string
	GetUID() types.UID
	Ref() object.Ref
}

// Identity is what every slim object keeps. There is one for every Secret in the cluster, so it has a third of the size of an ObjectMeta.
type Identity struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string

	kind unique.Handle[schema.GroupVersionKind]
	// The times are in seconds since 1970. changed and deleted may be zero.
	created, changed, deleted int64
}

// Identify returns the identity of an object that the API server sent.
func Identify(version schema.GroupVersion, kind object.Kind, raw metav1.Object) Identity {
	i := Identity{
		// Copies have few namespaces and names between them.
		Namespace:       unique.Make(raw.GetNamespace()).Value(),
		Name:            unique.Make(raw.GetName()).Value(),
		UID:             raw.GetUID(),
		ResourceVersion: raw.GetResourceVersion(),
		kind:            unique.Make(version.WithKind(string(kind))),
		created:         raw.GetCreationTimestamp().Unix(),
	}
	if deleted := raw.GetDeletionTimestamp(); deleted != nil {
		i.deleted = deleted.Unix()
	}
	for _, entry := range raw.GetManagedFields() {
		if entry.Time != nil && entry.Subresource == "" {
			i.changed = max(i.changed, entry.Time.Unix(), i.created)
		}
	}
	return i
}

// Kind is the object's kind.
func (i *Identity) Kind() object.Kind {
	return object.Kind(i.kind.Value().Kind)
}

// APIVersion is the one in which the object is watched.
func (i *Identity) APIVersion() string {
	return i.kind.Value().GroupVersion().String()
}

// Changed is the last time at which a write added or changed a field, to the second. It is zero if the managedFields do not tell.
func (i *Identity) Changed() time.Time {
	if i.changed == 0 {
		return time.Time{}
	}
	return time.Unix(i.changed, 0).UTC()
}

// Ref names the object.
func (i *Identity) Ref() object.Ref {
	return object.Ref{Kind: i.Kind(), Namespace: i.Namespace, Name: i.Name}
}

// Created is when the object was made, to the second.
func (i *Identity) Created() time.Time {
	return time.Unix(i.created, 0).UTC()
}

// Deleting reports whether only finalizers keep the object.
func (i *Identity) Deleting() bool {
	return i.deleted != 0
}

// IdentityMeta returns the part of the object's metadata that the identity has.
func (i *Identity) IdentityMeta() metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: i.Namespace, Name: i.Name, UID: i.UID, ResourceVersion: i.ResourceVersion, CreationTimestamp: metav1.NewTime(i.Created())}
	if i.Deleting() {
		meta.DeletionTimestamp = new(metav1.Unix(i.deleted, 0))
	}
	return meta
}

// AsOwner is the reference by which another object goes when this one does.
func (i *Identity) AsOwner() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: i.APIVersion(), Kind: string(i.Kind()), Name: i.Name, UID: i.UID}
}

// The methods from here to DeepCopyObject are what an informer needs of an object to store it.

// GetNamespace implements cache.Object.
func (i *Identity) GetNamespace() string { return i.Namespace }

// GetName implements cache.Object.
func (i *Identity) GetName() string { return i.Name }

// GetUID implements Slim.
func (i *Identity) GetUID() types.UID { return i.UID }

// GetObjectMeta implements metav1.ObjectMetaAccessor.
func (i *Identity) GetObjectMeta() metav1.Object { return new(i.IdentityMeta()) }

// GetObjectKind implements runtime.Object.
func (*Identity) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject implements runtime.Object.
func (i *Identity) DeepCopyObject() runtime.Object { return new(*i) }

// StatusChanged is the last time at which a write added or changed a field of the object's status, to the second. It is zero if the managedFields do not tell.
func StatusChanged(raw metav1.Object) (changed time.Time) {
	for _, entry := range raw.GetManagedFields() {
		if entry.Subresource == "status" && entry.Time != nil && entry.Time.After(changed) {
			changed = entry.Time.Time
		}
	}
	return changed
}
