package ca

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
)

const (
	// organization is in the subject of every certificate that keyferry makes.
	organization = "keyferry"
	// maxCommonName is RFC 5280's limit. Clients go by the other names anyway.
	maxCommonName = 64
	// spread is the share of its lifetime by which a certificate may be renewed early, so that those issued together are not renewed together.
	spread = 0.05
)

// Request describes the certificate of a server.
type Request struct {
	// Names has DNS names, and then IP addresses.
	Names []string
	// IsForClients lets the server also present it as a client.
	IsForClients bool
	// SendsSigner puts the CA's certificate into tls.crt even if it is a root.
	SendsSigner bool
}

// Issue returns tls.crt, tls.key and ca.crt. The key is new.
func (a *Authority) Issue(r Request, lifetime time.Duration, now time.Time) (object.Data, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{organization}},
		NotBefore:             now.Add(-backdating),
		NotAfter:              slices.MinFunc([]time.Time{now.Add(lifetime), a.Expiry()}, time.Time.Compare),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if r.IsForClients {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	if len(r.Names[0]) <= maxCommonName {
		template.Subject.CommonName = r.Names[0]
	}
	for _, name := range r.Names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	leaf, err := sign(template, a.path[0], key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	return a.FilesFor(r, Serving{certificate: leaf[0], key: keyPEM}), nil
}

// FilesFor returns the certificate with the CA's present chain and roots.
func (a *Authority) FilesFor(r Request, s Serving) object.Data {
	issuers := slices.DeleteFunc(slices.Clone(a.path), certs.IsRoot)
	if r.SendsSigner && len(issuers) == 0 {
		issuers = a.path
	}
	chain := slices.Concat(certs.Bundle{s.certificate}, issuers, a.crossSigned)
	return object.Data{corev1.TLSCertKey: object.NewValue(chain.PEM("")), corev1.TLSPrivateKeyKey: s.key, object.CAKey: a.trusted}
}

// HasSigned reports whether the CA's present key has signed the certificate.
func (a *Authority) HasSigned(s Serving) bool {
	return bytes.Equal(s.certificate.RawIssuer, a.path[0].RawSubject) && s.certificate.CheckSignatureFrom(a.path[0]) == nil
}

// Serving is a server's certificate with its key.
type Serving struct {
	certificate *x509.Certificate
	key         object.Value
}

// ParseServing reads tls.crt and tls.key.
func ParseServing(data object.Data) (Serving, error) {
	pair, err := certs.ParsePair(data)
	if err != nil {
		return Serving{}, err
	}
	return Serving{certificate: pair.Chain[0], key: pair.Key}, nil
}

// IsByKeyferry goes by the subject alone, since the CA may have changed since.
func (s Serving) IsByKeyferry() bool {
	return slices.Equal(s.certificate.Subject.Organization, []string{organization})
}

// IsForClients reports whether a client may present the certificate.
func (s Serving) IsForClients() bool {
	return slices.Contains(s.certificate.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
}

// Names returns the DNS names, and then the IP addresses.
func (s Serving) Names() []string {
	names := slices.Clone(s.certificate.DNSNames)
	for _, ip := range s.certificate.IPAddresses {
		names = append(names, ip.String())
	}
	return names
}

// Expiry is the end of the certificate's validity.
func (s Serving) Expiry() time.Time {
	return s.certificate.NotAfter
}

// Renewal is when a third of its lifetime is left, or a little earlier. The random serial number says how much, so every leader finds the same time.
func (s Serving) Renewal() time.Time {
	const steps = 1 << 16
	early := spread * float64(s.certificate.SerialNumber.Uint64()%steps) / steps
	return s.Expiry().Add(-time.Duration((1.0/3 + early) * float64(lifetimeOf(s.certificate))))
}
