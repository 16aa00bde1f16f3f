package injection

import (
	"crypto/x509"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/certs"
	"github.com/keyferry/keyferry/sync/internal/loaded"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/source"
)

// resolvedSource is one source of a bundle, with the object that it names.
type resolvedSource struct {
	dialect.CASource
	isServiceCA bool
	// object is nil both when it is missing and when it does not consent.
	object  *loaded.Object
	refusal *plan.Finding
	inCycle bool
	// reliesOnPull says that the consent is allow-pull or grant-pull.
	reliesOnPull bool
}

// decision is what becomes of a target's bundle.
type decision struct {
	// bundle is empty if the present one stays.
	bundle   object.Value
	findings []plan.Finding
	// nextExpiry is how long until the first certificate that is kept by ca-overlap expires.
	nextExpiry time.Duration
}

func decide(target *loaded.Object, sources []resolvedSource, now time.Time) decision {
	var d decision
	var bundles []certs.Bundle
	for _, s := range sources {
		bundle, refusal := s.read(plan.About(target))
		if refusal != nil {
			d.findings = append(d.findings, *refusal)
		}
		bundles = append(bundles, bundle)
	}
	if len(d.findings) > 0 {
		return d
	}

	d.findings = wideConsents(target.Ref(), sources)
	injection := target.Rules.Injection()
	present := target.Data[injection.Key]
	bundle := certs.Join(bundles...)
	if injection.Overlap {
		unexpired := slices.DeleteFunc(certs.Salvage(present.Reveal()), func(c *x509.Certificate) bool { return !now.Before(c.NotAfter) })
		current := len(bundle)
		bundle = certs.Join(bundle, unexpired)
		if len(bundle) > current {
			d.nextExpiry = bundle[current:].Expiry().Sub(now)
		}
	}
	exported, _ := source.Export(sources[0].object)
	wanted := object.NewValue(bundle.PEM(exported[sources[0].Key].Reveal()))
	if target.Immutable && wanted != present {
		d.findings = append(d.findings, plan.About(target).Immutable())
		return d
	}
	d.bundle = wanted
	return d
}

// wideConsents returns a note for each Secret whose consent would let more leave than the bundle takes from it.
func wideConsents(target object.Ref, sources []resolvedSource) []plan.Finding {
	taken := map[*loaded.Object]sets.Set[string]{}
	for _, s := range sources {
		if s.reliesOnPull && s.Source.Kind == object.Secret {
			taken[s.object] = taken[s.object].Union(sets.New(s.Key))
		}
	}
	var notes []plan.Finding
	for secret, keys := range taken {
		if exported, _ := source.Export(secret); len(exported) > len(keys) {
			notes = append(notes, plan.About(secret).Note(plan.WideConsent,
				"the injection relies on a consent to pull, so a Secret of the same name could pull all the keys; use keyferry.io/allow-inject or keyferry.io/grant-inject instead").For(target))
		}
	}
	return notes
}

func (s resolvedSource) read(subject plan.Subject) (certs.Bundle, *plan.Finding) {
	switch {
	case s.object == nil && s.isServiceCA:
		return nil, new(subject.Warning(plan.SourceUnavailable,
			"the service CA, %s, does not exist or is a copy; create it, or set --ca-namespace and --ca-secret", s.Source))
	case s.object == nil:
		return nil, s.refusal
	case s.inCycle:
		return nil, new(subject.Cycle(s.Source))
	}
	parsers, err := bundlesOf(s.object)
	parse, found := parsers[s.Key]
	if err == nil && !found {
		err = errors.New("it has no such key, or its key filter holds it back")
	}
	if err != nil {
		return nil, new(subject.Warning(plan.SourceUnusable, "the bundle stays as it is until %s offers the key %q: %v", s.Source, s.Key, err))
	}
	bundle, err := parse()
	if err != nil {
		return nil, new(subject.Warning(plan.InvalidCertificate,
			"the bundle stays as it is until the key %q of %s holds certificates only: %v", s.Key, s.Source, err))
	}
	return bundle, nil
}

// bundlesOf parses each exported key when it is first asked for, and not per ConfigMap.
var bundlesOf = loaded.Memoize(func(o *loaded.Object) (map[string]func() (certs.Bundle, error), error) {
	exported, err := source.Export(o)
	parsers := map[string]func() (certs.Bundle, error){}
	for key, value := range exported {
		parsers[key] = sync.OnceValues(func() (certs.Bundle, error) { return certs.ParseBundle(value.Reveal()) })
	}
	return parsers, err
})
