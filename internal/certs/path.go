package certs

import (
	"bytes"
	"crypto/x509"
	"slices"

	"github.com/keyferry/keyferry/internal/object"
)

// maxPath is more certificates than any client follows.
const maxPath = 12

// IsRoot reports whether the certificate names itself as its issuer.
func IsRoot(c *x509.Certificate) bool {
	return bytes.Equal(c.RawIssuer, c.RawSubject)
}

// PathOf returns a certificate and its issuers, as far as they are among the parsed candidates. Those may be in any order, and the first that fits is taken.
func PathOf(first *x509.Certificate, candidates Bundle) Bundle {
	path := Bundle{first}
	for last := first; !IsRoot(last) && len(path) < maxPath; last = path[len(path)-1] {
		i := slices.IndexFunc(candidates, func(c *x509.Certificate) bool {
			return bytes.Equal(c.RawSubject, last.RawIssuer) && !slices.ContainsFunc(path, c.Equal) && last.CheckSignatureFrom(c) == nil
		})
		if i < 0 {
			break
		}
		path = append(path, candidates[i])
	}
	return path
}

// Completed adds to the pair's chain the intermediates that only the CA bundle has.
func (p Pair) Completed(cas Bundle) Pair {
	path := PathOf(p.Chain[0], slices.Concat(p.Chain[1:], cas.Parsed()))
	if missing := slices.DeleteFunc(path.Without(p.Chain), IsRoot); len(missing) > 0 {
		p.Chain = Join(slices.DeleteFunc(path, IsRoot), p.Chain)
		p.Certificate = object.NewValue(p.Chain.PEM(""))
	}
	return p
}
