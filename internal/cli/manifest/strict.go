package manifest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	serializerjson "k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// newRaw has the kinds of which every field is checked.
var newRaw = map[object.Kind]func() Raw{
	object.Secret:    func() Raw { return &corev1.Secret{} },
	object.ConfigMap: func() Raw { return &corev1.ConfigMap{} },
	object.Namespace: func() Raw { return &corev1.Namespace{} },
}

var (
	strictJSON   = serializerjson.NewSerializerWithOptions(serializerjson.DefaultMetaFactory, scheme.Scheme, scheme.Scheme, serializerjson.SerializerOptions{Strict: true})
	unknownField = regexp.MustCompile(`unknown field "([^"]*)"`)
)

// readStrictly checks a Secret, ConfigMap or Namespace as the API server would, and reads its keys.
func (d *Declared) readStrictly(whole fields) *Finding {
	text := d.json
	if d.fillUnknownValues(whole, nil) {
		text = whole.json()
	}
	if broken := d.checkStringMaps(whole); broken != nil {
		return broken
	}
	if _, _, err := strictJSON.Decode(text, nil, newRaw[d.Kind]()); err != nil {
		return d.describeDecodingError(err)
	}
	names := match.Objects
	if d.Kind == object.Namespace {
		names = match.Namespaces
	}
	isGenerated := d.Ref.Name == "" && whole.has("metadata", "generateName")
	if names.Check(d.Ref.Name) != nil && !isGenerated && !reference.MatchString(d.Ref.Name) {
		return d.at("metadata", "name").invalid("the %s needs a name of lower-case letters, digits and hyphens", d.Kind)
	}
	if d.Ref.Namespace != "" && match.Namespaces.Check(d.Ref.Namespace) != nil && !reference.MatchString(d.Ref.Namespace) {
		return d.at("metadata", "namespace").invalid("this is not a legal namespace name")
	}
	d.Type = corev1.SecretType(whole.text("type"))
	for _, field := range d.dataFields() {
		d.Keys = append(d.Keys, whole.under(field.path...).names()...)
	}
	if slices.ContainsFunc(d.Keys, reference.MatchString) {
		d.Keys = nil
	}
	return nil
}

func (d *Declared) describeDecodingError(err error) *Finding {
	if parts := unknownField.FindStringSubmatch(err.Error()); parts != nil {
		return d.at(strings.Split(parts[1], ".")...).invalid("a %s has no such field here; check its spelling and its indentation", d.Kind)
	}
	var path []string
	if mismatch, found := errors.AsType[*json.UnmarshalTypeError](err); found {
		path = slices.DeleteFunc(strings.Split(mismatch.Field, "."), func(name string) bool { return name == "ObjectMeta" })
	}
	return d.at(path...).invalid("a field of the %s has the wrong type; a name that looks like a number needs quotes", d.Kind)
}

// standIn takes the place of a value that neither the file nor the cluster has.
const standIn = "unknown"

// fillUnknownValues replaces the values that are encrypted or are placeholders with the present ones, and reports whether there were any.
func (d *Declared) fillUnknownValues(whole fields, present object.Data) (hasUnknown bool) {
	hasUnknown = whole.has("sops")
	delete(whole, "sops")
	if placeholder.MatchString(whole.text("immutable")) {
		delete(whole, "immutable")
		hasUnknown = true
	}
	for _, field := range d.dataFields() {
		values := whole.under(field.path...)
		for key := range values {
			if text := values.text(key); !isEncrypted(text) && (!field.isBase64 || !reference.MatchString(text)) {
				continue
			}
			value := cmp.Or(present[key].Reveal(), standIn)
			if field.isBase64 {
				value = base64.StdEncoding.EncodeToString([]byte(value))
			}
			values[key], hasUnknown = value, true
		}
	}
	return hasUnknown
}

// stringMap is a field whose values must be strings.
type stringMap struct {
	path     []string
	keys     match.Names
	isBase64 bool
}

var metadataFields = []stringMap{{path: []string{"metadata", annotationsField}, keys: match.AnnotationKeys}, {path: []string{"metadata", labelsField}, keys: match.LabelKeys}}

func (d *Declared) dataFields() []stringMap {
	return []stringMap{
		{path: []string{"data"}, keys: match.DataKeys, isBase64: d.Kind == object.Secret},
		{path: []string{"binaryData"}, keys: match.DataKeys, isBase64: true},
		{path: []string{"stringData"}, keys: match.DataKeys},
	}
}

// checkStringMaps finds the usual mistakes, for which the decoder would not name the key.
func (d *Declared) checkStringMaps(whole fields) *Finding {
	for _, field := range slices.Concat(metadataFields, d.dataFields()) {
		values := whole.under(field.path...)
		if values == nil && whole.has(field.path...) {
			return d.at(field.path...).invalid(`this field takes lines of the form "key: value"`)
		}
		for _, key := range values.names() {
			if problem := field.problemWith(key, values[key]); problem != "" {
				return d.at(append(slices.Clone(field.path), key)...).invalid("%s", problem)
			}
		}
	}
	return nil
}

func (m stringMap) problemWith(key string, value any) string {
	text, isString := value.(string)
	switch {
	case m.keys.Check(key) != nil && !reference.MatchString(key):
		return "this is not a legal key"
	case value != nil && !isString:
		return "the value must be a string; put it in quotes"
	case !m.isBase64:
		return ""
	}
	if _, err := base64.StdEncoding.DecodeString(text); err != nil {
		return "the value is not base64; in a Secret, plain text goes under stringData"
	}
	return ""
}
