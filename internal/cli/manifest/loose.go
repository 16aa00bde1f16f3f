package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/plan"
)

// maxLoose bounds the maps that are kept of one document, since finding the line of each takes a pass over its neighbours.
const maxLoose = 1000

// LooseAnnotations is a map with keys of some dialect, which a chart or an operator will put on an object that the files do not show.
type LooseAnnotations struct {
	// Values has only the keys that are of a dialect, or look like a slip for one.
	Values map[string]string
	position
	path []string
}

// LineOf returns the line of a key.
func (l *LooseAnnotations) LineOf(key string) Location {
	return l.at(append(slices.Clone(l.path), key)...)
}

// IsPlaceholder reports whether another tool may replace the value. Many charts render their values as templates.
func (l *LooseAnnotations) IsPlaceholder(key string) bool {
	return placeholder.MatchString(l.Values[key]) || hasTemplateSigns([]byte(l.Values[key]))
}

// mayHaveAnnotation spares most files that are no manifests from being parsed.
var mayHaveAnnotation = regexp.MustCompile(`/[\w.-]+["']?[ \t]*:`).Match

// embeddedValues are the fields in which Argo CD and Flux keep a chart's values as text.
var embeddedValues = []string{"values", "values.yaml"}

// addLoose looks at every map in a document.
func (t *parsedText) addLoose(d document, whole fields) {
	before := len(t.Loose)
	t.walkLoose(d.position, nil, map[string]any(whole), before+maxLoose+1)
	if len(t.Loose) > before+maxLoose {
		t.Loose = t.Loose[:before+maxLoose]
		t.Findings = append(t.Findings, d.at().Says(Note, plan.LimitExceeded, "only the first %d maps with annotations in this document are checked", maxLoose))
	}
}

// walkLoose stops when there are limit maps. It reuses the memory of path.
func (t *parsedText) walkLoose(at position, path []string, value any, limit int) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			t.walkLoose(at, append(path, strconv.Itoa(i)), item, limit)
		}
	case map[string]any:
		found := map[string]string{}
		for _, key := range fields(value).names() {
			switch inner := value[key].(type) {
			case string, bool, int64, float64:
				if _, isMeant := annotations.KindMeantBy(key); isMeant {
					found[key] = fmt.Sprint(inner)
				}
			}
			t.walkLoose(at, append(path, key), value[key], limit)
		}
		if len(found) > 0 && len(t.Loose) < limit {
			t.Loose = append(t.Loose, &LooseAnnotations{Values: found, position: at, path: slices.Clone(path)})
		}
	case string:
		if len(path) > 0 && slices.Contains(embeddedValues, path[len(path)-1]) && !at.isEmbedded && mayHaveAnnotation([]byte(value)) {
			// The text of a block begins on the line after its key.
			start := at.at(path...)
			start.Line++
			if inner, broken := fromYAML([]byte(value), start); broken == nil {
				inner.isEmbedded = true
				t.walkLoose(inner.position, nil, map[string]any(fieldsOf(inner.json)), limit)
			}
		}
	}
}
