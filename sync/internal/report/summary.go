package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/plan"
)

// shown is how many of a kind are spelled out before the rest are counted.
const shown = 3

// Summarize says in one message what the findings say, whatever their order.
func Summarize(findings []plan.Finding) string {
	targets := map[string][]object.Ref{}
	for _, finding := range findings {
		targets[finding.Message] = append(targets[finding.Message], finding.Target)
	}
	var sentences []string
	for _, message := range slices.Sorted(maps.Keys(targets)) {
		if names := enumerate(targets[message]); names != "" {
			message = names + ": " + message
		}
		sentences = append(sentences, message)
	}
	return abridge(sentences, " | ")
}

// enumerate names the first few targets.
func enumerate(targets []object.Ref) string {
	var paths []string
	for _, target := range slices.Compact(slices.SortedFunc(slices.Values(targets), object.Ref.Compare)) {
		if target != (object.Ref{}) {
			paths = append(paths, target.Path())
		}
	}
	return abridge(paths, ", ")
}

func abridge(items []string, separator string) string {
	if len(items) <= shown {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], separator), len(items)-shown)
}
