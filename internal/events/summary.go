package events

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// shown is how many of a kind are spelled out before the rest are counted.
const shown = 3

// examples is the number of some targets, and the first few of them.
type examples struct {
	first []object.Ref
	count int
}

// examplesOf counts each target once, and leaves out the zero Ref.
func examplesOf(targets []object.Ref) examples {
	var e examples
	for target := range sets.New(targets...) {
		e.add(target)
	}
	return e
}

func (e *examples) add(target object.Ref) {
	if target != (object.Ref{}) {
		e.merge(examples{first: []object.Ref{target}, count: 1})
	}
}

func (e *examples) merge(other examples) {
	e.count += other.count
	e.first = append(e.first, other.first...)
	slices.SortFunc(e.first, object.Ref.Compare)
	e.first = e.first[:min(shown, len(e.first))]
}

func (e examples) String() string {
	var paths []string
	for _, target := range e.first {
		paths = append(paths, target.Path())
	}
	return match.AndMore(paths, ", ", e.count-len(paths))
}

// Summarize says in one message what the findings say, whatever their order.
func Summarize(findings []plan.Finding) string {
	targets := map[string][]object.Ref{}
	for _, finding := range findings {
		targets[finding.Message] = append(targets[finding.Message], finding.Target)
	}
	byMessage := map[string]examples{}
	for message := range targets {
		byMessage[message] = examplesOf(targets[message])
	}
	return summarize(byMessage)
}

func summarize(byMessage map[string]examples) string {
	var sentences []string
	for _, message := range slices.Sorted(maps.Keys(byMessage)) {
		if targets := byMessage[message]; targets.count > 0 {
			message = targets.String() + ": " + message
		}
		sentences = append(sentences, message)
	}
	return match.Abridge(sentences, " | ", shown)
}
