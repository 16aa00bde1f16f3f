package annotations

import (
	"maps"
	"slices"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Predecessor is another tool's marks on a copy that it pushed.
type Predecessor struct {
	Dialect Dialect
	// Source is zero if the marks name none.
	Source object.Ref

	// keysMark lists what the tool wrote into a merged copy.
	keysMark                        string
	copiedLabels, copiedAnnotations bool
	marks                           []string
	// marksSourcesToo is for a tool that leaves the same marks on sources and pull targets.
	marksSourcesToo bool
}

func (p Predecessor) writtenIn() Dialect { return p.Dialect }

// Keys returns the keys that the tool wrote into a merged copy with that content.
func (p Predecessor) Keys(content object.Content) []string {
	return match.Items(content.Annotations[p.keysMark])
}

// NamesSource reports whether the marks say which source the copy came from.
func (p Predecessor) NamesSource() bool {
	return p.Source != object.Ref{}
}

// RemoveCopiedOwnerKeys removes from editable content what the old tool copied and keyferry
// withholds, such as the labels by which Argo CD claims an object. The tool's marks stay.
func (p Predecessor) RemoveCopiedOwnerKeys(content object.Content) {
	wronglyCopied := func(key, _ string) bool { return isWithheld(key) && !slices.Contains(p.marks, key) }
	if p.copiedLabels {
		maps.DeleteFunc(content.Labels, wronglyCopied)
	}
	if p.copiedAnnotations {
		maps.DeleteFunc(content.Annotations, wronglyCopied)
	}
}

// ErasePredecessorMarks removes from editable content all that shows the object to be another tool's copy.
func (r *Rules) ErasePredecessorMarks(content object.Content) {
	for _, p := range r.predecessors {
		for _, key := range p.marks {
			delete(content.Labels, key)
			delete(content.Annotations, key)
		}
	}
}
