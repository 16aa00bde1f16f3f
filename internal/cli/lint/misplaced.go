package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/plan"
)

// maxMisplaced bounds the work, and the output, for an object that is full of them.
const maxMisplaced = 20

// checkMisplaced finds the annotations that are where keyferry never looks. One that is also in the right place does no harm.
func (c Config) checkMisplaced(s subject) []*manifest.Finding {
	var findings []*manifest.Finding
	check := func(metadata manifest.Metadata, field string, values map[string]string, describe func(string, annotations.Usage) string) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if len(findings) == maxMisplaced {
				return
			}
			usage, isKnown := c.Dialects.UsageOf(key)
			if !isKnown {
				continue
			}
			if where := describe(key, usage); where != "" {
				message := fmt.Sprintf("%s has no effect %s; %s", key, where, s.remedy(usage))
				findings = append(findings, s.saysAt(s.At(metadata.PathOf(field, key)...), s.severityOf(usage), plan.MisplacedAnnotation, message))
			}
		}
	}
	unlessRight := func(where string) func(string, annotations.Usage) string {
		return func(key string, _ annotations.Usage) string {
			if _, isAlsoRight := s.Metadata.Annotations[key]; isAlsoRight {
				return ""
			}
			return where
		}
	}

	check(s.Metadata, "annotations", s.Metadata.Annotations, func(_ string, usage annotations.Usage) string {
		// The parser speaks of keyferry's own keys, and of all on a Secret or ConfigMap.
		if s.review != nil && (usage.IsNative || s.ref.HoldsData() || s.takes(usage)) {
			return ""
		}
		return "on " + s.Kind.WithArticle()
	})
	for _, metadata := range s.Elsewhere {
		check(metadata, "annotations", metadata.Annotations, func(key string, usage annotations.Usage) string {
			switch {
			case s.isMaker():
				return unlessRight("on the "+string(s.Kind)+" itself")(key, usage)
			case usage.IsReadOnPods && s.takes(usage):
				return ""
			}
			return unlessRight("under "+strings.Join(metadata.Path, "."))(key, usage)
		})
	}
	for _, metadata := range append(slices.Clone(s.Elsewhere), s.Metadata) {
		check(metadata, "labels", metadata.Labels, func(key string, usage annotations.Usage) string {
			// The daemon takes a label for invalid that contradicts the annotation.
			if s.review != nil && slices.ContainsFunc(s.review.Invalid, func(p *annotations.Problem) bool { return p.Label == key }) {
				return "as a label"
			}
			return unlessRight("as a label")(key, usage)
		})
	}
	return findings
}

// isMaker reports whether the object in the file only makes the one that keyferry reads.
func (s subject) isMaker() bool {
	return s.Kind != s.ref.Kind
}

func (s subject) takes(usage annotations.Usage) bool {
	return s.IsRead && slices.Contains(usage.Kinds, s.ref.Kind)
}

// severityOf leaves room for the other tool, which may read its annotation on a kind where keyferry does not.
func (s subject) severityOf(usage annotations.Usage) manifest.Severity {
	if usage.IsNative || s.takes(usage) {
		return manifest.Error
	}
	return manifest.Note
}

func (s subject) remedy(usage annotations.Usage) string {
	switch {
	case s.takes(usage):
		return "move it to " + strings.Join(s.Metadata.PathOf("annotations"), ".")
	case usage.IsReadOnPods && (s.Kind == "CronJob" || s.Kind == "Job"):
		return "each new Job reads the current data anyway, so remove it; it belongs on a " + usage.Describe()
	}
	return "it belongs on a " + usage.Describe()
}
