package ca

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
)

// The subjects of keyferry's roots are a stored format. They travel with the roots into every bundle.
const (
	rootName = "keyferry service CA"
	// revokingUnit is in the subject of a root that follows a compromised one.
	revokingUnit = "revokes the earlier roots"
)

// maxRoots bounds the chain, of which Java follows no more than five links.
const maxRoots = 5

// Profile describes a root to make.
type Profile struct {
	Lifetime time.Duration
	// Domains are all that it may sign for. With none, it has no name constraints.
	Domains []string
	// Revokes says that nothing may trust the earlier roots any more.
	Revokes bool
}

// Domains are those of the CA's name constraints.
func (a *Authority) Domains() []string {
	return a.path[0].PermittedDNSDomains
}

// NewRoot returns the data of a new CA's Secret. Unless previous is nil or revoked, either CA's clients accept both CAs' certificates.
func NewRoot(profile Profile, previous *Authority, now time.Time) (object.Data, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	template := profile.template(now)
	roots, err := sign(template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	var crossSigned certs.Bundle
	if previous != nil && !profile.Revokes && now.Before(previous.Expiry()) {
		// Java 17 throws an exception for a chain in which two certificates exclude both IPv4 and IPv6. The old root excludes them anyway.
		template.NotAfter, template.ExcludedIPRanges = previous.Expiry(), nil
		crossSigned, err = sign(template, previous.path[0], key.Public(), previous.key)
		roots, crossSigned = append(roots, previous.published.Unexpired(now)...), append(crossSigned, previous.crossSigned.Unexpired(now)...)
	}
	data := dataOf(roots[:min(len(roots), maxRoots)], crossSigned[:min(len(crossSigned), maxRoots-1)])
	data[corev1.TLSPrivateKeyKey] = keyPEM
	return data, err
}

func (p Profile) template(now time.Time) *x509.Certificate {
	template := &x509.Certificate{
		// Clients tell roots apart by their subjects.
		Subject:               pkix.Name{Organization: []string{organization}, CommonName: rootName + " " + rand.Text()[:8]},
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.Add(p.Lifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	if p.Revokes {
		template.Subject.OrganizationalUnit = []string{revokingUnit}
	}
	if len(p.Domains) > 0 {
		template.PermittedDNSDomainsCritical, template.PermittedDNSDomains = true, p.Domains
		template.ExcludedIPRanges = []*net.IPNet{{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, {IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)}}
	}
	return template
}

func dataOf(roots, crossSigned certs.Bundle) object.Data {
	return object.Data{corev1.TLSCertKey: object.NewValue(roots.PEM("")), crossKey: object.NewValue(crossSigned.PEM(""))}
}

// FirstExpiry is when the first of the CA's present and earlier roots expires.
func (a *Authority) FirstExpiry() time.Time {
	return a.published.Expiry()
}

// WithoutExpired returns the certificates for the CA's Secret, less the earlier roots that have expired.
func (a *Authority) WithoutExpired(now time.Time) object.Data {
	return dataOf(a.published.Unexpired(now), a.crossSigned.Unexpired(now))
}

func isOwnRoot(c *x509.Certificate) bool {
	return bytes.Contains(c.RawSubject, []byte(rootName))
}

// WithoutRevoked returns the certificates that a bundle's overlap may keep beside those that its sources offer.
func WithoutRevoked(kept, offered certs.Bundle) certs.Bundle {
	if !slices.ContainsFunc(offered, func(c *x509.Certificate) bool { return bytes.Contains(c.RawSubject, []byte(revokingUnit)) }) {
		return kept
	}
	return slices.DeleteFunc(kept, isOwnRoot)
}

// ExpiryOf is when the first certificate of a bundle or chain expires. It passes over keyferry's earlier roots, which are meant to.
func ExpiryOf(bundle certs.Bundle) time.Time {
	return slices.Concat(bundle[:1], slices.DeleteFunc(slices.Clone(bundle[1:]), isOwnRoot)).Expiry()
}
