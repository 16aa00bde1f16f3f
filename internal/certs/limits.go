package certs

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
)

// A parsed name takes up to seventy times the room of its encoding. docs/annotations.md states these limits.
const (
	// maxCertificateSize is in bytes of DER.
	maxCertificateSize = 64 << 10
	// maxEntries is for the names, extensions and policies of all the certificates that are held in parsed form together.
	maxEntries = 10_000
)

var (
	errRefusedByGo = errors.New("cannot be parsed by Go, which refuses a negative serial number or an unusual curve, for example")
	errTooLarge    = fmt.Errorf("is larger than %d KiB, which is the limit for one certificate", maxCertificateSize>>10)
	errManyEntries = fmt.Errorf("brings the certificates to more than %d names, extensions and policies, which is the limit", maxEntries)
)

// parser is the only way to a parsed certificate. It counts what it has handed out.
type parser struct {
	entries int
}

// parse returns an error that continues a sentence about the certificate.
func (p *parser) parse(der []byte) (*x509.Certificate, error) {
	if len(der) > maxCertificateSize {
		return nil, errTooLarge
	}
	c, err := x509.ParseCertificate(der)
	if err != nil {
		if _, _, damage := parseAnyCertificate(der); damage == nil {
			return nil, errRefusedByGo
		}
		return nil, errUnreadable
	}
	p.entries += len(c.Subject.Names) + len(c.Issuer.Names) + len(c.Extensions) + len(c.ExtKeyUsage) + len(c.UnknownExtKeyUsage) +
		len(c.DNSNames) + len(c.EmailAddresses) + len(c.IPAddresses) + len(c.URIs) + len(c.Policies) + len(c.PolicyMappings) +
		len(c.OCSPServer) + len(c.IssuingCertificateURL) + len(c.CRLDistributionPoints) +
		len(c.PermittedDNSDomains) + len(c.PermittedEmailAddresses) + len(c.PermittedIPRanges) + len(c.PermittedURIDomains) +
		len(c.ExcludedDNSDomains) + len(c.ExcludedEmailAddresses) + len(c.ExcludedIPRanges) + len(c.ExcludedURIDomains)
	if p.entries > maxEntries {
		return nil, errManyEntries
	}
	return c, nil
}

// Parsed returns the certificates with all their fields, as far as Go and the limits allow. The others stay as they are.
func (b Bundle) Parsed() Bundle {
	var p parser
	parsed := make(Bundle, len(b))
	for i, certificate := range b {
		whole, _ := p.parse(certificate.Raw)
		parsed[i] = cmp.Or(whole, certificate)
	}
	return parsed
}
