package lint

import (
	"fmt"
	"slices"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/template"
)

// keys returns the object's data without values. It is nil if the object may get keys that no file names.
func (s subject) keys() object.Data {
	names := slices.Clone(s.Keys)
	for _, fill := range s.review.Fills {
		if !fill.NamesKeys() {
			return nil
		}
		names = append(names, fill.Keys...)
	}
	// An object without any is there for another controller to fill.
	if len(names) == 0 || object.IsControlledType(s.Type) {
		return nil
	}
	data := object.Data{}
	for _, name := range names {
		data[name] = object.Value{}
	}
	return data
}

// exported returns the keys that pass the object's filters, or nil if those are not known.
func (s subject) exported() (object.Data, error) {
	data := s.keys()
	if data == nil {
		return nil, nil
	}
	return annotations.ApplyFilters(data, data, s.review.Rules.Filters...)
}

// checkFilters finds a filter that mistypes one of the object's keys.
func (s subject) checkFilters() []*manifest.Finding {
	if rules := s.review.Rules; rules == nil || !rules.HasRules() || rules.IsCopy() || s.HasPlaceholders() {
		return nil
	}
	if _, err := s.exported(); err != nil {
		return []*manifest.Finding{s.invalid(err)}
	}
	return nil
}

// checkKeysOf compares what the target takes by a link with what the source lets out. The link is one of that many.
func (s subject) checkKeysOf(source subject, link annotations.Link, links int) []*manifest.Finding {
	exported, err := source.exported()
	if err != nil {
		// checkFilters reports it on the source.
		return nil
	}
	if link.Filter != nil && exported != nil && links == 1 {
		if _, err := annotations.ApplyFilters(exported, exported, *link.Filter); err != nil {
			return []*manifest.Finding{s.invalid(err)}
		}
	}
	if link.Name == "" {
		return nil
	}
	return s.checkReferences(link.Name, func(key string) string {
		if _, exists := exported[key]; exists || exported == nil && len(annotations.InputsOf(key, source.review.Rules.Filters...)) > 0 {
			return ""
		}
		return fmt.Sprintf("%s (%s) does not have, or holds back with its key filter", source.ref, source.At())
	})
}

// checkOwnKeys is checkKeysOf for what a template reads of its own object.
func (s subject) checkOwnKeys() []*manifest.Finding {
	if s.review.Rules == nil || s.review.Rules.Parts().Template == nil {
		return nil
	}
	own := s.keys()
	return s.checkReferences(template.Self, func(key string) string {
		if _, exists := own[key]; exists || own == nil {
			return ""
		}
		return "the object does not have"
	})
}

func (s subject) checkReferences(name string, whyMissing func(key string) string) []*manifest.Finding {
	for _, reference := range s.review.Rules.Parts().Template.References() {
		if reference.Name != name {
			continue
		}
		if why := whyMissing(reference.Key); why != "" {
			message := fmt.Sprintf("%s in %s names a key that %s; add the key, or correct the template", reference, annotations.TemplateAnnotation, why)
			return []*manifest.Finding{s.says(annotations.TemplateAnnotation, manifest.Error, plan.TemplateFailed, message)}
		}
	}
	return nil
}
