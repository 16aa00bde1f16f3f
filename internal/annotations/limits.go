package annotations

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
)

// The rules of every object stay in memory, and any tenant can write any annotation. docs/annotations.md states these limits.
const (
	// maxRulesSize is for all the annotations of one object once they are parsed, in bytes.
	maxRulesSize = 64 << 10
	// maxSelectorLength is in characters.
	maxSelectorLength = 4096
	// maxCASources bounds the objects that one bundle depends on.
	maxCASources = 100
	// maxPullSources does the same for a pull or a template.
	maxPullSources = 20
	// maxGenerated is for the keys of one Secret.
	maxGenerated = 100
	// costlyRulesSize is the size from which matching many namespaces against the rules is heavy work.
	costlyRulesSize = 4 << 10
)

// What parsed values hold, in bytes. Those that are indexed include the entry in the index.
const (
	valueSize       = 128
	requirementSize = 192
	labelValueSize  = 48
	caSourceSize    = 448
	hostSize        = 64
)

// sizeOf is about how many bytes a value that was parsed from text holds.
func sizeOf[T any](parsed T, text string) int {
	switch value := any(parsed).(type) {
	case interface{ Size() int }:
		return value.Size()
	case labels.Selector:
		return sizeOfSelector(value) + len(text)
	case []CASource:
		return sizeOfCASources(value)
	case []Pull:
		return caSourceSize*len(value) + 3*len(text)
	case []Generated:
		return valueSize*len(value) + len(text)
	case []string:
		return hostSize*len(value) + len(text)
	}
	return valueSize + len(text)
}

func sizeOfCASources(sources []CASource) int {
	size := 0
	for _, from := range sources {
		size += caSourceSize + 3*len(from.Source.Path()) + len(from.Key)
	}
	return size
}

func sizeOfSelector(selector labels.Selector) int {
	size := 0
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		size += requirementSize + labelValueSize*len(requirement.ValuesUnsorted())
	}
	return size
}

// reserve makes room for a parsed value among the object's rules.
func (r *reader) reserve(size int) error {
	if total := r.declared.size + size; total > maxRulesSize {
		return fmt.Errorf("brings the object's annotations to %d KiB once parsed, and the limit is %d KiB; use fewer names, or shorter patterns",
			(total+1023)>>10, maxRulesSize>>10)
	}
	r.declared.size += size
	return nil
}

// IsCostly reports whether the rules are so large that matching them against many namespaces is heavy work.
func (r *Rules) IsCostly() bool {
	return r.size > costlyRulesSize
}
