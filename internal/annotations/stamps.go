package annotations

import (
	"maps"

	"github.com/keyferry/keyferry/internal/object"
)

// maxTimeLength is longer than any time that a predecessor writes.
const maxTimeLength = 64

// Stamps is the annotations that differ between the copies of one source. Without them, the copies can share their content.
type Stamps struct {
	// HasPlaceMark says that the object has keyferry's mark with its own namespace and name.
	HasPlaceMark bool
	// Time is nil unless a predecessor noted when it last wrote the object.
	Time *Annotation
}

// Annotation is a key with its value.
type Annotation struct {
	Key, Value string
}

// SplitStamps takes the stamps out of an object's annotations, which it does not change.
func SplitStamps(self object.Ref, annotations map[string]string) (stamps Stamps, rest map[string]string) {
	if annotations[placeMark] != self.Path() {
		return Stamps{}, annotations
	}
	stamps.HasPlaceMark, rest = true, maps.Clone(annotations)
	delete(rest, placeMark)
	for _, key := range []string{mittwaldTime, reflectorTime} {
		if time, stamped := rest[key]; stamped && len(time) <= maxTimeLength {
			stamps.Time = &Annotation{key, time}
			delete(rest, key)
			break
		}
	}
	return stamps, rest
}

// AddTo undoes SplitStamps. It does not change rest.
func (s Stamps) AddTo(rest map[string]string, self object.Ref) map[string]string {
	if !s.HasPlaceMark {
		return rest
	}
	annotations := maps.Clone(rest)
	annotations[placeMark] = self.Path()
	if s.Time != nil {
		annotations[s.Time.Key] = s.Time.Value
	}
	return annotations
}
