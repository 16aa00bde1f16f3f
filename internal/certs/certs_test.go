package certs

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/certtest"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestBundleAsPeopleSaveIt(t *testing.T) {
	first, second := certtest.NewCA().PEM, certtest.NewCA().PEM
	clean := first + second
	for name, text := range map[string]string{
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"a byte order mark": "\ufeff" + clean,
		"indented":          "  " + strings.ReplaceAll(clean, "\n", " \n  "),
		"comments":          "# first\n" + first + "\nsubject=second\n" + second,
		"joined on a line":  strings.TrimSpace(first) + second,
	} {
		bundle, err := ParseBundle(text)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		fixture.Equal(t, name, bundle.PEM(text), clean)
	}
}

func TestRefusalsNameTheCauseAndQuoteNothing(t *testing.T) {
	leaf, other := certtest.SelfSigned(certtest.Spec{}), certtest.NewCA()
	for says, pair := range map[string][2]string{
		"tls.crt: there is no PEM block":                          {"hunter2", leaf.KeyPEM},
		"damaged or cut short":                                    {leaf.PEM + other.PEM[:200], leaf.KeyPEM},
		"tls.crt: there is no certificate":                        {leaf.KeyPEM, leaf.KeyPEM},
		"tls.key: there is no PEM block":                          {leaf.PEM, ""},
		"certificate 1 cannot be parsed":                          {"-----BEGIN CERTIFICATE-----\nhunter22\n-----END CERTIFICATE-----\n", leaf.KeyPEM},
		"PEM block 1 is neither a certificate nor an unencrypted": {leaf.PEM, strings.ReplaceAll(leaf.KeyPEM, "PRIVATE", "hunter2 PRIVATE")},
		"has headers":                          {leaf.PEM, strings.Replace(leaf.KeyPEM, "\n", "\nProc-Type: 4,ENCRYPTED\n\n", 1)},
		"11 private keys":                      {leaf.PEM, strings.Repeat(leaf.KeyPEM, 11)},
		"not the key of the first certificate": {other.PEM + leaf.PEM, leaf.KeyPEM},
	} {
		_, err := ParsePair(object.Data{"tls.crt": object.NewValue(pair[0]), "tls.key": object.NewValue(pair[1])})
		fixture.Contains(t, fmt.Sprint(err), says)
		fixture.Lacks(t, err.Error(), "hunter2")
	}
}

func TestKeyIsFoundWhereverItIs(t *testing.T) {
	leaf, other := certtest.SelfSigned(certtest.Spec{Key: certtest.ECDSASEC1}), certtest.NewCA()
	for name, files := range map[string][2]string{
		"inside tls.crt":      {leaf.KeyPEM + leaf.PEM, ""},
		"both files combined": {leaf.PEM + leaf.KeyPEM, leaf.PEM + leaf.KeyPEM},
		"behind another key":  {leaf.PEM, other.KeyPEM + leaf.KeyPEM},
		"under an old label":  {leaf.PEM, strings.ReplaceAll(leaf.KeyPEM, "EC PRIVATE", "ECDSA PRIVATE")},
		"with the leaf twice": {leaf.PEM + leaf.PEM, leaf.KeyPEM},
	} {
		pair, err := ParsePair(object.Data{"tls.crt": object.NewValue(files[0]), "tls.key": object.NewValue(files[1])})
		fixture.Equal(t, name, []string{fmt.Sprint(err), pair.Certificate.Reveal(), pair.Key.Reveal()}, []string{"<nil>", leaf.PEM, leaf.KeyPEM})
	}
}

