package informers

import (
	"cmp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/namespaced"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// helmReleasePrefix also finds the releases that Helm stores in ConfigMaps, which have no type.
const helmReleasePrefix = "sh.helm.release.v1."

// Object is a Secret or a ConfigMap.
type Object struct {
	identity
	Rules *annotations.Rules
	// body is nil unless the rules need the data and it fits the cache, or the object was loaded. Only a Loaded shows it.
	body *content.Body

	// There is an Object for every copy in the cluster, so whatever few of them need is in extras.
	digest content.Digest
	extras atomic.Pointer[extras]
	size   int32
	// class is known without the body, so that a grant can be refused, or a pull secret attached, without a read.
	class            object.TypeClass
	hasTooManyFields bool
	isImmutable      bool
	hasPlaceStamp    bool
}

type extras struct {
	timeStamp *annotations.Annotation
	applied   *factory.AppliedFields
	memos     sync.Map
	// arrived and namespaceReads are for ConfirmNamespace.
	arrived        atomic.Int64
	namespaceReads atomic.Int32

	// isEarlier says that the object is the result of WithEarlierData.
	isEarlier bool
	// loading lets one caller read the content for all who miss it.
	loading sync.Mutex
}

func (o *Object) needExtras() *extras {
	if o.extras.Load() == nil {
		o.extras.CompareAndSwap(nil, &extras{})
	}
	return o.extras.Load()
}

func (o *Object) stamps() annotations.Stamps {
	stamps := annotations.Stamps{HasPlaceMark: o.hasPlaceStamp}
	if extras := o.extras.Load(); extras != nil {
		stamps.Time = extras.timeStamp
	}
	return stamps
}

// IsControlled reports whether the object is a service account token, a bootstrap token, a Helm release or keyferry's own.
func (o *Object) IsControlled() bool {
	return o.class == object.ControlledType || o.Rules.IsOwned || strings.HasPrefix(o.Name, helmReleasePrefix)
}

// IsRegistrySecret reports whether the object can be a pull secret.
func (o *Object) IsRegistrySecret() bool {
	return o.class == object.RegistryType
}

// AppliedKeys returns the data keys that another tool applies, or nil. It is known only of an object that asks to be filled.
func (o *Object) AppliedKeys() *factory.AppliedFields {
	if extras := o.extras.Load(); extras != nil {
		return extras.applied
	}
	return nil
}

// IsImmutable needs no Load.
func (o *Object) IsImmutable() bool {
	return o.isImmutable
}

// Size is about how many bytes the object takes in memory once it is loaded.
func (o *Object) Size() int {
	return int(o.size)
}

// HasTooManyFields reports whether the object is past the limit on keys, labels and annotations, and so cannot be loaded.
func (o *Object) HasTooManyFields() bool {
	return o.hasTooManyFields
}

// ByAge orders objects oldest first, and by name within one second.
func ByAge(a, b *Object) int {
	return cmp.Or(a.Created().Compare(b.Created()), a.Ref().Compare(b.Ref()))
}

// Memoize makes derive run once per version of an object, however many targets ask.
func Memoize[T any](derive func(*Object) (T, error)) func(*Object) (T, error) {
	return func(o *Object) (T, error) {
		memos := &o.needExtras().memos
		memo, found := memos.Load(&derive)
		if !found {
			memo, _ = memos.LoadOrStore(&derive, sync.OnceValues(func() (T, error) { return derive(o) }))
		}
		return memo.(func() (T, error))()
	}
}

// Objects is the cache of Secrets, or of Secrets and ConfigMaps.
type Objects struct {
	Cache[*Object]
	caches *Caches
}

// Alive returns the cached object, or nil if it is gone or being deleted.
func (s Objects) Alive(ref object.Ref) *Object {
	return alive(s.Get(ref))
}

// LookupAlive is Lookup, to which an object that is being deleted is absent.
func (s Objects) LookupAlive(ref object.Ref) (found *Object, unknown error) {
	found, unknown = s.Lookup(ref)
	return alive(found), unknown
}

// Coverage is that of all the caches.
func (s Objects) Coverage() *namespaced.Coverage {
	return s.caches.Coverage()
}

func alive(o *Object) *Object {
	if o == nil || o.Deleting() {
		return nil
	}
	return o
}
