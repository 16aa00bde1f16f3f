package annotations

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// This file has the marks that say which keys of a target are keyferry's. Every other key is the owner's.

// methodMark is a mark that belongs to a Method, and goes when the object no longer asks for that Method.
type methodMark struct {
	key    string
	method Method
	// listsKeys says that the mark has the keys that the Method wrote.
	listsKeys bool
	isAsked   func(*Rules) bool
}

func asksToPull(r *Rules) bool     { return len(r.pulls) > 0 }
func asksToGenerate(r *Rules) bool { return len(r.Parts().Generated) > 0 }

// The dialects that are off count as asking, since a change of flags must lose nothing.
var methodMarks = []methodMark{
	{pulledKeysMark, ByPull, true, asksToPull},
	{generatedInMark, ByPull, false, asksToPull},
	{generatedKeysMark, ByGenerator, false, asksToGenerate},
	{generationMark, ByGenerator, false, asksToGenerate},
	{injectedKeysMark, ByInjection, true, func(r *Rules) bool { return r.injection.in(append(AllDialects(), openShift)) != nil }},
	{templateKeysMark, ByTemplate, true, func(r *Rules) bool { return r.Parts().Template != nil }},
	{keystoreKeyMark, ByKeystore, true, func(r *Rules) bool { return r.Parts().Keystore != nil }},
}

// findLeftMarks returns the activities of the Methods whose marks have outlasted their annotations. An invalid annotation may be any of those.
func (r *Rules) findLeftMarks(annotations map[string]string) (left Activity) {
	mayAsk := func(p problem) bool { return p.activity&Filling != 0 || p.unknownKey }
	if r.IsCopy() || r.Clone != nil || slices.ContainsFunc(r.diagnostics.problems, mayAsk) {
		return 0
	}
	for _, mark := range methodMarks {
		if _, isSet := annotations[mark.key]; isSet && !mark.isAsked(r) {
			left |= mark.method.Activity
		}
	}
	return left
}

// HasLeftMarks reports whether the object has a mark of one of these activities, and no longer the annotation that led to it.
func (r *Rules) HasLeftMarks(activity Activity) bool {
	return r.leftMarks&activity != 0
}

// EraseLeftMarks removes those marks from editable content. The keys that they list are then the owner's.
func (r *Rules) EraseLeftMarks(content object.Content, activity Activity) {
	for _, mark := range methodMarks {
		if mark.method.Activity&activity != 0 && !mark.isAsked(r) {
			delete(content.Annotations, mark.key)
		}
	}
}

// MarkWritten records on editable content the keys that a Method has written.
func MarkWritten(content object.Content, method Method, keys []string) {
	for _, mark := range methodMarks {
		if mark.method == method && mark.listsKeys {
			content.Annotations[mark.key] = strings.Join(slices.Sorted(slices.Values(keys)), ",")
		}
	}
}

// WrittenKeys returns those whose values keyferry has put there and can make again. Generated values are not among them.
func WrittenKeys(content object.Content) sets.Set[string] {
	keys := sets.New(PulledKeys(content)...)
	for _, mark := range methodMarks {
		if mark.listsKeys {
			keys.Insert(match.Items(content.Annotations[mark.key])...)
		}
	}
	return keys
}

// WasFilled reports whether any Method of these activities has filled the object before.
func WasFilled(content object.Content, activity Activity) bool {
	return slices.ContainsFunc(methodMarks, func(mark methodMark) bool {
		_, isSet := content.Annotations[mark.key]
		return isSet && mark.method.Activity&activity != 0
	})
}

// DeferNewMarks takes out of editable content the marks that no release wrote, if they are all that it adds. They come with the next write instead, so an upgrade rewrites nothing for them.
func DeferNewMarks(content, before object.Content) {
	var added []string
	for _, key := range []string{generatedInMark, injectedKeysMark, keystoreKeyMark} {
		if _, wasSet := before.Annotations[key]; !wasSet && content.Annotations[key] != "" {
			added = append(added, key)
		}
	}
	if len(added) == 0 || !maps.Equal(content.Data, before.Data) {
		return
	}
	isAdded := func(key, _ string) bool { return slices.Contains(added, key) }
	without := content.Editable()
	if maps.DeleteFunc(without.Annotations, isAdded); without.Equal(before) {
		maps.DeleteFunc(content.Annotations, isAdded)
	}
}
