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
	GetUID() types.UID
	Ref() object.Ref
}

// Identity is what every slim object keeps. The embedded type lets an informer store it.
type Identity struct {
	metav1.PartialObjectMetadata
	// changed is in seconds since 1970.
	changed int64
}

// Identify returns the identity of an object that the API server sent.
func Identify(version schema.GroupVersion, kind object.Kind, raw metav1.Object) Identity {
	var i Identity
	i.APIVersion, i.Kind = version.String(), string(kind)
	// Copies have few namespaces and names between them.
	i.Namespace, i.Name = unique.Make(raw.GetNamespace()).Value(), unique.Make(raw.GetName()).Value()
	i.UID, i.ResourceVersion = raw.GetUID(), raw.GetResourceVersion()
	i.CreationTimestamp, i.DeletionTimestamp = raw.GetCreationTimestamp(), raw.GetDeletionTimestamp()
	for _, entry := range raw.GetManagedFields() {
		if entry.Time != nil && entry.Subresource == "" {
			i.changed = max(i.changed, entry.Time.Unix(), i.CreationTimestamp.Unix())
		}
	}
	return i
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
	return object.Ref{Kind: object.Kind(i.Kind), Namespace: i.Namespace, Name: i.Name}
}

// Created is when the object was made, to the second.
func (i *Identity) Created() time.Time {
	return i.CreationTimestamp.Time
}

// Deleting reports whether only finalizers keep the object.
func (i *Identity) Deleting() bool {
	return i.DeletionTimestamp != nil
}

// StatusChanged is the last time at which a write added or changed a field of the object's status, to the second. It is zero if the managedFields do not tell.
func StatusChanged(raw metav1.Object) (changed time.Time) {
	for _, entry := range raw.GetManagedFields() {
		if entry.Subresource == "status" && entry.Time != nil && entry.Time.After(changed) {
			changed = entry.Time.Time
		}
	}
	return changed
}
