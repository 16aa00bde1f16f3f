package annotations

import (
	"slices"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/template"
)

// Parts is what an object is built from, besides pulls and CA bundles. A field is empty unless a valid annotation asks for it.
type Parts struct {
	Template  *template.Template
	Generated []Generated
	// generation stands for the text of that annotation. It is empty without one.
	generation string
	Keystore   *Keystore
}

// Parts returns those that are in effect.
func (r *Rules) Parts() Parts {
	if r.parts == nil || r.IsCopy() {
		return Parts{}
	}
	return *r.parts
}

func (r *reader) parts() *Parts {
	if r.declared.parts == nil {
		r.declared.parts = &Parts{}
	}
	return r.declared.parts
}

// IsBuilt reports whether the object has all that its template, its generator, its keystore and a pull from several sources give it.
// A target with a single pull does not count, since it may have keys of its own to pass on meanwhile.
func (r *Rules) IsBuilt(content object.Content) bool {
	hasKeys := func(keys, marked []string, mayBeEmpty bool) bool {
		return !slices.ContainsFunc(keys, func(key string) bool {
			value, exists := content.Data[key]
			return !exists || value.Empty() && !mayBeEmpty || !slices.Contains(marked, key)
		})
	}
	isBuilt := !r.HasOwnError(Building)
	for _, fill := range r.Fills() {
		switch fill.Method {
		case ByPull:
			isBuilt = isBuilt && (len(fill.Links) == 1 || PulledKeys(content) != nil)
		case ByTemplate:
			isBuilt = isBuilt && hasKeys(fill.Keys, TemplateKeys(content), true)
		case ByGenerator:
			isBuilt = isBuilt && hasKeys(fill.Keys, GeneratedKeys(content), false)
		case ByKeystore:
			isBuilt = isBuilt && hasKeys(fill.Keys, fill.Keys, false)
		}
	}
	return isBuilt
}
