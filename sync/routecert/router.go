package routecert

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/certs"
)

// These are the checks of OpenShift's router, and of the HAProxy behind it. The API server accepts a Route that
// fails them. The router then takes that Route out of service, or HAProxy cannot reload for any Route.

const minRSABits = 1024

var (
	weakSignatures = []x509.SignatureAlgorithm{x509.MD2WithRSA, x509.MD5WithRSA, x509.SHA1WithRSA, x509.DSAWithSHA1, x509.ECDSAWithSHA1}
	curves         = []elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()}

	errWeakSignature = errors.New("a certificate is signed with SHA-1 or weaker; have it issued anew")
)

// checkServed checks the certificates that HAProxy sends to clients.
func checkServed(bundle certs.Bundle) error {
	for _, certificate := range bundle {
		if err := checkKey(certificate); err != nil {
			return err
		}
		if certificate.SignatureAlgorithm == x509.UnknownSignatureAlgorithm && !hasStrongSignature(certificate) {
			return errWeakSignature
		}
	}
	return checkSignatures(bundle)
}

// checkSignatures is the check that the router makes in every field.
func checkSignatures(bundle certs.Bundle) error {
	if slices.ContainsFunc(bundle, func(c *x509.Certificate) bool {
		return slices.Contains(weakSignatures, c.SignatureAlgorithm) && !isSelfSigned(c)
	}) {
		return errWeakSignature
	}
	return nil
}

// isSelfSigned does not check the signature, because the router does not.
func isSelfSigned(c *x509.Certificate) bool {
	// Go names each algorithm after its key, as in SHA1-RSA and ECDSA-SHA1.
	signedByOwnKindOfKey := slices.Contains(strings.Split(strings.TrimSuffix(c.SignatureAlgorithm.String(), "PSS"), "-"), c.PublicKeyAlgorithm.String())
	return bytes.Equal(c.RawIssuer, c.RawSubject) && (c.AuthorityKeyId == nil || bytes.Equal(c.AuthorityKeyId, c.SubjectKeyId)) && signedByOwnKindOfKey
}

func checkKey(c *x509.Certificate) error {
	switch key := certs.PublicKeyOf(c).(type) {
	case *rsa.PublicKey:
		if key.N.BitLen() < minRSABits {
			return fmt.Errorf("a certificate has an RSA key of %d bits; use at least 2048", key.N.BitLen())
		}
	case *ecdsa.PublicKey:
		if !slices.Contains(curves, key.Curve) {
			return fmt.Errorf("a certificate has a key on the curve %s; use P-256, P-384 or P-521", key.Params().Name)
		}
	}
	if c.PublicKeyAlgorithm == x509.DSA {
		return errors.New("a certificate has a DSA key; use RSA or ECDSA")
	}
	return nil
}

// nistAlgorithms begins the identifiers of the SHA-2 and SHA-3 hashes, and of the newer signatures.
const nistAlgorithms = "2.16.840.1.101.3.4."

// otherStrongSignatures are those that Go does not know, and OpenSSL finds strong enough.
var otherStrongSignatures = []string{
	"1.2.840.113549.1.1.14", "1.2.840.113549.1.1.15", "1.2.840.113549.1.1.16", // RSA with SHA-224, SHA-512/224 and SHA-512/256
	"1.2.840.10045.4.3.1", // ECDSA with SHA-224
	"1.3.101.113",         // Ed448
}

// hasStrongSignature judges an algorithm that Go does not know, such as RSA-PSS over SHA-1 or with a long salt.
func hasStrongSignature(c *x509.Certificate) bool {
	var signed struct {
		Content   asn1.RawValue
		Algorithm pkix.AlgorithmIdentifier
	}
	_, _ = asn1.Unmarshal(c.Raw, &signed) // Go has parsed it before.
	algorithm := signed.Algorithm.Algorithm.String()
	if algorithm == certs.RSAPSS {
		var parameters struct {
			Hash pkix.AlgorithmIdentifier `asn1:"optional,explicit,tag:0"`
		}
		_, _ = asn1.Unmarshal(signed.Algorithm.Parameters.FullBytes, &parameters) // Without a hash, it is SHA-1.
		algorithm = parameters.Hash.Algorithm.String()
	}
	return strings.HasPrefix(algorithm, nistAlgorithms) || slices.Contains(otherStrongSignatures, algorithm)
}
