package dataplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
)

func certificateRef(secret *informers.Object) object.Ref {
	return object.Ref{Kind: certificateKind, Name: string(secret.UID)}
}

// caRef has no name unless the Secret is labelled and its id is a UUID, because any other value must not be shown.
func caRef(secret *informers.Object) object.Ref {
	return object.Ref{Kind: caKind, Name: secret.Rules.KongCAID}
}

// caIDsOf returns the id that the Secret asks for as a CA, if any.
func caIDsOf(secret *informers.Object) []object.Ref {
	if secret.Rules.KongCAID == "" {
		return nil
	}
	return []object.Ref{caRef(secret)}
}

// certificateOf returns a Secret as a certificate without hosts.
var certificateOf = informers.MemoizeLoaded(func(secret *informers.Loaded) (entity, error) {
	pair, err := certs.ParsePair(secret.Data)
	return entity{
		ref: certificateRef(secret.Cached()), tagged: true, secret: secret.Ref(),
		certificate: trimmed(pair.Certificate.Reveal()), key: trimmed(pair.Key.Reveal()),
	}, err
})

// caOf returns a Secret as a CA certificate, if Kong would take it now.
func caOf(secret *informers.Loaded) (entity, error) {
	bundle, err := caBundle(secret)
	switch {
	case caRef(secret.Cached()).Name == "":
		return entity{}, errors.New("its key id must hold a UUID")
	case err != nil:
		return entity{}, fmt.Errorf("cert or ca.crt: %w", err)
	case len(bundle) > 1:
		return entity{}, errors.New("it holds several CA certificates; give each a Secret of its own")
	case !bundle[0].IsCA:
		return entity{}, errors.New("its certificate is not a CA's")
	case time.Now().After(bundle.Expiry()):
		return entity{}, errors.New("its CA certificate has expired")
	}
	return entity{ref: caRef(secret.Cached()), tagged: true, secret: secret.Ref(), certificate: trimmed(bundle.PEM(""))}, nil
}

var caBundle = informers.MemoizeBriefly(func(secret *informers.Loaded) (certs.Bundle, error) {
	return certs.ParseBundle(cmp.Or(secret.Data["cert"], secret.Data[object.CAKey]).Reveal())
})

var isUsableCertificate = informers.Remember(func(secret *informers.Loaded) bool {
	_, err := certificateOf(secret)
	return err == nil
})

// isUsableAs reports whether the Secret holds what an entity of that kind needs.
func (f *feeder) isUsableAs(ctx context.Context, kind object.Kind, cached *informers.Object) (bool, error) {
	if kind == certificateKind {
		return isUsableCertificate(ctx, f.secrets, cached)
	}
	secret, err := f.secrets.Load(ctx, cached)
	if err != nil {
		return false, err
	}
	_, unusable := caOf(secret)
	return unusable == nil, nil
}
