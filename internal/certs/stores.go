package certs

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/keyferry/keyferry/internal/object"
)

// The same content always gives the same store, so that nothing is written or restarted without cause, and no tenant's store is ever decoded.

// saltsSize is more than the salts and IVs of one store take.
const saltsSize = 256

// DefaultPassword is the one that Java's own stores have.
const DefaultPassword = pkcs12.DefaultPassword

// Every Java release reads the legacy cipher. Modern2023 is AES-256 with a MAC of SHA-256.
var encoders = map[StoreProfile]*pkcs12.Encoder{Legacy: pkcs12.LegacyDES, Modern: pkcs12.Modern2023, Passwordless: pkcs12.Passwordless}

// Truststore encodes the bundle as PKCS#12 for Java.
func (b Bundle) Truststore(profile StoreProfile) (string, error) {
	entries := make([]pkcs12.TrustStoreEntry, len(b))
	for i, certificate := range b {
		// Java keeps one entry per alias, and two roots can have the same subject.
		entries[i] = pkcs12.TrustStoreEntry{Cert: certificate, FriendlyName: fmt.Sprintf("%x", sha256.Sum256(certificate.Raw))}
	}
	password := DefaultPassword
	if profile == Passwordless {
		password = ""
	}
	// The password and the content are public, so a fixed salt gives nothing away.
	store, err := encoders[profile].WithRand(bytes.NewReader(make([]byte, saltsSize))).EncodeTrustStoreEntries(entries, password)
	return string(store), err
}

// Keystore encodes the pair as PKCS#12, and fails if Java could not use that. Its salts are derived from the private key and all else
// that it holds, so they differ for any other content, and nobody can tell them beforehand without that key.
func (p Pair) Keystore(profile StoreProfile, password object.Value) (string, error) {
	for i, certificate := range p.Chain {
		if err := CheckForJava(certificate); err != nil {
			return "", fmt.Errorf("a JVM cannot read certificate %d: %w", i+1, err)
		}
	}
	if p.Chain[0].PublicKey == nil {
		return "", errors.New("a key that is only for RSA-PSS cannot be stored")
	}
	content := fmt.Sprintf("keyferry keystore %s %q %s", profile, password.Reveal(), p.Certificate.Reveal())
	salts, err := hkdf.Key(sha256.New, []byte(p.Key.Reveal()), nil, content, saltsSize)
	if err != nil {
		return "", err
	}
	store, err := encoders[profile].WithRand(bytes.NewReader(salts)).Encode(p.Signer, p.Chain[0], p.Chain[1:], password.Reveal())
	return string(store), err
}

// StoreProfile is how a keystore or truststore is encrypted.
type StoreProfile string

// The profiles.
const (
	Legacy       StoreProfile = "legacy"
	Modern       StoreProfile = "modern"
	Passwordless StoreProfile = "passwordless"
)
