package dialect

import (
	"cmp"
	"strings"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// The marks are a stored format: every later release must read them.
const (
	managedByLabel = "app.kubernetes.io/managed-by"
	manager        = "keyferry"

	markPrefix       = "state.keyferry.io/"
	sourceMark       = markPrefix + "source"
	placeMark        = markPrefix + "place"
	dialectMark      = markPrefix + "dialect"
	policyMark       = markPrefix + "deletion-policy"
	delayMark        = markPrefix + "deletion-delay"
	missingDelayMark = markPrefix + "missing-source-delay"
	labelsMark       = markPrefix + "labels"
	annotationsMark  = markPrefix + "annotations"
	mergedKeysMark   = markPrefix + "merged-keys"
	pulledKeysMark   = markPrefix + "pulled-keys"
	filledMark       = markPrefix + "filled"
)

// Marks is what keyferry records on a copy.
type Marks struct {
	Source    object.Ref
	Dialect   Name
	Retention Retention
	// Labels and Annotations are the keys that came from the source.
	Labels, Annotations []string
	// Merged says that only Keys came from the source.
	Merged bool
	Keys   []string
}

func readMarks(r *reader) {
	annotations := r.meta.Annotations
	if keys, marked := annotations[pulledKeysMark]; marked {
		r.declared.pulledKeys = append([]string{}, match.Items(keys)...)
	}
	if !r.has(sourceMark) {
		return
	}
	source, err := parsePath(r.self.Kind, "")(annotations[sourceMark])
	if err != nil || source == r.self {
		return
	}
	marks := &Marks{
		Source:      source,
		Dialect:     Name(cmp.Or(annotations[dialectMark], string(native))),
		Retention:   readRetentionMarks(annotations),
		Labels:      match.Items(annotations[labelsMark]),
		Annotations: match.Items(annotations[annotationsMark]),
		Merged:      r.has(mergedKeysMark),
		Keys:        match.Items(annotations[mergedKeysMark]),
	}
	if annotations[placeMark] == r.self.Path() {
		r.declared.Copy = marks
	} else {
		r.declared.Clone = marks
	}
}

// readRetentionMarks takes a mark that cannot be read for Keep, so that no data is lost.
func readRetentionMarks(annotations map[string]string) Retention {
	readDelay := func(mark string) (Delay, error) {
		if text, stated := annotations[mark]; stated {
			return parseDelay(text)
		}
		return Delay{}, nil
	}
	policy, policyErr := parsePolicy(cmp.Or(annotations[policyMark], string(Delete)))
	delay, delayErr := readDelay(delayMark)
	missingSourceDelay, missingErr := readDelay(missingDelayMark)
	if cmp.Or(policyErr, delayErr, missingErr) != nil {
		return Retention{Policy: Keep}
	}
	return Retention{Policy: policy, Delay: delay, MissingSourceDelay: missingSourceDelay}
}

// Write sets the marks on the editable content of the copy that is named by place.
func (m *Marks) Write(content object.Content, place object.Ref) {
	set := func(key, value string, present bool) {
		if present {
			content.Annotations[key] = value
		} else {
			delete(content.Annotations, key)
		}
	}
	content.Labels[managedByLabel] = manager
	set(sourceMark, m.Source.Path(), true)
	set(placeMark, place.Path(), true)
	set(dialectMark, string(m.Dialect), true)
	set(policyMark, string(cmp.Or(m.Retention.Policy, Delete)), true)
	set(delayMark, m.Retention.Delay.Duration.String(), m.Retention.Delay.Stated)
	set(missingDelayMark, m.Retention.MissingSourceDelay.Duration.String(), m.Retention.MissingSourceDelay.Stated)
	set(labelsMark, strings.Join(m.Labels, ","), len(m.Labels) > 0)
	set(annotationsMark, strings.Join(m.Annotations, ","), len(m.Annotations) > 0)
	set(mergedKeysMark, strings.Join(m.Keys, ","), m.Merged)
}

// Erase removes from editable content the marks, and the labels and annotations that they list.
func (m *Marks) Erase(content object.Content) {
	for _, key := range m.Labels {
		delete(content.Labels, key)
	}
	for _, key := range m.Annotations {
		delete(content.Annotations, key)
	}
	EraseMarks(content)
}

// EraseMarks removes from editable content the marks of a copy, and nothing else.
func EraseMarks(content object.Content) {
	if content.Labels[managedByLabel] == manager {
		delete(content.Labels, managedByLabel)
	}
	for _, key := range []string{sourceMark, placeMark, dialectMark, policyMark, delayMark, missingDelayMark, labelsMark, annotationsMark, mergedKeysMark} {
		delete(content.Annotations, key)
	}
}

// WritePulledKeys records on editable content which of its keys were pulled.
func WritePulledKeys(content object.Content, keys []string) {
	content.Annotations[pulledKeysMark] = strings.Join(keys, ",")
}
