package sources

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/certs/ca"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/metrics"
)

// ErrBlank is a TLS Secret without its certificate, as while one is being reissued.
var ErrBlank = errors.New("its tls.crt is empty; fill it, or leave it out with a key filter")

// Export returns the data that passes the object's key filters, if the object is whole. Whoever reads only some of its keys names them, and waits for no other.
func Export(o *informers.Loaded, names ...string) (object.Data, error) {
	if err := o.Rules.Err(annotations.Exporting); err != nil {
		return nil, err
	}
	if isHalfBuilt(o, names) {
		return nil, ErrUnfilled
	}
	return Filtered(o)
}

// Filtered is Export for a caller that has asked that already.
var Filtered = informers.MemoizeLoaded(func(o *informers.Loaded) (object.Data, error) {
	// Filtering with a stand-in shows where the certificate would go, under any name.
	standIn := object.Value{Binary: true}
	blank := o.Type == corev1.SecretTypeTLS && o.Data[corev1.TLSCertKey].Empty()
	data := o.Data
	if blank {
		data = data.With(object.Data{corev1.TLSCertKey: standIn})
	}
	data, err := annotations.ApplyFilters(o.Data, data, o.Rules.Filters...)
	if err != nil {
		return nil, err
	}
	if blank && (slices.Contains(slices.Collect(maps.Values(data)), standIn) || data.IsBlank()) {
		return nil, ErrBlank
	}
	return data, nil
})

// KeepBundle adds the target's present CA bundle to the data that it is about to get, if the source has lost its own or has a
// placeholder, as when it is applied again. It is for an optional injection, which may never come, so that nothing waits for it.
// pullKeys is the target's own filter, or nil.
func KeepBundle(source *informers.Loaded, pullKeys *annotations.Filter, incoming, present object.Data) object.Data {
	injection := source.Rules.Injection()
	if injection == nil || certs.LooksLikeBundle(source.Data[injection.Key].Reveal()) {
		return incoming
	}
	filters := source.Rules.Filters
	if pullKeys != nil {
		filters = append(slices.Clone(filters), *pullKeys)
	}
	kept := object.Data{}
	for _, name := range annotations.OutputsOf(injection.Key, filters...) {
		if certs.LooksLikeBundle(present[name].Reveal()) && !certs.LooksLikeBundle(incoming[name].Reveal()) {
			kept[name] = present[name]
		}
	}
	for _, name := range annotations.OutputsOf(injection.TruststoreKey, filters...) {
		if !present[name].Empty() && incoming[name].Empty() {
			kept[name] = present[name]
		}
	}
	return incoming.With(kept)
}

// SpareOwnKeys returns what a target gets of the incoming data, beside its own keys. An empty placeholder is no key of its own.
// At the first fill the source's values win, with an Event. After that the target's own win, with a Warning for as long as they differ.
func SpareOwnKeys(target plan.Subject, source object.Ref, own, incoming object.Data, wasFilled bool) (taken object.Data, events []plan.Event, findings []plan.Finding) {
	shared := slices.DeleteFunc(own.Keys(), func(key string) bool {
		_, arrives := incoming[key]
		return !arrives || own[key].Empty()
	})
	differing := strings.Join(slices.DeleteFunc(slices.Clone(shared), func(key string) bool { return own[key] == incoming[key] }), ", ")
	switch {
	case differing != "" && wasFilled:
		findings = []plan.Finding{target.Warning(plan.KeyConflict,
			"the object keeps its own values, and does not get those of %s, under these keys: %s; remove them from the object to get the source's, or exclude them with a key filter", source, differing)}
	case differing != "":
		events = []plan.Event{target.Event(plan.WarningEvent, plan.KeyConflict,
			"the object's own values were overwritten with those of %s, and will be removed if the source drops them; to keep a value of your own, exclude its key: %s", source, differing)}
	}
	if wasFilled && len(shared) > 0 {
		incoming = incoming.Without(shared...)
	}
	return incoming, events, findings
}

// FieldConflicts returns the Event for a write that changes keys which another tool applies.
func FieldConflicts(target *informers.Loaded, data object.Data) []plan.Event {
	applied := target.AppliedKeys()
	changed := slices.DeleteFunc(target.Data.Keys(), func(key string) bool { return !applied.Has(key) || data[key] == target.Data[key] })
	if len(changed) == 0 {
		return nil
	}
	return []plan.Event{plan.About(target).FieldConflict(applied, "the data under "+strings.Join(changed, ", "))}
}

// expiry is that of a chain, or of a bundle of roots. It passes over the roots that had expired when this version was first read, if any other had not.
var expiry = informers.MemoizeLoaded(func(o *informers.Loaded) (time.Time, error) {
	for _, key := range []string{corev1.TLSCertKey, object.CAKey, "cert"} {
		bundle := certs.Salvage(o.Data[key].Reveal())
		if valid := bundle.Unexpired(time.Now()); key == object.CAKey && len(valid) > 0 {
			bundle = valid
		}
		if len(bundle) > 0 {
			return ca.ExpiryOf(bundle), nil
		}
	}
	return time.Time{}, errors.New("no certificate")
})

// Expiries returns when the certificates in these sources expire. A copy is left out, because its source has the series.
func Expiries(sources ...*informers.Loaded) metrics.Gauges {
	expiries := metrics.Gauges{}
	for _, o := range sources {
		if o == nil || o.Rules.Copy != nil {
			continue
		}
		if when, err := expiry(o); err == nil {
			expiries.AddTime(metrics.Expiry, o.Ref(), when)
		}
	}
	return expiries
}
