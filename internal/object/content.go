package object

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"
	"unique"

	corev1 "k8s.io/api/core/v1"
)

// CAKey is where cert-manager and Kubernetes keep a CA bundle.
const CAKey = "ca.crt"

// Value is one entry of an object's data. Equal values share their memory and compare
// in constant time, and formatting one never prints it. The zero Value is empty.
type Value struct {
	text unique.Handle[string]
	// Binary places the value in a ConfigMap's binaryData.
	Binary bool
}

// NewValue interns text.
func NewValue(text string) Value {
	if text == "" {
		return Value{}
	}
	return Value{text: unique.Make(text)}
}

// Empty reports whether the value has no bytes.
func (v Value) Empty() bool {
	return v.text == unique.Handle[string]{}
}

// Reveal returns the bytes. They belong in a write and nowhere else.
func (v Value) Reveal() string {
	if v.Empty() {
		return ""
	}
	return v.text.Value()
}

// Data is the data of a Secret or ConfigMap. It is shared, so its methods
// return new maps.
type Data map[string]Value

// Keys returns the keys in order.
func (d Data) Keys() []string {
	return slices.Sorted(maps.Keys(d))
}

// IsBlank reports whether no key has a value.
func (d Data) IsBlank() bool {
	for _, value := range d {
		if !value.Empty() {
			return false
		}
	}
	return true
}

// Without returns the data less the given keys.
func (d Data) Without(keys ...string) Data {
	rest := d.With(nil)
	for _, key := range keys {
		delete(rest, key)
	}
	return rest
}

// With returns the data overlaid with other.
func (d Data) With(other Data) Data {
	merged := make(Data, len(d)+len(other))
	maps.Copy(merged, d)
	maps.Copy(merged, other)
	return merged
}

// For returns the data as an object of that kind holds it. A Secret has no binaryData, and a ConfigMap must have there all that is not UTF-8.
func (d Data) For(kind Kind) Data {
	fitted := make(Data, len(d))
	for key, value := range d {
		value.Binary = kind == ConfigMap && (value.Binary || !utf8.ValidString(value.Reveal()))
		fitted[key] = value
	}
	return fitted
}

// WithTLSKeys adds, as empty values, the keys that a TLS Secret must have.
func (d Data) WithTLSKeys() Data {
	return Data{corev1.TLSCertKey: {}, corev1.TLSPrivateKeyKey: {}}.With(d)
}

// Fits says why the API server would reject the data in a Secret of that type.
func (d Data) Fits(secretType corev1.SecretType) error {
	has := func(key string) bool {
		_, found := d[key]
		return found
	}
	isJSONObject := func(key string) bool {
		return json.Unmarshal([]byte(d[key].Reveal()), new(map[string]json.RawMessage)) == nil
	}
	var needs string
	switch {
	case secretType == corev1.SecretTypeTLS && (!has(corev1.TLSCertKey) || !has(corev1.TLSPrivateKeyKey)):
		needs = "the keys tls.crt and tls.key"
	case secretType == corev1.SecretTypeDockerConfigJson && !isJSONObject(corev1.DockerConfigJsonKey):
		needs = "a JSON object in .dockerconfigjson"
	case secretType == corev1.SecretTypeDockercfg && !isJSONObject(corev1.DockerConfigKey):
		needs = "a JSON object in .dockercfg"
	case secretType == corev1.SecretTypeBasicAuth && !has(corev1.BasicAuthUsernameKey) && !has(corev1.BasicAuthPasswordKey):
		needs = "the key username or password"
	case secretType == corev1.SecretTypeSSHAuth && d[corev1.SSHAuthPrivateKey].Empty():
		needs = "a value in ssh-privatekey"
	default:
		return nil
	}
	return fmt.Errorf("a Secret of type %s needs %s", secretType, needs)
}

// Content is all that a plan may set on a Secret or ConfigMap.
type Content struct {
	Type        corev1.SecretType // empty for a ConfigMap
	Data        Data
	Labels      map[string]string
	Annotations map[string]string
}

// Equal reports whether writing one over the other would change nothing.
func (c Content) Equal(other Content) bool {
	return c.Type == other.Type && maps.Equal(c.Data, other.Data) &&
		maps.Equal(c.Labels, other.Labels) && maps.Equal(c.Annotations, other.Annotations)
}

// Editable returns the content with labels and annotations of its own, never nil.
func (c Content) Editable() Content {
	labels, annotations := map[string]string{}, map[string]string{}
	maps.Copy(labels, c.Labels)
	maps.Copy(annotations, c.Annotations)
	c.Labels, c.Annotations = labels, annotations
	return c
}

// HistoryType is that of the Secret in which keyferry keeps a source's earlier values.
const HistoryType corev1.SecretType = "keyferry.io/history"

// controlledTypes are Secrets that other controllers act on in whichever namespace they are.
var controlledTypes = []corev1.SecretType{corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken, "helm.sh/release.v1", HistoryType}

// IsControlledType reports whether the type is that of a service account token, a bootstrap token, a Helm release or a history.
func IsControlledType(secretType corev1.SecretType) bool {
	return slices.Contains(controlledTypes, secretType)
}

// TypeClass is what keyferry needs to know of a Secret's type without loading the Secret.
type TypeClass uint8

// The classes. The zero value is that of every other type, and of a ConfigMap.
const (
	ControlledType TypeClass = iota + 1
	RegistryType
)

// ClassOf takes an empty type too.
func ClassOf(secretType corev1.SecretType) TypeClass {
	switch {
	case IsControlledType(secretType):
		return ControlledType
	case secretType == corev1.SecretTypeDockerConfigJson || secretType == corev1.SecretTypeDockercfg:
		return RegistryType
	}
	return 0
}
