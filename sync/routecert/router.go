package routecert

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/sync/internal/certs"
	"github.com/keyferry/keyferry/sync/internal/loaded"
)

// These are the checks of OpenShift's router. The API server accepts a Route
// that fails them, and the router then takes it out of service.

var weakSignatures = []x509.SignatureAlgorithm{x509.MD2WithRSA, x509.MD5WithRSA, x509.SHA1WithRSA, x509.DSAWithSHA1, x509.ECDSAWithSHA1}

var servingPair = loaded.Memoize(func(secret *loaded.Object) (certs.Pair, error) {
	pair, err := certs.ParsePair(secret.Data)
	if err != nil {
		return pair, err
	}
	if algorithm := pair.Chain[0].PublicKeyAlgorithm; algorithm != x509.RSA && algorithm != x509.ECDSA {
		return pair, fmt.Errorf("the key is %s; issue an RSA or ECDSA certificate", algorithm)
	}
	return pair, checkSignatures(pair.Chain)
})

// certificateAuthority is the value for a CA field. It is empty where there is none.
type certificateAuthority struct {
	bundle certs.Bundle
	pem    object.Value
	// mismatch says that there is none because ca.crt is not the leaf's issuer.
	mismatch bool
}

var caOf = loaded.Memoize(func(secret *loaded.Object) (certificateAuthority, error) {
	text := secret.Data[object.CAKey].Reveal()
	bundle, err := parseCA(text)
	if err != nil {
		return certificateAuthority{}, fmt.Errorf("%s: %w", object.CAKey, err)
	}
	return certificateAuthority{bundle: bundle, pem: object.NewValue(bundle.PEM(text))}, nil
})

// servingCA returns caCertificate for a Secret whose pair is good. The router
// verifies against that field alone, so it must hold the intermediates too.
var servingCA = loaded.Memoize(func(secret *loaded.Object) (certificateAuthority, error) {
	if strings.TrimSpace(secret.Data[object.CAKey].Reveal()) == "" {
		return certificateAuthority{}, nil
	}
	pair, _ := servingPair(secret)
	leaf, intermediates := pair.Chain[0], pair.Chain[1:]
	switch ca, err := caOf(secret); {
	case err != nil || verifies(leaf, nil, ca.bundle):
		return ca, err
	case verifies(leaf, intermediates, ca.bundle):
		bundle := certs.Join(intermediates, ca.bundle)
		return certificateAuthority{bundle: bundle, pem: object.NewValue(bundle.PEM(""))}, nil
	}
	return certificateAuthority{mismatch: true}, nil
})

func parseCA(text string) (certs.Bundle, error) {
	bundle, err := certs.ParseBundle(text)
	if err != nil {
		return nil, err
	}
	return bundle, checkSignatures(bundle)
}

func checkSignatures(bundle certs.Bundle) error {
	if slices.ContainsFunc(bundle, func(c *x509.Certificate) bool {
		return slices.Contains(weakSignatures, c.SignatureAlgorithm) && !bytes.Equal(c.RawIssuer, c.RawSubject)
	}) {
		return errors.New("a certificate is signed with SHA-1 or weaker; have it issued anew")
	}
	return nil
}

// verifiesAlone reports whether the router would accept the chain beside that caCertificate.
func verifiesAlone(chain certs.Bundle, caCertificate object.Value) bool {
	roots, err := parseCA(caCertificate.Reveal())
	return err == nil && verifies(chain[0], nil, roots)
}

// verifies checks a server certificate, dates aside.
func verifies(leaf *x509.Certificate, intermediates, roots certs.Bundle) bool {
	instant := time.Unix(0, 0)
	timeless := func(c *x509.Certificate) *x509.Certificate {
		always := *c
		always.NotBefore, always.NotAfter = instant, instant
		return &always
	}
	pool := func(bundle certs.Bundle) *x509.CertPool {
		pool := x509.NewCertPool()
		for _, c := range bundle {
			pool.AddCert(timeless(c))
		}
		return pool
	}
	_, err := timeless(leaf).Verify(x509.VerifyOptions{Roots: pool(roots), Intermediates: pool(intermediates), CurrentTime: instant})
	return err == nil
}