func TestTrustTakesWhatOtherClientsRead(t *testing.T) {
	root, plain := certtest.NewCA(), certtest.Odd("issuer")
	for name, want := range map[string]string{
		"negative-serial": certtest.Odd("negative-serial"), "brainpool": certtest.Odd("brainpool"),
		"trusted": plain, "trusted-for-servers": plain, "trusted-for-mail": "", "rejected": "",
	} {
		trust, err := ParseTrust(root.PEM + certtest.Odd(name))
		fixture.Equal(t, name, []string{fmt.Sprint(err), trust.Trusted.PEM("")}, []string{"<nil>", root.PEM + want})
		fixture.Equal(t, "expiry with "+name, trust.Trusted.Expiry(), root.X509.NotAfter)
	}
	for says, text := range map[string]string{
		"marked as rejected":           certtest.Odd("rejected"),
		"block 2 is not a certificate": root.PEM + root.KeyPEM,
		"cannot be parsed":             strings.ReplaceAll(root.KeyPEM, "PRIVATE KEY", "CERTIFICATE"),
	} {
		_, err := ParseTrust(text)
		fixture.Contains(t, fmt.Sprint(err), says)
	}
}

// If these bytes change, an upgrade rewrites every truststore and restarts the pods that use one.
func TestTruststoreIsAlwaysTheSame(t *testing.T) {
	store, err := Salvage(certtest.Odd("issuer") + certtest.Odd("sha1-root")).Truststore(Legacy)
	fixture.Equal(t, "error", err, nil)
	fixture.Equal(t, "SHA-256", fmt.Sprintf("%x", sha256.Sum256([]byte(store))), "9026940d8c266cc7adb86b5aee742e606ee887fa4fccc76262a6d63158ddea1f")
}

func FuzzPEM(f *testing.F) {
	leaf := certtest.SelfSigned(certtest.Spec{})
	for _, seed := range []string{leaf.PEM, leaf.PEM + leaf.KeyPEM, strings.ReplaceAll(leaf.PEM, "\n", "\r\n"), leaf.PEM[:99] + leaf.PEM, "-----BEGIN \n", certtest.Odd("trusted-for-servers"), certtest.Odd("negative-serial")} {
		f.Add(seed, leaf.KeyPEM)
	}
	f.Fuzz(func(t *testing.T, text, key string) {
		var pair Pair
		var trust Trust
		var err error
		fixture.Bounded(t, len(text)+len(key), func() {
			pair, _ = ParsePair(object.Data{"tls.crt": object.NewValue(text), "tls.key": object.NewValue(key)})
			trust, err = ParseTrust(text)
		})
		fixture.Lacks(t, pair.Certificate.Reveal(), "PRIVATE KEY-")
		if err != nil {
			return
		}
		bundle := trust.Trusted
		// Whatever else the input held, the output is its certificates and nothing more.
		written := bundle.PEM(text)
		fixture.Equal(t, "output", strings.TrimRight(written, "\n"), strings.TrimRight(Salvage(text).PEM(""), "\n"))
		again, err := ParseTrust(written)
		if err != nil {
			t.Fatal(err)
		}
		fixture.Equal(t, "output read and written again", again.Trusted.PEM(written), written)
	})
}

func TestCertificateThatIsLargeOnceParsedIsRefusedOrKeptAsBytes(t *testing.T) {
	huge, large := certtest.SelfSigned(certtest.Spec{EmptyURIs: 40_000}), certtest.SelfSigned(certtest.Spec{EmptyURIs: 9_000})
	for says, chain := range map[string]string{"larger than 64 KiB": huge.PEM, "more than 10000 names": large.PEM + large.PEM} {
		_, err := ParseBundle(chain)
		fixture.Contains(t, fmt.Sprint(err), says)
		_, err = ParsePair(object.Data{"tls.crt": object.NewValue(chain), "tls.key": object.NewValue(large.KeyPEM)})
		fixture.Contains(t, fmt.Sprint(err), says)
	}
	_, err := ParseTrust(huge.PEM)
	fixture.Contains(t, fmt.Sprint(err), "larger than 64 KiB")

	text := strings.Repeat(large.PEM, 40)
	var trust Trust
	var parsed Bundle
	fixture.AtMost(t, "bytes kept", fixture.HeapGrowth(func() {
		trust, err = ParseTrust(text)
		parsed = trust.Trusted.Parsed()
	}), 4*len(text))
	fixture.Equal(t, "error", err, nil)
	fixture.Equal(t, "certificates", len(parsed), len(trust.Trusted))
}
