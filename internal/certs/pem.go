// Package certs checks PEM before keyferry passes it on. Its errors say what is
// wrong and never quote the input.
package certs

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const certificateBlock = "CERTIFICATE"

// Bundle is a list of certificates.
type Bundle []*x509.Certificate

// ParseBundle reads one or more certificates, and refuses any other PEM block.
func ParseBundle(text string) (Bundle, error) {
	blocks, err := decode(text)
	if err != nil {
		return nil, err
	}
	return parseCertificates(blocks)
}

func parseCertificates(blocks []*pem.Block) (Bundle, error) {
	var p parser
	var err error
	bundle := make(Bundle, len(blocks))
	for i, block := range blocks {
		if block.Type != certificateBlock {
			return nil, fmt.Errorf("PEM block %d is not a certificate", i+1)
		}
		bundle[i], err = p.parse(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d %w", i+1, err)
		}
	}
	return bundle, nil
}

// decode refuses what pem.Decode would pass over in silence.
func decode(text string) ([]*pem.Block, error) {
	blocks := decodeLeniently(text)
	switch {
	case len(blocks) != strings.Count(text, "-----BEGIN") || len(blocks) != strings.Count(text, "-----END"):
		return nil, errors.New("a PEM block is damaged or cut short")
	case len(blocks) == 0:
		return nil, errors.New("there is no PEM block")
	case slices.ContainsFunc(blocks, func(block *pem.Block) bool { return len(block.Headers) > 0 }):
		return nil, errors.New("a PEM block has headers, as an encrypted key does")
	}
	return blocks, nil
}

// decodeLeniently takes PEM as editors and YAML leave it: with a byte order
// mark, indented, with CRLF, or with two files joined on one line.
func decodeLeniently(text string) []*pem.Block {
	text = strings.NewReplacer("\ufeff", "", "----------BEGIN", "-----\n-----BEGIN").Replace(text)
	var rest []byte
	for line := range strings.Lines(text) {
		rest = append(append(rest, strings.TrimSpace(line)...), '\n')
	}
	return decodeAsItIs(rest)
}

func decodeAsItIs(rest []byte) []*pem.Block {
	var blocks []*pem.Block
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			return blocks
		}
		blocks = append(blocks, block)
	}
}

func encode(blocks []*pem.Block) string {
	var text strings.Builder
	for _, block := range blocks {
		text.Write(pem.EncodeToMemory(block))
	}
	return text.String()
}

// preferOriginal keeps a clean original byte for byte, with or without its last line break.
func preferOriginal(encoded, original string) string {
	if strings.TrimRight(original, "\n") == strings.TrimRight(encoded, "\n") {
		return original
	}
	return encoded
}

// PEM encodes the bundle. If original is just that, it is returned as it is.
func (b Bundle) PEM(original string) string {
	blocks := make([]*pem.Block, len(b))
	for i, certificate := range b {
		blocks[i] = &pem.Block{Type: certificateBlock, Bytes: certificate.Raw}
	}
	return preferOriginal(encode(blocks), original)
}

// Join returns the bundles' certificates in order, without duplicates.
func Join(bundles ...Bundle) Bundle {
	var joined Bundle
	seen := map[string]bool{}
	for _, certificate := range slices.Concat(bundles...) {
		if !seen[string(certificate.Raw)] {
			seen[string(certificate.Raw)] = true
			joined = append(joined, certificate)
		}
	}
	return joined
}

// Without returns the bundle less the certificates of the other.
func (b Bundle) Without(other Bundle) Bundle {
	excluded := map[string]bool{}
	for _, certificate := range other {
		excluded[string(certificate.Raw)] = true
	}
	return slices.DeleteFunc(slices.Clone(b), func(certificate *x509.Certificate) bool { return excluded[string(certificate.Raw)] })
}

// Expiry is when the first of the certificates expires. The bundle must not be empty.
func (b Bundle) Expiry() time.Time {
	return slices.MinFunc(b, func(x, y *x509.Certificate) int { return x.NotAfter.Compare(y.NotAfter) }).NotAfter
}

// Unexpired returns the bundle less the certificates that have expired.
func (b Bundle) Unexpired(now time.Time) Bundle {
	return slices.DeleteFunc(slices.Clone(b), func(c *x509.Certificate) bool { return !now.Before(c.NotAfter) })
}
