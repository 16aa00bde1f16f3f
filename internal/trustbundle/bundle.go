// Package trustbundle builds a CA bundle from the sources that a target names, whatever the kind of target.
package trustbundle

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/certs/ca"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/metrics"
)

// Bundle is what a target's sources offer now.
type Bundle struct {
	Notes []plan.Finding
	// Expiries is for the certificates that the bundle takes from each source.
	Expiries metrics.Gauges

	trust certs.Trust
	// original is the text of the first source. If it is the whole bundle, it is kept byte for byte.
	original object.Value
	overlap  bool
}

// Result is the bundle as one field or key should hold it.
type Result struct {
	Certificates certs.Bundle
	PEM          object.Value
	// ChangesIn is how long until the first of the certificates expires, and leaves the bundle. It is zero if all have expired.
	ChangesIn time.Duration
	// KeepsDroppedRoots says that the overlap keeps certificates which no source has.
	KeepsDroppedRoots bool
}

// Replacing returns what follows the present content. With overlap, that content's certificates stay until they expire.
func (b Bundle) Replacing(present object.Value, now time.Time) Result {
	result := Result{Certificates: b.trust.Trusted}
	if b.overlap {
		kept := certs.Join(certs.Salvage(present.Reveal())).Without(slices.Concat(b.trust.Trusted, b.trust.Rejected))
		kept = ca.WithoutRevoked(kept.Unexpired(now), b.trust.Trusted)
		result.Certificates, result.KeepsDroppedRoots = slices.Concat(b.trust.Trusted, kept), len(kept) > 0
	}
	if valid := result.Certificates.Unexpired(now); len(valid) > 0 {
		result.ChangesIn = valid.Expiry().Sub(now)
	}
	result.PEM = object.NewValue(result.Certificates.PEM(b.original.Reveal()))
	return result
}

// Build is pure. It takes one input or more, which have all passed Check.
func Build(target object.Ref, inputs []sources.Input, overlap bool, now time.Time) Bundle {
	var all []exportedKey
	var expired []plan.Finding
	expiries := metrics.Gauges{}
	takenByPull := map[informers.Loaded]sets.Set[string]{}
	for _, input := range inputs {
		keys, _ := selectKeys(input)
		all = append(all, keys...)
		var offered certs.Bundle
		for _, key := range keys {
			trust, _ := key.parse()
			offered = append(offered, trust.Trusted...)
		}
		valid := offered.Unexpired(now)
		if len(valid) < len(offered) {
			expired = append(expired, noteExpired(input, offered.Without(valid)))
		}
		// A source that has nothing but expired certificates needs its owner.
		if len(valid) == 0 {
			valid = offered
		}
		expiries.AddTime(metrics.Expiry, input.Source, ca.ExpiryOf(valid))
		if input.ReliesOnPull && input.Source.Kind == object.Secret {
			for _, key := range keys {
				takenByPull[*input.Object] = insert(takenByPull[*input.Object], key.name)
			}
		}
	}
	b := Bundle{Notes: wideConsents(target, takenByPull), Expiries: expiries, original: all[0].value, overlap: overlap}
	// A source can offer one value under many names.
	joined := sets.New[object.Value]()
	for _, key := range all {
		if joined.Has(key.value) {
			continue
		}
		joined.Insert(key.value)
		trust, _ := key.parse()
		b.trust.Trusted = append(b.trust.Trusted, trust.Trusted...)
		b.trust.Rejected = append(b.trust.Rejected, trust.Rejected...)
	}
	b.trust.Trusted = certs.Join(b.trust.Trusted)
	// An empty bundle would make some clients fall back on the system's roots.
	if valid := b.trust.Trusted.Unexpired(now); len(valid) > 0 {
		b.trust.Trusted, b.Notes = valid, append(b.Notes, expired...)
	}
	return b
}

// namedExpired is how many certificates a note names.
const namedExpired = 5

