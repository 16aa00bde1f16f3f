package certs

import (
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
		"tls.crt: there is no PEM block":            {"hunter2", leaf.KeyPEM},
		"damaged or cut short":                      {leaf.PEM + other.PEM[:200], leaf.KeyPEM},
		"tls.crt: PEM block 2 is not a certificate": {leaf.PEM + leaf.KeyPEM, leaf.KeyPEM},
		"certificate 1 cannot be parsed":            {"-----BEGIN CERTIFICATE-----\nhunter22\n-----END CERTIFICATE-----\n", leaf.KeyPEM},
		"PEM block 2 is not an unencrypted":         {leaf.PEM, leaf.KeyPEM + leaf.PEM},
		"PEM block 1 is not an unencrypted":         {leaf.PEM, strings.ReplaceAll(leaf.KeyPEM, "PRIVATE", "hunter2 PRIVATE")},
		"has headers":                               {leaf.PEM, strings.Replace(leaf.KeyPEM, "\n", "\nProc-Type: 4,ENCRYPTED\n\n", 1)},
		"2 private keys":                            {leaf.PEM, leaf.KeyPEM + other.KeyPEM},
		"not the key of the first certificate":      {other.PEM + leaf.PEM, leaf.KeyPEM},
	} {
		_, err := ParsePair(object.Data{"tls.crt": object.NewValue(pair[0]), "tls.key": object.NewValue(pair[1])})
		fixture.Contains(t, fmt.Sprint(err), says)
		fixture.Lacks(t, err.Error(), "hunter2")
	}
}

func FuzzPEM(f *testing.F) {
	leaf := certtest.SelfSigned(certtest.Spec{})
	for _, seed := range []string{leaf.PEM, leaf.PEM + leaf.KeyPEM, strings.ReplaceAll(leaf.PEM, "\n", "\r\n"), leaf.PEM[:99] + leaf.PEM, "-----BEGIN \n"} {
		f.Add(seed, leaf.KeyPEM)
	}
	f.Fuzz(func(t *testing.T, text, key string) {
		_, pairErr := ParsePair(object.Data{"tls.crt": object.NewValue(text), "tls.key": object.NewValue(key)})
		bundle, err := ParseBundle(text)
		if err != nil {
			fixture.Equal(t, "whether the pair is refused too", pairErr != nil, true)
			return
		}
		// Whatever else the input held, the output is its certificates and nothing more.
		written := bundle.PEM(text)
		fixture.Equal(t, "output", strings.TrimRight(written, "\n"), strings.TrimRight(Salvage(text).PEM(""), "\n"))
		again, err := ParseBundle(written)
		if err != nil {
			t.Fatal(err)
		}
		fixture.Equal(t, "output read and written again", again.PEM(written), written)
	})
}
