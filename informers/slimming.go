package informers

import (
	"cmp"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
)

// arrival is an object that the API server has just sent. Its Object has no Rules or body yet, and is not shared.
type arrival struct {
	*Object
	summary *content.Summary
	parse   func() *annotations.Rules
}

func (c *Caches) secretArrives(secret *corev1.Secret) arrival {
	raw := content.Raw{Kind: object.Secret, Type: cmp.Or(secret.Type, corev1.SecretTypeOpaque), Immutable: isTrue(secret.Immutable), Bytes: secret.Data}
	// No sync function can let out what it never sees. Package ownsecret reads these itself.
	if c.parser.Owns(secret) {
		raw.Bytes = c.publicPartOf(secret)
	}
	return newArrival(&secret.ObjectMeta, raw, func() *annotations.Rules { return c.parser.ParseSecret(secret) })
}

// publicPartOf returns the certificates of the service CA, and nothing of any other Secret. A copy cannot be that CA.
func (c *Caches) publicPartOf(secret *corev1.Secret) map[string][]byte {
	isServiceCA := secret.Namespace == c.parser.ServiceCA.Namespace && secret.Name == c.parser.ServiceCA.Name
	if !isServiceCA || c.parser.Parse(object.Secret, &secret.ObjectMeta).IsCopy() {
		return nil
	}
	text := string(secret.Data[corev1.TLSCertKey])
	return map[string][]byte{corev1.TLSCertKey: []byte(certs.Salvage(text).PEM(text))}
}

func (c *Caches) configMapArrives(configMap *corev1.ConfigMap) arrival {
	raw := content.Raw{Kind: object.ConfigMap, Immutable: isTrue(configMap.Immutable), Text: configMap.Data, Bytes: configMap.BinaryData}
	return newArrival(&configMap.ObjectMeta, raw, func() *annotations.Rules { return c.parser.Parse(object.ConfigMap, &configMap.ObjectMeta) })
}

func newArrival(meta *metav1.ObjectMeta, raw content.Raw, parse func() *annotations.Rules) arrival {
	o := &Object{identity: factory.Identify(corev1.SchemeGroupVersion, raw.Kind, meta), class: object.ClassOf(raw.Type), isImmutable: raw.Immutable}
	stamps, pairs := annotations.SplitStamps(o.Ref(), meta.Annotations)
	o.hasPlaceStamp = stamps.HasPlaceMark
	if stamps.Time != nil {
		o.needExtras().timeStamp = stamps.Time
	}
	// The API server fills in the rest. An update without managedFields leaves them as they are.
	raw.Meta = metav1.ObjectMeta{
		GenerateName: meta.GenerateName, Labels: meta.Labels, Annotations: pairs, Finalizers: meta.Finalizers, OwnerReferences: meta.OwnerReferences,
	}
	summary := content.NewSummary(raw)
	o.digest, o.size, o.hasTooManyFields = summary.Digest, int32(summary.Size), summary.HasTooManyFields
	return arrival{o, summary, func() *annotations.Rules {
		rules := parse()
		if !rules.AsksToBeFilled() {
			return rules
		}
		appliers := factory.AppliersOf(meta)
		if applied := cmp.Or(appliers.Under("data"), appliers.Under("stringData"), appliers.Under("binaryData")); applied != nil {
			o.needExtras().applied = applied
		}
		return rules
	}}
}

func (c *Caches) slimSecret(secret *corev1.Secret) *Object {
	return c.slim(c.secretArrives(secret))
}

func (c *Caches) slimConfigMap(configMap *corev1.ConfigMap) *Object {
	return c.slim(c.configMapArrives(configMap))
}

func (c *Caches) slim(a arrival) *Object {
	c.noteChange()
	if c.inspect != nil {
		c.inspect(a.Ref(), a.summary.Raw())
	}
	if cached := c.cached(a.Ref()); cached != nil && isSameVersion(cached, a.Object) {
		// So a second list of the cluster takes no second cache.
		return cached
	}
	a.Rules = a.parse()
	if len(a.Rules.Pushes())+len(a.Rules.Consents()) > 0 {
		// So one list of the Namespaces serves all the sources that have changed before it.
		c.confirmer.arrivalOf(a.Object)
	}
	if !a.Rules.NeedsData() || a.hasTooManyFields || a.Rules.OnlyConsents() && !c.payloads.CanKeep(a.summary) {
		return a.Object
	}
	entry := c.payloads.Add(a.summary)
	if entry.IsKept {
		a.body = &entry.Body
	}
	// Rules can depend on the object's name, so equal content does not prove them equal.
	entry.Shared.rules.CompareAndSwap(nil, a.Rules)
	if first := entry.Shared.rules.Load(); reflect.DeepEqual(first, a.Rules) {
		a.Rules = first
	}
	return a.Object
}

func (c *Caches) cached(ref object.Ref) *Object {
	if c.objects[ref.Kind] == nil {
		return nil
	}
	return c.objects.Get(ref)
}

// isSameVersion compares the content too, because an etcd that was restored gives out its revisions a second time.
func isSameVersion(a, b *Object) bool {
	return a.UID == b.UID && a.ResourceVersion == b.ResourceVersion && a.Deleting() == b.Deleting() &&
		a.digest == b.digest && a.hasPlaceStamp == b.hasPlaceStamp
}

func isTrue(flag *bool) bool {
	return flag != nil && *flag
}
