package dataplane

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/certs"
)

func certificateRef(secret *informers.Object) object.Ref {
	return object.Ref{Kind: object.KongCertificate, Name: string(secret.UID)}
}

// caRef has no name unless the Secret is labelled and its id is a UUID: any other value is not to be shown.
func caRef(secret *informers.Object) object.Ref {
	ref := object.Ref{Kind: object.KongCA}
	if secret.Rules.KongCA {
		ref.Name = uuid.FindString(strings.ToLower(strings.TrimSpace(secret.Data["id"].Reveal())))
	}
	return ref
}

// certificateOf returns a Secret as a certificate without hosts.
var certificateOf = informers.Memoize(func(secret *informers.Object) (entity, error) {
	pair, err := certs.ParsePair(secret.Data)
	return entity{
		ref: certificateRef(secret), tagged: true, owner: secret.Ref(),
		certificate: trimmed(pair.Certificate.Reveal()), key: trimmed(pair.Key.Reveal()),
	}, err
})

// authorityOf returns a Secret as a CA certificate, if Kong would take it now.
func authorityOf(secret *informers.Object) (entity, error) {
	bundle, err := authorityBundle(secret)
	switch {
	case caRef(secret).Name == "":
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
	return entity{ref: caRef(secret), tagged: true, owner: secret.Ref(), certificate: trimmed(bundle.PEM(""))}, nil
}

var authorityBundle = informers.Memoize(func(secret *informers.Object) (certs.Bundle, error) {
	return certs.ParseBundle(cmp.Or(secret.Data["cert"], secret.Data[object.CAKey]).Reveal())
})

// usableFor reports whether the Secret holds what a host or a CA's id calls for.
func usableFor(name object.Ref, secret *informers.Object) bool {
	read := certificateOf
	if name.Kind == object.KongCA {
		read = authorityOf
	}
	_, err := read(secret)
	return err == nil
}
