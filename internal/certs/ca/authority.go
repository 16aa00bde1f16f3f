// Package ca is the service CA: it reads one, signs with it, and makes keyferry's own. It knows nothing of the cluster.
package ca

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
)

// crossKey holds each root signed by the one before it. OpenShift uses the same name.
const crossKey = "intermediate-ca.crt"

// backdating allows for clients whose clocks are behind.
const backdating = 5 * time.Minute

// Authority is a CA with its key.
type Authority struct {
	key crypto.Signer
	// published is tls.crt, whose first certificate signs. path is that one and its issuers.
	published, path certs.Bundle
	crossSigned     certs.Bundle
	// trusted is what an issued Secret gets as ca.crt.
	trusted         object.Value
	signsForClients bool
}

// Parse reads a CA's Secret. Its errors continue the sentence "it cannot sign, since".
func Parse(data object.Data) (*Authority, error) {
	pair, err := certs.ParsePair(data)
	if err != nil {
		return nil, err
	}
	switch signer := pair.Chain[0]; {
	case !signer.IsCA:
		return nil, errors.New("the first certificate in tls.crt is not a CA's")
	case signer.KeyUsage != 0 && signer.KeyUsage&x509.KeyUsageCertSign == 0:
		return nil, errors.New("the key usage of its certificate lacks keyCertSign")
	}
	trusted := certs.Join(pair.Chain, certs.Salvage(data[object.CAKey].Reveal()))
	issuers := trusted[1:].Parsed()
	a := &Authority{
		key: pair.Signer, published: pair.Chain, path: certs.PathOf(pair.Chain[0], issuers), trusted: object.NewValue(trusted.PEM("")),
		crossSigned: certs.Salvage(data[crossKey].Reveal()),
	}
	// A path may end at an intermediate, whose root the clients have from elsewhere. It must not end below a certificate that claims to be the issuer.
	last := a.path[len(a.path)-1]
	isIssuer := func(c *x509.Certificate) bool { return c.PublicKey != nil && bytes.Equal(c.RawSubject, last.RawIssuer) }
	if !certs.IsRoot(last) && slices.ContainsFunc(issuers.Without(a.path), isIssuer) {
		return nil, errors.New("its chain is broken: the certificate with the name of an issuer has another key, is no CA's, or signs with SHA-1")
	}
	if err := a.try(x509.ExtKeyUsageServerAuth); err != nil {
		return nil, fmt.Errorf("clients would refuse its certificates: %w", err)
	}
	a.signsForClients = a.try(x509.ExtKeyUsageClientAuth) == nil
	return a, nil
}

// try signs a certificate, and verifies it as a client would. It has no names and is judged at the CA's start, since Permits and CheckAt answer for those.
func (a *Authority) try(usage x509.ExtKeyUsage) error {
	template := &x509.Certificate{NotBefore: a.Start(), NotAfter: a.Expiry(), ExtKeyUsage: []x509.ExtKeyUsage{usage}}
	signed, err := sign(template, a.path[0], a.key.Public(), a.key)
	if err != nil {
		return errors.New("its key is of a kind that keyferry cannot sign with")
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: a.Start(), KeyUsages: template.ExtKeyUsage}
	options.Roots.AddCert(a.path[len(a.path)-1])
	for _, intermediate := range a.path[:len(a.path)-1] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := signed.Parsed()[0].Verify(options); err != nil {
		return errors.New("a trial certificate does not verify against its chain; check the path length, the extended key usage and the critical extensions of each issuer")
	}
	return nil
}

// SignsForClients reports whether a server would accept its certificates from a client.
func (a *Authority) SignsForClients() bool {
	return a.signsForClients
}

// Start is when the CA and all its issuers have become valid.
func (a *Authority) Start() time.Time {
	return slices.MaxFunc(a.path, func(x, y *x509.Certificate) int { return x.NotBefore.Compare(y.NotBefore) }).NotBefore
}

// Expiry is when the CA, or one of its issuers, expires.
func (a *Authority) Expiry() time.Time {
	return a.path.Expiry()
}

// CheckAt says why the CA cannot sign at that time, or returns nil.
func (a *Authority) CheckAt(now time.Time) error {
	switch {
	case !now.Before(a.Expiry()):
		return fmt.Errorf("it expired at %s", a.Expiry().UTC().Format(time.RFC3339))
	case now.Before(a.Start()):
		return fmt.Errorf("it is not valid until %s", a.Start().UTC().Format(time.RFC3339))
	}
	return nil
}

// Renewal is when a third of the CA's lifetime is left.
func (a *Authority) Renewal() time.Time {
	return a.Expiry().Add(-lifetimeOf(a.path[0]) / 3)
}

func lifetimeOf(c *x509.Certificate) time.Duration {
	return c.NotAfter.Sub(c.NotBefore) - backdating
}

// Permits reports whether the name constraints allow a DNS name or an IP address. Clients refuse a whole certificate for one that they do not.
func (a *Authority) Permits(name string) bool {
	ip := net.ParseIP(name)
	inRange := func(r *net.IPNet) bool { return r.Contains(ip) }
	inDomain := func(domain string) bool {
		domain = strings.ToLower(domain)
		return name == domain || strings.HasSuffix(name, "."+strings.TrimPrefix(domain, "."))
	}
	return !slices.ContainsFunc(a.path, func(c *x509.Certificate) bool {
		if ip != nil {
			return isRuledOut(c.PermittedIPRanges, c.ExcludedIPRanges, inRange)
		}
		return isRuledOut(c.PermittedDNSDomains, c.ExcludedDNSDomains, inDomain)
	})
}

func isRuledOut[T any](permitted, excluded []T, matches func(T) bool) bool {
	return len(permitted) > 0 && !slices.ContainsFunc(permitted, matches) || slices.ContainsFunc(excluded, matches)
}

// newKey returns an ECDSA P-256 key, and the same as PEM.
func newKey() (*ecdsa.PrivateKey, object.Value, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, object.Value{}, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, object.NewValue(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))), err
}

// sign returns a certificate that has only its bytes. Go draws its serial number.
func sign(template, issuer *x509.Certificate, key crypto.PublicKey, issuersKey crypto.Signer) (certs.Bundle, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key, issuersKey)
	return certs.Bundle{{Raw: der}}, err
}
