package manifest

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// fields is a JSON object from a file, so any of its values may have any type.
type fields map[string]any

// fieldsOf returns none for text that is no JSON object.
func fieldsOf(text []byte) fields {
	var whole map[string]any
	if utiljson.Unmarshal(text, &whole) != nil {
		return nil
	}
	return whole
}

func (f fields) json() []byte {
	text, err := json.Marshal(f)
	utilruntime.Must(err) // It came from JSON.
	return text
}

func (f fields) has(path ...string) bool {
	value, _, _ := unstructured.NestedFieldNoCopy(f, path...)
	return value != nil
}

// under returns the object at the path, not a copy, or nil.
func (f fields) under(path ...string) fields {
	value, _, _ := unstructured.NestedFieldNoCopy(f, path...)
	inner, _ := value.(map[string]any)
	return inner
}

func (f fields) text(path ...string) string {
	text, _, _ := unstructured.NestedString(f, path...)
	return text
}

func (f fields) names() []string {
	return slices.Sorted(maps.Keys(f))
}

// ensure is under, but adds the object if it is missing.
func (f fields) ensure(path ...string) fields {
	for _, name := range path {
		if f.under(name) == nil {
			f[name] = map[string]any{}
		}
		f = f.under(name)
	}
	return f
}
