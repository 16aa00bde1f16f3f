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
)

// ErrBlank is a TLS Secret without its certificate, as while one is being reissued.
var ErrBlank = errors.New("its tls.crt is empty; fill it, or leave it out with a key filter")

// ErrUnfilled is a target that does not have all its data yet, or that was emptied.
var ErrUnfilled = errors.New("it is itself a target, and has not been filled yet")

// Export returns the data that passes the object's key filters.
var Export = informers.MemoizeLoaded(func(o *informers.Loaded) (object.Data, error) {
	if err := o.Rules.Err(annotations.Exporting); err != nil {
		return nil, err
	}
	// Earlier data was whole when it was recorded, though it may lack a key that the present template has.
	if !o.HasEarlierData() && (isUnfilled(o) || !o.Rules.IsBuilt(o.Content())) {
		return nil, ErrUnfilled
	}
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

// isUnfilled tells a target that waits for the keys of its sources from one whose sources have only empty values.
func isUnfilled(o *informers.Loaded) bool {
	takesKeys := func(fill annotations.Fill) bool { return !fill.NamesKeys() }
	if !o.Data.IsBlank() || o.Rules.IsCopy() || !slices.ContainsFunc(o.Rules.Fills(), takesKeys) {
		return false
	}
	pulled := annotations.PulledKeys(o.Content())
	return pulled == nil || slices.ContainsFunc(pulled, func(key string) bool {
		_, found := o.Data[key]
		return !found
	})
}

// KeepBundle adds the target's present CA bundle to the data that it is about to get, if the
// source has lost its own or has a placeholder. That happens when the source is applied again, until it is injected again.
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

// OverwriteWarning returns the Event for a write that gives keys of the target's own the source's values.
// An empty placeholder does not count.
func OverwriteWarning(target plan.Subject, source object.Ref, own, incoming object.Data) []plan.Event {
	overwritten := slices.DeleteFunc(own.Keys(), func(key string) bool {
		value, arrives := incoming[key]
		return !arrives || own[key].Empty() || own[key] == value
	})
	if len(overwritten) == 0 {
		return nil
	}
	return []plan.Event{target.Event(plan.WarningEvent, plan.KeyConflict,
		"the object's own values were overwritten with those of %s, and will be removed if the source drops them; to keep a value of your own, exclude its key: %s",
		source, strings.Join(overwritten, ", "))}
}

// FieldConflicts returns the Event for a write that changes keys which another tool applies.
func FieldConflicts(target *informers.Loaded, data object.Data) []plan.Event {
	applied := target.Cached().AppliedKeys()
	changed := slices.DeleteFunc(target.Data.Keys(), func(key string) bool { return !applied.Has(key) || data[key] == target.Data[key] })
	if len(changed) == 0 {
		return nil
	}
	return []plan.Event{plan.About(target).FieldConflict(applied, "the data under "+strings.Join(changed, ", "))}
}

var expiry = informers.MemoizeLoaded(func(o *informers.Loaded) (time.Time, error) {
	for _, key := range []string{corev1.TLSCertKey, object.CAKey, "cert"} {
		if bundle := certs.Salvage(o.Data[key].Reveal()); len(bundle) > 0 {
			return ca.ExpiryOf(bundle), nil
		}
	}
	return time.Time{}, errors.New("no certificate")
})

// Expiries returns when the certificates in these sources expire. A copy is left out, because its source has the series.
func Expiries(sources ...*informers.Loaded) plan.Expiries {
	expiries := plan.Expiries{}
	for _, o := range sources {
		if o == nil || o.Rules.Copy != nil {
			continue
		}
		if when, err := expiry(o); err == nil {
			expiries[o.Ref()] = when
		}
	}
	return expiries
}
