package certs

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"software.sslmate.com/src/go-pkcs12"
)

// Truststore encodes the bundle as PKCS#12 for Java, with the password "changeit". The same
// bundle always gives the same bytes, so that nothing is written or restarted without cause.
func (b Bundle) Truststore() (string, error) {
	entries := make([]pkcs12.TrustStoreEntry, len(b))
	for i, certificate := range b {
		// Java keeps one entry per alias, and two roots can have the same subject.
		entries[i] = pkcs12.TrustStoreEntry{Cert: certificate, FriendlyName: fmt.Sprintf("%x", sha256.Sum256(certificate.Raw))}
	}
	// The password and the content are public, so a fixed salt gives nothing away. Every Java release reads this cipher.
	salts := bytes.NewReader(make([]byte, 64))
	store, err := pkcs12.LegacyDES.WithRand(salts).EncodeTrustStoreEntries(entries, pkcs12.DefaultPassword)
	return string(store), err
}
