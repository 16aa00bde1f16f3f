package fill

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
)

// This file says why a target must not get what the Producers have made. It is pure.

// checkTakeOver refuses a result that would overwrite a value of the owner's under a key that an annotation names. The generator overwrites only what its history has.
func (r request) checkTakeOver(s situation, present object.Data, result Result) *plan.Finding {
	if !s.wasFilled() || r.Method == annotations.ByGenerator {
		return nil
	}
	written := annotations.WrittenKeys(s.target.Content())
	for _, key := range r.Keys {
		value := present[key]
		if !value.Empty() && value != result.Data[key] && !written.Has(key) && !s.isReplacedByPull() && (r.producer.Made == nil || !r.producer.Made(value)) {
			return new(plan.About(s.target).Warning(plan.KeyConflict,
				"the data stays as it is, since the %s would overwrite the object's own value under the key %q; remove that key from the object, or give the %[1]s another", r.Method.Name, key))
		}
	}
	return nil
}

// isReplacedByPull reports whether the target asks for a pull that leaves it no keys of its own.
func (s situation) isReplacedByPull() bool {
	return slices.ContainsFunc(s.requests, func(r request) bool { return !r.NamesKeys() && !r.merges() })
}

// check judges the finished target, since one Producer may supply a certificate and another its key.
func (d *decision) check(s situation, results []Result, origins annotations.Origins) *plan.Finding {
	target, subject, next := s.target, plan.About(s.target), d.content
	switch tooLarge, misfit := content.CheckSize(next), next.Data.Fits(next.Type); {
	case tooLarge != nil:
		return new(subject.TooLarge(tooLarge))
	case misfit != nil:
		culprit := lastWith(results, corev1.DockerConfigJsonKey, corev1.DockerConfigKey, corev1.SSHAuthPrivateKey)
		return new(subject.Warning(plan.TypeMismatch, "%s does not fit, since %v; %s", culprit.Name, misfit, cmp.Or(culprit.Remedy, "choose another key")))
	case target.Immutable && !maps.Equal(next.Data, target.Data):
		return new(subject.Immutable())
	}
	if from := lastWith(results, corev1.TLSCertKey, corev1.TLSPrivateKeyKey).PairFrom; from != nil {
		if refusal, holdsFor := sources.KeepGoodPair(from, target.Ref(), target.Data, next.Data, s.now); refusal != nil {
			d.changesIn = plan.Sooner(d.changesIn, holdsFor)
			return refusal
		}
	}
	kept := next.Data
	for _, result := range results {
		for _, key := range result.Hollow {
			if next.Data[key] != target.Data[key] {
				kept = kept.Without(key)
			}
		}
	}
	return s.lost.Refuse(subject, origins, target.Data, kept)
}

// lastWith returns the result that has written the first of the keys that any has, or else the first result.
func lastWith(results []Result, keys ...string) Result {
	for _, key := range keys {
		for _, result := range slices.Backward(results) {
			if _, has := result.Data[key]; has {
				return result
			}
		}
	}
	return results[0]
}
