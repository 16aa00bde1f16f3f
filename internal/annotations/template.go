package annotations

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/template"
)

// ByTemplate makes keys from text and from the keys of named sources.
var ByTemplate = Method{Name: "template", Activity: Building}

func (r *Rules) fillByTemplate() *Fill {
	t := r.Parts().Template
	if t == nil {
		return nil
	}
	read := map[string][]string{}
	for _, reference := range t.References() {
		if !slices.Contains(read[reference.Name], reference.Key) {
			read[reference.Name] = append(read[reference.Name], reference.Key)
		}
	}
	fill := &Fill{Method: ByTemplate, Keys: t.Keys()}
	for _, pull := range r.Pulls() {
		if pull.name != "" {
			fill.Links = append(fill.Links, Link{Source: pull.Source, Name: pull.name, Key: AllKeys, References: read[pull.name], Pulls: []Pull{pull}})
			delete(read, pull.name)
		}
	}
	fill.Reads = slices.DeleteFunc(append(read[template.Self], read[template.Previous]...), func(key string) bool { return slices.Contains(fill.Keys, key) })
	return fill
}

// readTemplate comes after keyferry's own pulls and the generated keys have been read, and before any other dialect's.
func readTemplate(r *reader) {
	names := []string{template.Self}
	for _, pull := range r.declared.pulls {
		if pull.name != "" {
			names = append(names, pull.name)
		}
	}
	if len(names) > 1 && !r.has(templateKey) {
		r.addProblem(Pulling|Building, pullFromKey, fmt.Errorf("gives a source the name %q, so it only feeds a template; add %s, or take the name away", names[1], templateKey))
	}
	if len(names) > len(r.declared.pulls) && len(names) > 1 {
		r.addIneffective(pullKeysKey, "while every source has a name; the template says which keys are used")
	}
	t, isValid := read(r, Building, templateKey, template.Parse)
	if !isValid {
		return
	}
	r.parts().Template = t
	hasInvalidSources := r.has(pullFromKey) && len(r.declared.pulls) == 0
	keystore := strings.TrimSpace(r.meta.Annotations[keystoreKey])
	for _, reference := range t.References() {
		isGenerated := slices.ContainsFunc(r.parts().Generated, func(g Generated) bool { return g.Key == reference.Key })
		switch isKnown := slices.Contains(names, reference.Name) || hasInvalidSources; {
		case !isKnown && reference.Name == template.Previous:
			if !isGenerated {
				r.addProblem(Building, templateKey, fmt.Errorf("has %s, but %s has only the keys of %s; list the key there", reference, template.Previous, generateKey))
				return
			}
		case !isKnown:
			r.addProblem(Building, templateKey, fmt.Errorf("has %s, and knows only the names %s; name the source in %s, as in %s=namespace/object",
				reference, strings.Join(names, ", "), pullFromKey, reference.Name))
			return
		case reference.Name == template.Self && reference.Key == keystore:
			r.addProblem(Building, templateKey, fmt.Errorf("has %s, but the keystore is made after the template; pull it into another Secret, and put the template there", reference))
			return
		}
	}
}

// TemplateKeys returns the keys that a template last wrote into an object.
func TemplateKeys(content object.Content) []string {
	return match.Items(content.Annotations[templateKeysMark])
}

// KeysLeftByTemplate returns the keys that have left the template, and those that were pulled before every source had a name.
func (r *Rules) KeysLeftByTemplate(content object.Content) []string {
	left := TemplateKeys(content)
	if r.fillByPull() == nil && len(r.Pulls()) > 0 {
		left = append(left, PulledKeys(content)...)
	}
	kept := sets.New[string]()
	for _, fill := range r.Fills() {
		kept.Insert(fill.Keys...)
	}
	return slices.DeleteFunc(left, kept.Has)
}

// ErasePullMark removes from editable content the list of pulled keys, if every source has a name by now.
func (r *Rules) ErasePullMark(content object.Content) {
	if r.fillByPull() == nil && len(r.Pulls()) > 0 {
		delete(content.Annotations, pulledKeysMark)
	}
}
