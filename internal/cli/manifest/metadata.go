package manifest

import (
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/match"
)

const (
	annotationsField = "annotations"
	labelsField      = "labels"
)

// maxKeyLength is the API server's limit for a prefix, a slash and a name.
const maxKeyLength = 253 + 1 + 63

// Metadata is the labels and annotations at one place in a document.
type Metadata struct {
	Path                []string
	Labels, Annotations map[string]string
}

// PathOf returns the path of "labels" or "annotations", or of a key in one of them.
func (m Metadata) PathOf(below ...string) []string {
	return slices.Concat(m.Path, below)
}

// readMetadata reads the Metadata at own, and Elsewhere at the other paths.
func (d *Declared) readMetadata(whole fields, own []string, others ...[]string) (broken *Finding) {
	d.Metadata, broken = d.metadataAt(whole, own)
	for _, path := range others {
		if broken == nil && whole.has(path...) {
			var m Metadata
			m, broken = d.metadataAt(whole, path)
			d.Elsewhere = append(d.Elsewhere, m)
		}
	}
	return broken
}

// metadataAt finds fault only with what bears on keyferry's annotations.
func (d *Declared) metadataAt(whole fields, path []string) (Metadata, *Finding) {
	m := Metadata{Path: path, Labels: map[string]string{}, Annotations: map[string]string{}}
	meta := whole.under(path...)
	for _, name := range meta.names() {
		isMisspelt := name != annotationsField && match.WithinEdits(strings.ToLower(name), annotationsField, 2) && slices.ContainsFunc(meta.under(name).names(), annotations.IsRule)
		if isMisspelt || annotations.IsRule(name) {
			return m, d.at(m.PathOf(name)...).invalid("metadata has no such field; annotations go under the field annotations, one level further in")
		}
	}
	for field, into := range map[string]map[string]string{labelsField: m.Labels, annotationsField: m.Annotations} {
		for key, value := range meta.under(field) {
			if len(key) > maxKeyLength {
				return m, d.at(m.PathOf(field, key)...).invalid("this is not a legal key")
			}
			text, isString := value.(string)
			if !isString && value != nil && annotations.IsRule(key) {
				return m, d.at(m.PathOf(field, key)...).invalid("the value must be a string; put it in quotes")
			}
			into[key] = text
		}
	}
	return m, nil
}

// LineOf returns the line of an annotation, which may be on a pod template. If the object has no such key, it returns the object's line.
func (d *Declared) LineOf(annotation string) Location {
	for _, m := range slices.Concat([]Metadata{d.Metadata}, d.Elsewhere) {
		if _, isThere := m.Annotations[annotation]; isThere {
			return d.at(m.PathOf(annotationsField, annotation)...)
		}
	}
	return d.at()
}

// IsPlaceholder reports whether another tool will replace the annotation's value.
func (d *Declared) IsPlaceholder(key string) bool {
	value := d.Metadata.Annotations[key]
	return placeholder.MatchString(value) || d.maker != nil && d.maker.rendersMetadata && hasTemplateSigns([]byte(value))
}

// HasPlaceholders reports whether that is so for any of keyferry's annotations.
func (d *Declared) HasPlaceholders() bool {
	for key := range d.Metadata.Annotations {
		if annotations.IsRule(key) && d.IsPlaceholder(key) {
			return true
		}
	}
	return false
}
