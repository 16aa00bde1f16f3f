package informers

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/object"
)

// identity is what every slim object keeps. The embedded type makes it fit an informer.
type identity struct {
	metav1.PartialObjectMetadata
}

func identify(kind object.Kind, of metav1.Object) identity {
	var i identity
	i.Kind, i.Namespace, i.Name = string(kind), of.GetNamespace(), of.GetName()
	i.UID, i.ResourceVersion = of.GetUID(), of.GetResourceVersion()
	i.CreationTimestamp, i.DeletionTimestamp = of.GetCreationTimestamp(), of.GetDeletionTimestamp()
	return i
}

// Ref names the object.
func (i *identity) Ref() object.Ref {
	return object.Ref{Kind: object.Kind(i.Kind), Namespace: i.Namespace, Name: i.Name}
}

// Created is when the object was made, to the second.
func (i *identity) Created() time.Time {
	return i.CreationTimestamp.Time
}

// Deleting reports whether only finalizers keep the object.
func (i *identity) Deleting() bool {
	return i.DeletionTimestamp != nil
}
