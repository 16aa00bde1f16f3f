package fill

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/data/source"
	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/loaded"
	"github.com/keyferry/keyferry/internal/watch/payload"
)

// situation is all that bears on a target whose sources are usable.
type situation struct {
	target   *loaded.Object
	requests []request
	recalled object.Data
	now      time.Time
}

// request is one of the target's Fills, with its Producer and its sources.
type request struct {
	dialect.Fill
	producer Producer
	inputs   []source.Input
}

// decision is what becomes of a target. It is written whole or not at all.
type decision struct {
	// content counts only if the target is not blocked.
	content   object.Content
	isBlocked bool
	// produced is the keys that the Producers own.
	produced  object.Data
	why       string
	events    []plan.Event
	findings  []plan.Finding
	expiries  plan.Expiries
	changesIn time.Duration
}

// decide is pure.
func decide(s situation) (*decision, error) {
	d := &decision{content: s.target.Content().Editable(), expiries: plan.Expiries{}, why: "the mark that lists the pulled keys is not current"}
	for _, r := range s.requests {
		before, own := d.content.Data, r.ownKeys(d.content)
		result, err := r.producer.Produce(Request{Target: s.target, Inputs: r.inputs, Previous: before.Without(own.Keys()...).With(s.recalled), Now: s.now})
		if err != nil {
			return nil, err
		}
		d.findings = append(d.findings, result.Findings...)
		d.findings = append(d.findings, r.unordered(s.target)...)
		d.expiries.AddAll(result.Expiries)
		d.changesIn = plan.Sooner(d.changesIn, result.ChangesIn)
		if r.NamesKeys() {
			d.content.Data = own.With(result.Data)
		} else {
			result = d.mergeUnnamed(s.target, r, own, result)
		}
		d.produced = d.produced.With(result.Data)
		if !maps.Equal(d.content.Data, before) {
			d.why, d.events = result.Why, append(d.events, result.Events...)
		}
		refusal := checkWritable(s.target, d.content, r, result)
		if refusal == nil && !r.NamesKeys() {
			var holdsFor time.Duration
			refusal, holdsFor = source.KeepGoodPair(r.inputs[0].Object, s.target.Ref(), before, d.content.Data, s.now)
			d.changesIn = plan.Sooner(d.changesIn, holdsFor)
		}
		if refusal != nil {
			d.findings, d.isBlocked = append(d.findings, *refusal), true
			break
		}
	}
	dialect.CountKeyRemoval(d.content, s.target.Content())
	d.events = append(d.events, source.FieldConflicts(s.target, d.content.Data)...)
	return d, nil
}

// ownKeys returns the data that the request leaves in the target.
func (r request) ownKeys(content object.Content) object.Data {
	switch {
	case r.NamesKeys():
		return content.Data.Without(r.Keys...)
	case r.merges():
		return content.Data.Without(dialect.PulledKeys(content)...)
	}
	return object.Data{}
}

// unordered returns a note for each source whose waves the target is no part of.
func (r request) unordered(target *loaded.Object) []plan.Finding {
	var notes []plan.Finding
	for _, input := range r.inputs {
		if input.Object.Rules.Waves != nil {
			notes = append(notes, plan.About(input.Object).Note(plan.NotOrdered,
				"the target gets a new value at once, since keyferry.io/rollout-order orders only copies; to put it in a wave, push to its namespace").For(target.Ref()))
		}
	}
	return notes
}

func (r request) merges() bool {
	return r.inputs[0].Pull.Merge
}

// mergeUnnamed puts in the keys that the sources happen to have, and returns the result less those that another Fill names.
func (d *decision) mergeUnnamed(target *loaded.Object, r request, own object.Data, result Result) Result {
	subject := plan.About(target)
	for _, other := range target.Rules.Fills() {
		for _, key := range other.Keys {
			if _, conflicts := result.Data[key]; conflicts {
				result.Data = result.Data.Without(key)
				d.findings = append(d.findings, subject.Warning(plan.KeyConflict,
					"the %s and the %s both have the key %q, and only the %[2]s writes it; rename or exclude it in one of them", r.Writer.Name, other.Writer.Name, key))
			}
			if value, isWritten := d.content.Data[key]; isWritten {
				own[key] = value
			}
		}
	}
	result.Events = slices.Concat(source.OverwriteWarning(subject, r.inputs[0].Source, own, result.Data), result.Events)
	d.content.Data = own.With(result.Data)
	isTLS := func(input source.Input) bool { return input.Object.Type == corev1.SecretTypeTLS }
	if target.Type == corev1.SecretTypeTLS && slices.ContainsFunc(r.inputs, isTLS) {
		d.content.Data = d.content.Data.WithTLSKeys()
	}
	if r.merges() {
		dialect.WritePulledKeys(d.content, result.Data.Keys())
	}
	return result
}

// checkWritable says why the API server would refuse the content, or returns nil.
func checkWritable(target *loaded.Object, content object.Content, r request, result Result) *plan.Finding {
	subject := plan.About(target)
	switch tooLarge, misfit := payload.CheckSize(content), content.Data.Fits(content.Type); {
	case tooLarge != nil:
		return new(subject.TooLarge(tooLarge))
	case misfit != nil && r.NamesKeys():
		return new(subject.Warning(plan.TypeMismatch, "%s does not fit under that key, since %v; choose another key", result.Name, misfit))
	case misfit != nil:
		return new(subject.Warning(plan.TypeMismatch, "%s does not fit, since %v; create the target again with the source's type", result.Name, misfit))
	case target.Immutable && !maps.Equal(content.Data, target.Data):
		return new(subject.Immutable())
	}
	return nil
}
