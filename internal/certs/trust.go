package certs

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
)

// trustedBlock is OpenSSL's format for a certificate that is followed by what it is trusted and rejected for.
const trustedBlock = "TRUSTED CERTIFICATE"

// Trust is the certificates of a CA bundle. Each has only its bytes, raw subject and issuer, serial number and dates; see Bundle.Parsed.
type Trust struct {
	Trusted Bundle
	// Rejected are marked as not to be trusted for TLS.
	Rejected Bundle
}

// ParseTrust is ParseBundle for certificates that keyferry only passes on. It also
// reads OpenSSL's trusted certificates, and old roots that Go refuses and other clients accept.
func ParseTrust(text string) (Trust, error) {
	blocks, err := decode(text)
	if err != nil {
		return Trust{}, err
	}
	var trust Trust
	for i, block := range blocks {
		if err := trust.add(block); err != nil {
			return Trust{}, fmt.Errorf("PEM block %d %w", i+1, err)
		}
	}
	if len(trust.Trusted) == 0 {
		return Trust{}, errors.New("every certificate is marked as rejected")
	}
	return trust, nil
}

// Salvage returns whatever trusted certificates can be read from text.
func Salvage(text string) Bundle {
	var trust Trust
	for _, block := range decodeLeniently(text) {
		_ = trust.add(block) // What cannot be read is left out.
	}
	return trust.Trusted
}

// LooksLikeBundle reports whether text has PEM blocks, and all are labelled as certificates. They may be damaged.
func LooksLikeBundle(text string) bool {
	const begin = "-----BEGIN "
	certificates := strings.Count(text, begin+certificateBlock+"-") + strings.Count(text, begin+trustedBlock+"-")
	return certificates > 0 && certificates == strings.Count(text, begin)
}

var errUnreadable = errors.New("cannot be parsed")

func (t *Trust) add(block *pem.Block) error {
	if block.Type != certificateBlock && block.Type != trustedBlock {
		return errors.New("is not a certificate")
	}
	if len(block.Bytes) > maxCertificateSize {
		return errTooLarge
	}
	certificate, rest, err := parseAnyCertificate(block.Bytes)
	if err != nil {
		return errUnreadable
	}
	var uses trustedUses
	if block.Type == trustedBlock && len(rest) > 0 {
		rest, err = asn1.Unmarshal(rest, &uses)
	}
	switch {
	case err != nil, len(rest) > 0:
		return errUnreadable
	case uses.allowTLS():
		t.Trusted = append(t.Trusted, certificate)
	default:
		t.Rejected = append(t.Rejected, certificate)
	}
	return nil
}

// trustedUses is the start of OpenSSL's X509_CERT_AUX.
type trustedUses struct {
	Trusted  []asn1.ObjectIdentifier `asn1:"optional"`
	Rejected []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
}

var (
	anyUse     = asn1.ObjectIdentifier{2, 5, 29, 37, 0}
	serverAuth = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 1}
	clientAuth = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 2}
)

// allowTLS decides for all uses at once, because a plain certificate cannot be trusted for only some.
func (u trustedUses) allowTLS() bool {
	has := func(list []asn1.ObjectIdentifier, uses ...asn1.ObjectIdentifier) bool {
		return slices.ContainsFunc(uses, func(use asn1.ObjectIdentifier) bool { return slices.ContainsFunc(list, use.Equal) })
	}
	if len(u.Rejected) > 0 {
		return has(u.Trusted, serverAuth) && !has(u.Rejected, serverAuth, anyUse)
	}
	return len(u.Trusted) == 0 || has(u.Trusted, serverAuth, clientAuth, anyUse)
}

// anyCertificate is the structure of any X.509 certificate, with few fields read.
type anyCertificate struct {
	Signed struct {
		Version           int `asn1:"optional,explicit,default:0,tag:0"`
		SerialNumber      *big.Int
		Algorithm, Issuer asn1.RawValue
		Validity          struct{ NotBefore, NotAfter time.Time }
		Subject           asn1.RawValue
		Key               asn1.RawValue
	}
	Algorithm pkix.AlgorithmIdentifier
	Signature asn1.BitString
}

// parseAnyCertificate reads the certificate at the start of der, even one that Go refuses, as for a negative serial number.
func parseAnyCertificate(der []byte) (certificate *x509.Certificate, rest []byte, err error) {
	var c anyCertificate
	rest, err = asn1.Unmarshal(der, &c)
	if err != nil {
		return nil, nil, err
	}
	validity := c.Signed.Validity
	return &x509.Certificate{
		Raw: der[:len(der)-len(rest)], RawSubject: c.Signed.Subject.FullBytes, RawIssuer: c.Signed.Issuer.FullBytes,
		SerialNumber: c.Signed.SerialNumber, NotBefore: validity.NotBefore, NotAfter: validity.NotAfter,
	}, rest, nil
}

// NameOf returns the common name in a certificate's subject, or else the whole subject.
func NameOf(c *x509.Certificate) string {
	var subject pkix.RDNSequence
	_, _ = asn1.Unmarshal(c.RawSubject, &subject) // A subject that cannot be read has no name.
	var name pkix.Name
	name.FillFromRDNSequence(&subject)
	return cmp.Or(name.CommonName, name.String())
}
