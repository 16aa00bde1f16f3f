package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubelabels "k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// maker is another project's kind from which its controller makes a Secret.
type maker struct {
	group string
	kind  object.Kind
	// read sets the Secret's name, type and keys, and returns the path of its labels and annotations.
	read func(d *Declared, spec fields) []string
	// manager begins the name of the controller's field manager. It is empty for a controller that replaces all labels and annotations, or removes none.
	manager string
	// rendersMetadata says that an annotation's value may be a Go template.
	rendersMetadata bool
}

var makers = []maker{
	{group: "cert-manager.io", kind: "Certificate", read: readCertificate, manager: "cert-manager"},
	{group: "external-secrets.io", kind: "ExternalSecret", read: readExternalSecret, manager: "externalsecrets.external-secrets.io", rendersMetadata: true},
	{group: "bitnami.com", kind: "SealedSecret", read: readSealedSecret},
}

func makerOf(h header) *maker {
	if i := slices.IndexFunc(makers, func(m maker) bool { return m.kind == h.Kind && m.group == h.group() }); i >= 0 {
		return &makers[i]
	}
	return nil
}

func (m *maker) declare(d *Declared, whole fields) *Finding {
	d.maker, d.IsRead, d.Ref.Kind = m, true, object.Secret
	path := m.read(d, whole.under("spec"))
	if len(path) == 1 {
		return d.readMetadata(whole, path)
	}
	return d.readMetadata(whole, path, []string{"metadata"})
}

func readCertificate(d *Declared, spec fields) []string {
	d.Ref.Name, d.Type = spec.text("secretName"), corev1.SecretTypeTLS
	if !spec.has("keystores") && !spec.has("additionalOutputFormats") {
		d.Keys = []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, object.CAKey}
	}
	return []string{"spec", "secretTemplate"}
}

func readExternalSecret(d *Declared, spec fields) []string {
	target, template := spec.under("target"), spec.under("target", "template")
	d.Ref.Name, d.Type = cmp.Or(target.text("name"), d.Ref.Name), corev1.SecretType(template.text("type"))
	d.LosesOtherKeys = slices.Contains([]string{"", "Owner", "Orphan"}, target.text("creationPolicy"))
	if d.LosesOtherKeys && !spec.has("dataFrom") && !template.has("templateFrom") {
		d.Keys = template.under("data").names()
		entries, _ := spec["data"].([]any)
		if len(d.Keys) > 0 && template.text("mergePolicy") != "Merge" {
			entries = nil
		}
		for _, entry := range entries {
			entry, _ := entry.(map[string]any)
			d.Keys = append(d.Keys, fields(entry).text("secretKey"))
		}
	}
	// Without a template, the Secret gets the ExternalSecret's own labels and annotations.
	if template == nil {
		return []string{"metadata"}
	}
	return []string{"spec", "target", "template", "metadata"}
}

func readSealedSecret(d *Declared, spec fields) []string {
	d.Type = corev1.SecretType(spec.text("template", "type"))
	// With this annotation, the controller merges into the Secret that exists.
	const patch = "sealedsecrets.bitnami.com/patch"
	d.LosesOtherKeys = spec.text("template", "metadata", annotationsField, patch) != "true" && fieldsOf(d.json).text("metadata", annotationsField, patch) != "true"
	if d.LosesOtherKeys {
		d.Keys = slices.Concat(spec.under("encryptedData").names(), spec.under("template", "data").names())
	}
	return []string{"spec", "template", "metadata"}
}

// makeSecret returns the Secret as the controller would leave it, but for its data. A new one has stand-ins for that.
func (d *Declared) makeSecret(live Raw) Raw {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: d.Ref.Name}, Type: d.Type, Data: map[string][]byte{}}
	for _, key := range d.Keys {
		secret.Data[key] = []byte(standIn)
	}
	if len(d.Keys) == 0 {
		secret.Data[standIn] = []byte(standIn)
	}
	if live != nil {
		secret = live.DeepCopyObject().(*corev1.Secret)
	}
	for field, present := range map[string]map[string]string{labelsField: secret.Labels, annotationsField: secret.Annotations} {
		maps.DeleteFunc(present, func(key, _ string) bool { return annotations.IsRule(key) && d.makerHasWritten(secret, field, key) })
	}
	secret.Labels, secret.Annotations = kubelabels.Merge(secret.Labels, d.Metadata.Labels), kubelabels.Merge(secret.Annotations, d.Metadata.Annotations)
	return secret
}

func (d *Declared) makerHasWritten(secret *corev1.Secret, field, key string) bool {
	if d.maker.manager == "" {
		return d.LosesOtherKeys
	}
	return slices.ContainsFunc(secret.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return strings.HasPrefix(entry.Manager, d.maker.manager) && fields(factory.OwnedFields(entry)).has("metadata", field, key)
	})
}
