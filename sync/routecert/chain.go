package routecert

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
)

// The router sends clients certificate followed by all of caCertificate, and it verifies the leaf
// against caCertificate alone. So that field has the leaf's issuers and nothing else, and certificate has none of them.

var servingPair = informers.MemoizeBriefly(func(secret *informers.Loaded) (certs.Pair, error) {
	pair, err := certs.ParsePair(secret.Data)
	if err != nil {
		return pair, err
	}
	if algorithm := pair.Chain[0].PublicKeyAlgorithm; algorithm != x509.RSA && algorithm != x509.ECDSA {
		name := algorithm.String()
		if algorithm == x509.UnknownPublicKeyAlgorithm {
			name = "only for RSA-PSS"
		}
		return pair, fmt.Errorf("the key is %s; issue an RSA or ECDSA certificate", name)
	}
	return pair, checkServed(pair.Chain)
})

// certificateAuthority is the value for a CA field.
type certificateAuthority struct {
	bundle certs.Bundle
	pem    object.Value
}

var destinationCA = informers.MemoizeBriefly(func(secret *informers.Loaded) (certificateAuthority, error) {
	text := secret.Data[object.CAKey].Reveal()
	bundle, err := certs.ParseBundle(text)
	if err == nil {
		err = checkSignatures(bundle)
	}
	if err != nil {
		return certificateAuthority{}, fmt.Errorf("%s: %w", object.CAKey, err)
	}
	return certificateAuthority{bundle: bundle, pem: object.NewValue(bundle.PEM(text))}, nil
})

var (
	errNoCA     = errors.New("the Secret has no ca.crt")
	errMismatch = errors.New("it does not verify the certificate for serving")
)

// servingCA returns caCertificate for a Secret whose pair is good. It is empty for a certificate that is its own CA.
var servingCA = informers.MemoizeBriefly(func(secret *informers.Loaded) (certificateAuthority, error) {
	text := secret.Data[object.CAKey].Reveal()
	if strings.TrimSpace(text) == "" {
		return certificateAuthority{}, errNoCA
	}
	trust, err := certs.ParseTrust(text)
	if err != nil {
		return certificateAuthority{}, err
	}
	pair, _ := servingPair(secret)
	leaf := pair.Chain[:1]
	path := bestPath(leaf[0], pair.Chain[1:], trust.Trusted.Without(leaf).Parsed())
	if len(path) == 0 {
		if slices.ContainsFunc(trust.Trusted, leaf[0].Equal) {
			return certificateAuthority{}, nil
		}
		return certificateAuthority{}, errMismatch
	}
	path = withCrossSigned(path, pair.Chain[1:])
	return certificateAuthority{bundle: path, pem: object.NewValue(path.PEM(text))}, checkServed(path)
})

// bestPath returns the leaf's issuers, as far up as the CAs reach. Of several such paths it takes the one that lasts longest.
func bestPath(leaf *x509.Certificate, intermediates, cas certs.Bundle) certs.Bundle {
	paths := verifiedPaths(leaf, slices.Concat(intermediates, cas), cas)
	var best certs.Bundle
	for _, path := range paths {
		continues := slices.ContainsFunc(paths, func(other certs.Bundle) bool {
			return len(other) > len(path) && slices.Equal(other[:len(path)], path)
		})
		if !continues && (best == nil || path.Expiry().After(best.Expiry())) {
			best = path
		}
	}
	return best
}

// withCrossSigned adds the certificates of tls.crt that lead from the path to another root, which older clients may need.
func withCrossSigned(path, chain certs.Bundle) certs.Bundle {
	// A root is sent last, because it certifies nothing further.
	issuers, root := path, certs.Bundle(nil)
	if last := len(path) - 1; last > 0 && isSelfSigned(path[last]) {
		issuers, root = path[:last], path[last:]
	}
	issuers = slices.Clone(issuers)
	for _, extra := range chain.Without(path) {
		previous := issuers[len(issuers)-1]
		if bytes.Equal(extra.RawSubject, previous.RawIssuer) {
			issuers = append(issuers, extra)
		}
	}
	return slices.Concat(issuers, root)
}

// hasAllIntermediates reports whether the chain has some of the path, and lacks only its root.
func hasAllIntermediates(chain, path certs.Bundle) bool {
	missing := path.Without(chain)
	return len(missing) < len(path) && !slices.ContainsFunc(missing, func(c *x509.Certificate) bool { return !isSelfSigned(c) })
}

// parseServedCA returns the certificates of a caCertificate, if the router would accept the leaf beside it.
func parseServedCA(leaf *x509.Certificate, caCertificate object.Value) (certs.Bundle, bool) {
	bundle, err := certs.ParseBundle(caCertificate.Reveal())
	return bundle, err == nil && checkServed(bundle) == nil && len(verifiedPaths(leaf, nil, bundle)) > 0
}

// verifiedPaths returns each way in which a server certificate verifies, dates aside, without the leaf itself.
func verifiedPaths(leaf *x509.Certificate, intermediates, roots certs.Bundle) []certs.Bundle {
	instant := time.Unix(0, 0)
	timeless := func(c *x509.Certificate) *x509.Certificate {
		always := *c
		always.NotBefore, always.NotAfter = instant, instant
		return &always
	}
	originals := map[string]*x509.Certificate{}
	pool := func(bundle certs.Bundle) *x509.CertPool {
		pool := x509.NewCertPool()
		for _, c := range bundle {
			originals[string(c.Raw)] = c
			pool.AddCert(timeless(c))
		}
		return pool
	}
	chains, _ := timeless(leaf).Verify(x509.VerifyOptions{Roots: pool(roots), Intermediates: pool(intermediates), CurrentTime: instant})
	paths := make([]certs.Bundle, len(chains))
	for i, chain := range chains {
		for _, c := range chain[1:] {
			paths[i] = append(paths[i], originals[string(c.Raw)])
		}
	}
	return paths
}
