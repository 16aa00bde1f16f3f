package manifest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	serializerjson "k8s.io/apimachinery/pkg/runtime/serializer/json"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/model/object"
)

// declared is a Secret, ConfigMap or Namespace as a file has it.
type declared struct {
	document
	// ref has no namespace if the file names none.
	ref object.Ref
}

// Raw is a Secret, ConfigMap or Namespace in the API's form.
type Raw interface {
	metav1.Object
	runtime.Object
}

var newRaw = map[object.Kind]func() Raw{
	object.Secret:    func() Raw { return &corev1.Secret{} },
	object.ConfigMap: func() Raw { return &corev1.ConfigMap{} },
	object.Namespace: func() Raw { return &corev1.Namespace{} },
}

var strictJSON = serializerjson.NewSerializerWithOptions(serializerjson.DefaultMetaFactory, scheme.Scheme, scheme.Scheme, serializerjson.SerializerOptions{Strict: true})

type header struct {
	APIVersion string            `json:"apiVersion"`
	Kind       object.Kind       `json:"kind"`
	Items      []json.RawMessage `json:"items"`
}

func (f *Files) add(d document) error {
	return f.addAs(d, header{})
}

// addAs takes the kind from defaults if the document has none, as the items of a SecretList do not.
func (f *Files) addAs(d document, defaults header) error {
	if string(d.json) == "null" {
		return nil
	}
	h := defaults
	if utiljson.Unmarshal(d.json, &h) != nil || h.APIVersion == "" || h.Kind == "" {
		return d.at().errorf("this is not a Kubernetes object, which needs apiVersion and kind")
	}
	if itemKind, isList := strings.CutSuffix(string(h.Kind), "List"); isList && h.Items != nil {
		for i, item := range h.Items {
			if err := f.addAs(document{item, d.item(i)}, header{APIVersion: h.APIVersion, Kind: object.Kind(itemKind)}); err != nil {
				return err
			}
		}
		return nil
	}
	if err := checkKind(d, h); err != nil {
		return err
	}
	if h.APIVersion != "v1" || newRaw[h.Kind] == nil {
		f.others++
		return nil
	}
	parsed, err := parse(d, h.Kind)
	f.objects = append(f.objects, parsed)
	return err
}

var kindName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// checkKind keeps a mistyped Secret from passing as an object of another kind.
func checkKind(d document, h header) error {
	if !kindName.MatchString(string(h.Kind)) {
		return d.at("kind").errorf("a kind has only ASCII letters and digits")
	}
	for kind := range newRaw {
		isNear := match.WithinEdits(strings.ToLower(string(h.Kind)), strings.ToLower(string(kind)), 1)
		if isNear && !strings.Contains(h.APIVersion, ".") && (h.Kind != kind || h.APIVersion != "v1") {
			return d.at("kind").errorf("the API server knows no such kind; did you mean apiVersion: v1 and kind: %s?", kind)
		}
	}
	return nil
}

var unknownField = regexp.MustCompile(`unknown field "([^"]*)"`)

func parse(d document, kind object.Kind) (*declared, error) {
	if err := checkStringMaps(d, kind); err != nil {
		return nil, err
	}
	raw := newRaw[kind]()
	if _, _, err := strictJSON.Decode(d.json, nil, raw); err != nil {
		if parts := unknownField.FindStringSubmatch(err.Error()); parts != nil {
			return nil, d.at(strings.Split(parts[1], ".")...).errorf("a %s has no such field here; check its spelling and its indentation", kind)
		}
		var path []string
		if mismatch, found := errors.AsType[*json.UnmarshalTypeError](err); found {
			path = slices.DeleteFunc(strings.Split(mismatch.Field, "."), func(name string) bool { return name == "ObjectMeta" })
		}
		return nil, d.at(path...).errorf("a field of the %s has the wrong type; a name that looks like a number needs quotes", kind)
	}

	parsed, names := &declared{d, object.Ref{Kind: kind, Namespace: raw.GetNamespace(), Name: raw.GetName()}}, match.Objects
	if kind == object.Namespace {
		parsed.ref.Namespace, names = "", match.Namespaces
	}
	if names.Check(parsed.ref.Name) != nil {
		return nil, d.at("metadata", "name").errorf("the %s needs a name of lower-case letters, digits and hyphens", kind)
	}
	if parsed.ref.Namespace != "" && match.Namespaces.Check(parsed.ref.Namespace) != nil {
		return nil, d.at("metadata", "namespace").errorf("this is not a legal namespace name")
	}
	return parsed, nil
}

// stringMap is a field whose values must be strings.
type stringMap struct {
	path     []string
	keys     match.Names
	isBase64 bool
}

func stringMapsOf(kind object.Kind) []stringMap {
	return []stringMap{
		{path: []string{"metadata", "annotations"}, keys: match.AnnotationKeys},
		{path: []string{"metadata", "labels"}, keys: match.LabelKeys},
		{path: []string{"data"}, keys: match.DataKeys, isBase64: kind == object.Secret},
		{path: []string{"binaryData"}, keys: match.DataKeys, isBase64: true},
		{path: []string{"stringData"}, keys: match.DataKeys},
	}
}

// checkStringMaps finds the usual mistakes, for which the decoder would not name the key.
func checkStringMaps(d document, kind object.Kind) error {
	var whole unstructured.Unstructured
	if err := utiljson.Unmarshal(d.json, &whole.Object); err != nil {
		return d.at().errorf("a number in the %s is too large; put it in quotes", kind)
	}
	for _, field := range stringMapsOf(kind) {
		found, _, _ := unstructured.NestedFieldNoCopy(whole.Object, field.path...)
		values, isMap := found.(map[string]any)
		if found != nil && !isMap {
			return d.at(field.path...).errorf(`this field takes lines of the form "key: value"`)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if problem := field.problemWith(key, values[key]); problem != "" {
				return d.at(append(field.path, key)...).errorf("%s", problem)
			}
		}
	}
	return nil
}

func (m stringMap) problemWith(key string, value any) string {
	text, isString := value.(string)
	switch {
	case m.keys.Check(key) != nil:
		return "this is not a legal key"
	case value != nil && !isString:
		return "the value must be a string; put it in quotes"
	}
	if _, err := base64.StdEncoding.DecodeString(text); err != nil && m.isBase64 {
		return "the value is not base64; in a Secret, plain text goes under stringData"
	}
	return ""
}
