package replication

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/source"
)

// copyOf decides how the target becomes a copy of from, taking it over from a predecessor if one is given.
func copyOf(s situation, from *informers.Object, push dialect.Push, predecessor *dialect.Predecessor) decision {
	var present object.Content
	if s.current != nil {
		present = s.current.Content()
	}
	content := present.Editable()
	previous := previousMarks(s)
	if previous != nil {
		previous.Erase(content)
	}
	if predecessor != nil {
		predecessor.Disinherit(content)
	}

	// A merged copy keeps its own keys even when its source moves on to a dialect that does not merge.
	var own object.Data
	if push.Merge || previous != nil {
		own = ownKeys(present.Data, previous, predecessor)
	}
	content.Type, content.Data = payloadOf(from, present.Data.Without(own.Keys()...))
	own = own.Without(content.Data.Keys()...)
	marks := dialect.Marks{
		Source:      from.Ref(),
		Dialect:     push.Dialect,
		Retention:   from.Rules.Retention,
		Labels:      copySelected(content.Labels, from.Labels, push.CopiesLabel),
		Annotations: copySelected(content.Annotations, from.Annotations, push.CopiesAnnotation),
		Merged:      push.Merge || len(own) > 0,
		Keys:        content.Data.Keys(),
	}
	marks.Stamp(content, s.target)

	if marks.Merged && s.current != nil {
		content.Data = own.With(content.Data)
		if len(own) > 0 || content.Data.Fits(present.Type) == nil {
			content.Type = present.Type
		}
	}
	return chooseAction(s, decision{source: plan.About(from), content: content, intent: plan.IntentOf(string(from.UID), from.ResourceVersion)}, own)
}

// chooseAction finds the write that gives the target the decision's content, of which own is not the source's.
func chooseAction(s situation, d decision, own object.Data) decision {
	switch content := d.content; {
	case s.current == nil:
		d.action = plan.Create
	case content.Equal(s.current.Content()):
		d.action = plan.InSync
	case content.Data.Fits(content.Type) != nil:
		return leave(d.source.Warning(plan.TypeMismatch,
			"the copy has keys of its own and keeps its type, but %v; delete the copy", content.Data.Fits(content.Type)).For(s.target))
	case content.Type != s.current.Type, s.current.Immutable && !maps.Equal(content.Data, s.current.Data):
		return replace(s, d, own)
	case s.marks() == nil:
		d.action = plan.Adopt
	default:
		d.action = plan.Update
	}
	return d
}

func replace(s situation, d decision, own object.Data) decision {
	switch {
	case s.current.Deleting():
		return leave(d.source.Note(plan.Waiting, "the old copy is being deleted, and has finalizers").For(s.target))
	case len(own) > 0:
		// A crash between the delete and the create would lose them.
		return leave(d.source.Warning(plan.ImmutableTarget, "the copy is immutable and has keys of its own; save those and delete it").For(s.target))
	}
	d.action = plan.Replace
	return d
}

func previousMarks(s situation) *dialect.Marks {
	switch {
	case s.current == nil:
		return nil
	case s.current.Rules.Clone != nil:
		return s.current.Rules.Clone
	}
	return s.marks()
}

// ownKeys returns what did not come into a copy from its source.
func ownKeys(present object.Data, marks *dialect.Marks, predecessor *dialect.Predecessor) object.Data {
	switch {
	case marks != nil && marks.Merged:
		return present.Without(marks.Keys...)
	case marks == nil && predecessor != nil:
		return present.Without(predecessor.Keys...)
	}
	return nil
}

// payloadOf returns the type and data of a copy of a source that is without fault.
func payloadOf(from *informers.Object, copiedBefore object.Data) (corev1.SecretType, object.Data) {
	exported, _ := source.Export(from)
	data := source.KeepBundle(from, exported, copiedBefore)
	switch {
	case data.Fits(from.Type) == nil:
		return from.Type, data
	case from.Type == corev1.SecretTypeTLS:
		return from.Type, data.WithTLSKeys()
	}
	return corev1.SecretTypeOpaque, data
}

// copySelected returns the keys that it copied, in order.
func copySelected(to, from map[string]string, selected func(key string) bool) []string {
	var keys []string
	for key, value := range from {
		if selected(key) {
			to[key], keys = value, append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
