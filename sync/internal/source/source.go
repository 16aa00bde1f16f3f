// Package source decides what may leave an object, whether by push, pull or injection.
package source

import (
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/certs"
	"github.com/keyferry/keyferry/sync/internal/loaded"
)

// ErrBlank is a TLS Secret without its certificate, as while one is being reissued.
var ErrBlank = errors.New("its tls.crt is empty; fill it, or leave it out with a key filter")

// Export returns the data that passes the object's key filters.
var Export = loaded.Memoize(func(o *loaded.Object) (object.Data, error) {
	if err := o.Rules.Err(dialect.Exporting); err != nil {
		return nil, err
	}
	// Filtering with a stand-in shows where the certificate would go, under any name.
	standIn := object.Value{Binary: true}
	blank := o.Type == corev1.SecretTypeTLS && o.Data[corev1.TLSCertKey].Empty()
	data := o.Data
	if blank {
		data = data.With(object.Data{corev1.TLSCertKey: standIn})
	}
	for _, filter := range o.Rules.Filters {
		var err error
		data, err = filter.Apply(data)
		if err != nil {
			return nil, err
		}
	}
	if values := slices.Collect(maps.Values(data)); blank &&
		(slices.Contains(values, standIn) || !slices.ContainsFunc(values, func(v object.Value) bool { return !v.Empty() })) {
		return nil, ErrBlank
	}
	return data, nil
})

// KeepBundle adds the target's present CA bundle to the exported data if the source has
// lost its own. That happens when the source is applied again, until it is injected again.
func KeepBundle(source *loaded.Object, exported, present object.Data) object.Data {
	injection := source.Rules.Injection()
	if injection == nil || !source.Data[injection.Key].Empty() || present[injection.Key].Empty() {
		return exported
	}
	return exported.With(object.Data{injection.Key: present[injection.Key]})
}

var expiry = loaded.Memoize(func(o *loaded.Object) (time.Time, error) {
	for _, key := range []string{corev1.TLSCertKey, object.CAKey, "cert"} {
		if bundle := certs.Salvage(o.Data[key].Reveal()); len(bundle) > 0 {
			return bundle.Expiry(), nil
		}
	}
	return time.Time{}, errors.New("no certificate")
})

// Expiries returns when the certificates in these Secrets expire. A copy is left out, because its source has the series.
func Expiries(sources ...*loaded.Object) map[object.Ref]time.Time {
	expiries := map[object.Ref]time.Time{}
	for _, o := range sources {
		if o == nil || o.Ref().Kind != object.Secret || o.Rules.Copy != nil {
			continue
		}
		if when, err := expiry(o); err == nil {
			expiries[o.Ref()] = when
		}
	}
	return expiries
}