// noteExpired goes to the source, so that all its targets share one note.
func noteExpired(input sources.Input, expired certs.Bundle) plan.Finding {
	var names []string
	for _, c := range expired[:min(len(expired), namedExpired)] {
		names = append(names, fmt.Sprintf("%.80q (%s)", certs.NameOf(c), c.NotAfter.UTC().Format(time.DateOnly)))
	}
	return plan.About(input.Object).Note(plan.Expired, "bundles leave out its expired certificates: %s", match.AndMore(names, ", ", len(expired)-len(names)))
}

func insert[T comparable](set sets.Set[T], item T) sets.Set[T] {
	if set == nil {
		return sets.New(item)
	}
	return set.Insert(item)
}

// wideConsents returns a note for each Secret whose consent would let more leave than the bundle takes from it.
func wideConsents(target object.Ref, takenByPull map[informers.Loaded]sets.Set[string]) []plan.Finding {
	var notes []plan.Finding
	for secret, keys := range takenByPull {
		if exported, _ := sources.Filtered(&secret); len(exported) > len(keys) {
			notes = append(notes, plan.About(secret).Note(plan.WideConsent,
				"the injection relies on a consent to pull, so a Secret of the same name could pull all the keys; use keyferry.io/allow-inject or keyferry.io/grant-inject instead").For(target))
		}
	}
	return notes
}

// Check says why a source gives the bundle no certificates, or returns nil.
func Check(target plan.Subject, input sources.Input) *plan.Finding {
	keys, err := selectKeys(input)
	if err != nil {
		return new(target.Warning(plan.SourceUnusable, "the bundle stays as it is until %s offers the key %q: %v", input.Source, input.Key, err))
	}
	for _, key := range keys {
		if _, err := key.parse(); err != nil {
			return new(target.Warning(plan.InvalidCertificate,
				"the bundle stays as it is until the key %q of %s holds certificates only: %v", key.name, input.Source, err))
		}
	}
	return nil
}

// selectKeys returns the keys that the bundle takes from the source, in order.
func selectKeys(input sources.Input) ([]exportedKey, error) {
	if _, err := sources.Export(input.Object, input.KeysRead()...); err != nil {
		return nil, err
	}
	exported, _ := exportedKeysOf(input.Object)
	if input.Key == annotations.AllKeys {
		if len(exported.withCertificates) == 0 {
			return nil, errors.New("none of its keys holds only certificates, or its key filter holds them back")
		}
		return exported.withCertificates, nil
	}
	key, found := exported.byName[input.Key]
	switch {
	case !found && len(exported.withCertificates) > 0:
		return nil, fmt.Errorf("it has no such key, or its key filter holds it back; to take the certificates that it does offer, write #%s after its name", exported.withCertificates[0].name)
	case !found:
		return nil, errors.New("it has no such key, or its key filter holds it back")
	}
	return []exportedKey{key}, nil
}

// exportedKey is parsed when it is first asked for, and not once per target.
type exportedKey struct {
	name  string
	value object.Value
	parse func() (certs.Trust, error)
}

type exportedKeys struct {
	byName map[string]exportedKey
	// withCertificates includes damaged ones, because passing over those would drop a root in silence.
	withCertificates []exportedKey
}

var exportedKeysOf = informers.MemoizeLoaded(func(o *informers.Loaded) (exportedKeys, error) {
	data, err := sources.Filtered(o)
	exported := exportedKeys{byName: map[string]exportedKey{}}
	parsers := map[object.Value]func() (certs.Trust, error){}
	for _, name := range data.Keys() {
		value := data[name]
		if parsers[value] == nil {
			parsers[value] = informers.Briefly(func() (certs.Trust, error) { return certs.ParseTrust(value.Reveal()) })
		}
		key := exportedKey{name, value, parsers[value]}
		exported.byName[name] = key
		if certs.LooksLikeBundle(value.Reveal()) {
			exported.withCertificates = append(exported.withCertificates, key)
		}
	}
	return exported, err
})
