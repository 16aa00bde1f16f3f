package informers

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/object"
)

// Loaded is a Secret or ConfigMap with its data and the rest of its metadata, which the
// cache drops for most objects. It lacks only managedFields, so it can be written back.
type Loaded struct {
	*Object
	*content.Body
}

// AsLoaded returns a cached object if the cache has kept its data. It is for handlers, which may not wait for a read.
func AsLoaded(cached *Object) (o *Loaded, hasData bool) {
	if cached.body == nil {
		return nil, false
	}
	return cached.loaded(), true
}

// loaded needs the body.
func (o *Object) loaded() *Loaded {
	return &Loaded{o, o.body}
}

// Cached returns the object without its data, or nil for nil.
func (o *Loaded) Cached() *Object {
	if o == nil {
		return nil
	}
	return o.Object
}

// Content is what a plan compares and edits. Equal copies share their Annotations, which therefore lack the few marks that differ. Content has them all.
func (o *Loaded) Content() object.Content {
	return object.Content{Type: o.Type, Data: o.Data, Labels: o.Labels, Annotations: o.stamps().AddTo(o.Annotations, o.Ref())}
}

// Meta is the metadata with which the object is written back.
func (o *Loaded) Meta() metav1.ObjectMeta {
	meta := o.IdentityMeta()
	meta.Labels, meta.Annotations, meta.GenerateName = o.Labels, o.Annotations, o.GenerateName
	meta.Finalizers, meta.OwnerReferences = o.Finalizers, o.OwnerReferences
	return meta
}

// WithEarlierData returns the source as it would be with data that it once had. It is to be read in the source's place, and never written.
func (o *Loaded) WithEarlierData(data object.Data) *Loaded {
	earlier := &Object{identity: o.identity, Rules: o.Rules, body: new(*o.Body)}
	earlier.body.Data = data
	earlier.needExtras().isEarlier = true
	return earlier.loaded()
}

// HasEarlierData reports whether the object is the result of WithEarlierData.
func (o *Loaded) HasEarlierData() bool {
	return o.needExtras().isEarlier
}
