package informers

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/slim"
)

// largeAnnotation is the size from which an annotation is interned like a payload.
const largeAnnotation = 256

// helmReleasePrefix also finds the releases that Helm stores in ConfigMaps, which have no type.
const helmReleasePrefix = "sh.helm.release.v1."

// Object is a Secret or a ConfigMap.
type Object struct {
	identity
	Rules *dialect.Rules
	// Body is nil unless the rules need the data, or the object was loaded. The
	// sync functions never read it here: they go through package loaded.
	*Body

	// hasControlledType is known without the Body, so that a grant can be refused without a read.
	hasControlledType bool

	loading sync.Mutex
	loaded  *Object
}

// Body is the part of an object that slimming drops. An Object with a Body
// also has all its metadata but managedFields, so it can be written back.
type Body struct {
	Type      corev1.SecretType
	Data      object.Data
	Immutable bool

	// interned keeps large annotations shared between the objects that have them.
	interned []object.Value
	memos    sync.Map
}

// Content is what a plan compares and edits. It needs the Body.
func (o *Object) Content() object.Content {
	return object.Content{Type: o.Type, Data: o.Data, Labels: o.Labels, Annotations: o.Annotations}
}

// IsControlled reports whether the object is a service account token, a bootstrap token or a Helm release.
func (o *Object) IsControlled() bool {
	return o.hasControlledType || strings.HasPrefix(o.Name, helmReleasePrefix)
}

// ByAge orders objects oldest first, and by name within one second.
func ByAge(a, b *Object) int {
	return cmp.Or(a.Created().Compare(b.Created()), a.Ref().Compare(b.Ref()))
}

// Memoize makes derive run once per version of an object, however many targets ask.
func Memoize[T any](derive func(*Object) (T, error)) func(*Object) (T, error) {
	return func(o *Object) (T, error) {
		memo, found := o.memos.Load(&derive)
		if !found {
			memo, _ = o.memos.LoadOrStore(&derive, sync.OnceValues(func() (T, error) { return derive(o) }))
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

func alive(o *Object) *Object {
	if o == nil || o.Deleting() {
		return nil
	}
	return o
}

// Load is Alive with a Body. If the cache dropped the Body, the object is read
// from the API server, and the result is cached until the object changes.
func (s Objects) Load(ctx context.Context, ref object.Ref) (*Object, error) {
	cached := s.Alive(ref)
	if cached == nil || cached.Body != nil {
		return cached, nil
	}
	cached.loading.Lock()
	defer cached.loading.Unlock()
	var err error
	if cached.loaded == nil {
		cached.loaded, err = s.Read(ctx, ref)
	}
	return cached.loaded, err
}

// Read is Load that always asks the API server.
func (s Objects) Read(ctx context.Context, ref object.Ref) (*Object, error) {
	o, err := s.caches.read(ctx, ref)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	return alive(o), nil
}

func (c *Caches) read(ctx context.Context, ref object.Ref) (*Object, error) {
	if ref.Kind == object.Secret {
		secret, err := c.factory.Client.CoreV1().Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return c.newSecret(secret).fill(&secret.ObjectMeta, secretBody(secret)), nil
	}
	configMap, err := c.factory.Client.CoreV1().ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return c.newObject(object.ConfigMap, &configMap.ObjectMeta).fill(&configMap.ObjectMeta, configMapBody(configMap)), nil
}

func (c *Caches) slimSecret(secret *corev1.Secret) *Object {
	o := c.newSecret(secret)
	if o.Rules.NeedsData() {
		o.fill(&secret.ObjectMeta, secretBody(secret))
	}
	return o
}

func (c *Caches) slimConfigMap(configMap *corev1.ConfigMap) *Object {
	o := c.newObject(object.ConfigMap, &configMap.ObjectMeta)
	if o.Rules.NeedsData() {
		o.fill(&configMap.ObjectMeta, configMapBody(configMap))
	}
	return o
}

func (c *Caches) newSecret(secret *corev1.Secret) *Object {
	o := c.newObject(object.Secret, &secret.ObjectMeta)
	o.hasControlledType = object.IsControlledType(secret.Type)
	return o
}

func (c *Caches) newObject(kind object.Kind, meta *metav1.ObjectMeta) *Object {
	return &Object{identity: slim.Identify(corev1.SchemeGroupVersion, kind, meta), Rules: c.dialects.Parse(kind, meta)}
}

func (o *Object) fill(meta *metav1.ObjectMeta, body *Body) *Object {
	o.Body, o.ObjectMeta = body, *meta
	// An update without managedFields leaves the server's as they are.
	o.ManagedFields = nil
	o.Annotations = make(map[string]string, len(meta.Annotations))
	for key, text := range meta.Annotations {
		if len(text) >= largeAnnotation {
			value := object.NewValue(text)
			body.interned = append(body.interned, value)
			text = value.Reveal()
		}
		o.Annotations[key] = text
	}
	return o
}

func secretBody(secret *corev1.Secret) *Body {
	data := make(object.Data, len(secret.Data))
	for key, bytes := range secret.Data {
		data[key] = object.NewValue(string(bytes))
	}
	return &Body{Type: cmp.Or(secret.Type, corev1.SecretTypeOpaque), Data: data, Immutable: isTrue(secret.Immutable)}
}

func configMapBody(configMap *corev1.ConfigMap) *Body {
	data := make(object.Data, len(configMap.Data)+len(configMap.BinaryData))
	for key, text := range configMap.Data {
		data[key] = object.NewValue(text)
	}
	for key, bytes := range configMap.BinaryData {
		value := object.NewValue(string(bytes))
		value.Binary = true
		data[key] = value
	}
	return &Body{Data: data, Immutable: isTrue(configMap.Immutable)}
}

func isTrue(flag *bool) bool {
	return flag != nil && *flag
}
