package fill

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/metrics"
)

// situation is all that bears on a target whose sources are usable.
type situation struct {
	target   *informers.Loaded
	requests []request
	// governed has the activities of the queue's Producers.
	governed annotations.Activity
	recalled Recalled
	lost     sources.Lost
	now      time.Time
}

func (s situation) inputs() []sources.Input {
	var inputs []sources.Input
	for _, r := range s.requests {
		inputs = append(inputs, r.inputs...)
	}
	return inputs
}

// wasFilled reports whether the target has had its first fill, which overwrites placeholders.
func (s situation) wasFilled() bool {
	return annotations.WasFilled(s.target.Content(), s.governed)
}

// request is one of the target's Fills, with its Producer and its sources.
type request struct {
	annotations.Fill
	producer Producer
	inputs   []sources.Input
}

// decision is what becomes of a target. It is written whole or not at all.
type decision struct {
	// content has only other marks if the target is blocked.
	content                      object.Content
	isBlocked, keepsDroppedRoots bool
	// produced is the keys that the Producers own.
	produced  object.Data
	why       string
	events    []plan.Event
	findings  []plan.Finding
	expiries  metrics.Gauges
	changesIn time.Duration
}

const marksDiffer = "the marks that say what keyferry has written are not current"

// decide is pure.
func decide(s situation) (*decision, error) {
	d := &decision{content: s.target.Content().Editable(), expiries: metrics.Gauges{}, why: marksDiffer}
	for _, r := range s.requests {
		if r.producer.Drops != nil {
			d.content.Data = d.content.Data.Without(r.producer.Drops(s.target)...)
		}
	}
	if len(d.content.Data) < len(s.target.Data) {
		d.why = "the target has keys that it is no longer to get"
	}
	var results []Result
	for _, r := range s.requests {
		before, own := d.content.Data, r.ownKeys(d.content)
		result, err := r.producer.Produce(Request{
			Target: s.target, Inputs: r.inputs, Data: before, Previous: before.Without(own.Keys()...), Recalled: s.recalled, Now: s.now,
		})
		if err != nil {
			return nil, err
		}
		d.findings = append(d.findings, result.Findings...)
		d.keepsDroppedRoots = d.keepsDroppedRoots || result.KeepsDroppedRoots
		d.expiries.AddAll(result.Expiries)
		d.changesIn = plan.Sooner(d.changesIn, result.ChangesIn)
		if result.Refusal != nil {
			return d.blocked(s.target, *result.Refusal, result.Mark), nil
		}
		result.Data = result.Data.For(s.target.Ref().Kind)
		if refusal := r.checkTakeOver(s, before, result); refusal != nil {
			return d.blocked(s.target, *refusal, nil), nil
		}
		results = append(results, d.add(s, r, own, result))
	}
	var origins annotations.Origins
	if s.governed&annotations.Pulling != 0 && s.target.Ref().Kind == object.Secret {
		for _, input := range s.inputs() {
			origins = append(origins, sources.OriginsOf(input.From)...)
		}
		// Two objects may fill different keys of each other.
		origins = slices.DeleteFunc(origins, func(origin annotations.Origin) bool { return origin.Ref == s.target.Ref() })
		origins.Write(d.content)
	}
	annotations.CountKeyRemoval(d.content, s.target.Content())
	annotations.DeferNewMarks(d.content, s.target.Content())
	if refusal := d.check(s, results, origins); refusal != nil {
		return d.blocked(s.target, *refusal, nil), nil
	}
	d.events = append(d.events, sources.FieldConflicts(s.target, d.content.Data)...)
	return d, nil
}

// add puts a result into the content, and returns the part of it that went in.
func (d *decision) add(s situation, r request, own object.Data, result Result) Result {
	before := d.content.Data
	if r.NamesKeys() {
		d.content.Data = own.With(result.Data)
		annotations.MarkWritten(d.content, r.Method, r.Keys)
	} else {
		result = d.mergeUnnamed(s, r, own, result)
	}
	if result.Mark != nil {
		result.Mark(d.content)
	}
	d.produced = d.produced.With(result.Data)
	if !maps.Equal(d.content.Data, before) {
		d.why, d.events = result.Why, append(d.events, result.Events...)
	}
	return result
}

// blocked takes back all that the Producers have made.
func (d *decision) blocked(target *informers.Loaded, refusal plan.Finding, mark func(object.Content)) *decision {
	d.findings, d.isBlocked = append(d.findings, refusal), true
	d.content, d.why, d.events = target.Content().Editable(), marksDiffer, nil
	if mark != nil {
		mark(d.content)
	}
	return d
}

// ownKeys returns the data that the request leaves in the target.
func (r request) ownKeys(content object.Content) object.Data {
	switch {
	case r.NamesKeys():
		return content.Data.Without(r.Keys...)
	case r.merges():
		return content.Data.Without(annotations.PulledKeys(content)...)
	}
	return object.Data{}
}

// hasWritten reports whether the target has data that the request has put there. Of a target whose data a pull replaces, that is any data.
func (r request) hasWritten(content object.Content) bool {
	return !content.Data.Without(r.ownKeys(content).Keys()...).IsBlank()
}

func (r request) merges() bool {
	return r.inputs[0].Pull.Merge
}

// mergeUnnamed puts in the keys that the sources happen to have, and returns the result less those that another Fill names.
func (d *decision) mergeUnnamed(s situation, r request, own object.Data, result Result) Result {
	target, subject := s.target, plan.About(s.target)
	for _, other := range target.Rules.Fills() {
		for _, key := range other.Keys {
			if _, conflicts := result.Data[key]; conflicts {
				result.Data = result.Data.Without(key)
				d.findings = append(d.findings, subject.Warning(plan.KeyConflict,
					"the %s and the %s both have the key %q, and only the %[2]s writes it; rename or exclude it in one of them", r.Method.Name, other.Method.Name, key))
			}
			if value, isWritten := d.content.Data[key]; isWritten {
				own[key] = value
			}
		}
	}
	taken, overwrites, conflicts := sources.SpareOwnKeys(subject, r.inputs[0].Source, own, result.Data, s.wasFilled())
	result.Data, result.Events, d.findings = taken, append(overwrites, result.Events...), append(d.findings, conflicts...)
	d.content.Data = own.With(result.Data)
	isTLS := func(input sources.Input) bool { return input.Object.Type == corev1.SecretTypeTLS }
	if target.Type == corev1.SecretTypeTLS && slices.ContainsFunc(r.inputs, isTLS) {
		d.content.Data = d.content.Data.WithTLSKeys()
	}
	if r.merges() {
		annotations.MarkWritten(d.content, r.Method, result.Data.Keys())
	}
	return result
}
