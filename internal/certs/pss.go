package certs

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
)

// Go reads no RSA key that is marked as only for RSA-PSS, and OpenSSL serves with one. Inside it is an RSA key like any other.

// RSAPSS identifies such a key, and a signature by RSA-PSS.
const RSAPSS = "1.2.840.113549.1.1.10"

// PublicKeyOf returns the key of a parsed certificate, also one for RSA-PSS. It is nil for any other kind that Go does not know.
func PublicKeyOf(c *x509.Certificate) crypto.PublicKey {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Key       asn1.BitString
	}
	if _, err := asn1.Unmarshal(c.RawSubjectPublicKeyInfo, &info); err != nil || info.Algorithm.Algorithm.String() != RSAPSS {
		return c.PublicKey
	}
	if key, err := x509.ParsePKCS1PublicKey(info.Key.Bytes); err == nil {
		return key
	}
	return nil
}

// parsePSSKey returns nil for anything else.
func parsePSSKey(der []byte) *rsa.PrivateKey {
	var pkcs8 struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
		Key       []byte
	}
	if _, err := asn1.Unmarshal(der, &pkcs8); err != nil || pkcs8.Algorithm.Algorithm.String() != RSAPSS {
		return nil
	}
	key, _ := x509.ParsePKCS1PrivateKey(pkcs8.Key) // It is nil at an error.
	return key
}
