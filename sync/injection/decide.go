package injection

import (
	"crypto/x509"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/certs"
	"github.com/keyferry/keyferry/sync/internal/plan"
	"github.com/keyferry/keyferry/sync/internal/source"
)

// origin is one source of a bundle, as found.
type origin struct {
	dialect.CASource
	serviceCA bool
	// holder is nil alike when it is missing and when it does not consent.
	holder *informers.Object
	cyclic bool
}

// decision is the bundle to write, or the findings that keep the present one.
type decision struct {
	bundle   object.Value
	findings []plan.Finding
	// nextExpiry is how long until the first rotated-out certificate is to go.
	nextExpiry time.Duration
}

func decide(target *informers.Object, origins []origin, now time.Time) decision {
	var d decision
	var bundles []certs.Bundle
	for _, o := range origins {
		bundle, refusal := o.read(plan.About(target))
		if refusal != nil {
			d.findings = append(d.findings, *refusal)
		}
		bundles = append(bundles, bundle)
	}
	if len(d.findings) > 0 {
		return d
	}

	injection := target.Rules.Injection
	present := target.Data[injection.Key]
	bundle := certs.Join(bundles...)
	if injection.Overlap {
		unexpired := slices.DeleteFunc(certs.Salvage(present.Reveal()), func(c *x509.Certificate) bool { return !now.Before(c.NotAfter) })
		current := len(bundle)
		if bundle = certs.Join(bundle, unexpired); len(bundle) > current {
			d.nextExpiry = bundle[current:].Expiry().Sub(now)
		}
	}
	exported, _ := source.Export(origins[0].holder)
	d.bundle = object.NewValue(bundle.PEM(exported[origins[0].Key].Reveal()))
	if target.Immutable && d.bundle != present {
		d.findings = append(d.findings, plan.About(target).Immutable())
	}
	return d
}

func (o origin) read(subject plan.Subject) (certs.Bundle, *plan.Finding) {
	switch {
	case o.holder == nil && o.serviceCA:
		return nil, new(subject.Warning(plan.SourceUnavailable,
			"the service CA, %s, does not exist or is a copy; create it, or set --ca-namespace and --ca-secret", o.Source))
	case o.holder == nil:
		return nil, new(subject.Unavailable(o.Pull))
	case o.cyclic:
		return nil, new(subject.Cycle(o.Source))
	}
	parsers, err := bundlesOf(o.holder)
	parse, found := parsers[o.Key]
	if err == nil && !found {
		err = errors.New("it has no such key, or its key filter holds it back")
	}
	if err != nil {
		return nil, new(subject.Warning(plan.SourceUnusable, "the bundle stays as it is until %s offers the key %q: %v", o.Source, o.Key, err))
	}
	bundle, err := parse()
	if err != nil {
		return nil, new(subject.Warning(plan.InvalidCertificate,
			"the bundle stays as it is until the key %q of %s holds certificates only: %v", o.Key, o.Source, err))
	}
	return bundle, nil
}

// bundlesOf parses each exported key when it is first asked for, and not per ConfigMap.
var bundlesOf = informers.Memoize(func(holder *informers.Object) (map[string]func() (certs.Bundle, error), error) {
	exported, err := source.Export(holder)
	parsers := map[string]func() (certs.Bundle, error){}
	for key, value := range exported {
		parsers[key] = sync.OnceValues(func() (certs.Bundle, error) { return certs.ParseBundle(value.Reveal()) })
	}
	return parsers, err
})
