package certs

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/object"
)

// maxKeys bounds the work of finding the key that belongs to a certificate.
const maxKeys = 10

var keyBlocks = []string{"PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY", "ECDSA PRIVATE KEY"}

// ecParameters is the block that openssl ecparam puts before a key.
const ecParameters = "EC PARAMETERS"

// ErrMismatch is a certificate and a key that can both be read, and do not belong together.
var ErrMismatch = errors.New("tls.key is not the key of the first certificate in tls.crt")

// Pair is a chain, leaf first, and the leaf's private key, both as clean PEM.
type Pair struct {
	Chain            Bundle
	Certificate, Key object.Value
	Signer           crypto.Signer
}

// ParsePair reads tls.crt and tls.key. The key may be in either, beside other keys, and it never ends up in Certificate.
func ParsePair(data object.Data) (Pair, error) {
	chainText, keyText := data[corev1.TLSCertKey].Reveal(), data[corev1.TLSPrivateKeyKey].Reveal()
	chain, keys, err := readChainFile(chainText)
	if err != nil {
		return Pair{}, fmt.Errorf("%s: %w", corev1.TLSCertKey, err)
	}
	var keyFile pemFile
	if len(keys) == 0 || strings.TrimSpace(keyText) != "" {
		keyFile, err = readPEMFile(keyText)
		if err != nil {
			return Pair{}, fmt.Errorf("%s: %w", corev1.TLSPrivateKeyKey, err)
		}
	}
	key, signer, err := findKey(chain[0], slices.Concat(keyFile.keys, keys))
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Chain:       chain,
		Signer:      signer,
		Certificate: object.NewValue(chain.PEM(chainText)),
		Key:         object.NewValue(preferOriginal(encode(append(keyFile.parameters, key)), keyText)),
	}, nil
}

// pemFile is the blocks of tls.crt or tls.key by their type.
type pemFile struct {
	certificates, keys, parameters []*pem.Block
}

// readPEMFile passes over the blocks that servers pass over, such as DH parameters or a certificate request.
func readPEMFile(text string) (pemFile, error) {
	blocks, err := decode(text)
	if err != nil {
		return pemFile{}, err
	}
	var file pemFile
	for i, block := range blocks {
		switch {
		case block.Type == certificateBlock:
			file.certificates = append(file.certificates, block)
		case slices.Contains(keyBlocks, block.Type):
			file.keys = append(file.keys, block)
		case block.Type == ecParameters:
			file.parameters = append(file.parameters, block)
		case isPrivateKey(block), strings.HasSuffix(block.Type, certificateBlock):
			return pemFile{}, fmt.Errorf("PEM block %d is neither a certificate nor an unencrypted private key", i+1)
		}
	}
	if len(file.keys) > 1 {
		// They may belong to another key.
		file.parameters = nil
	}
	return file, nil
}

func isPrivateKey(block *pem.Block) bool {
	return strings.HasSuffix(block.Type, "PRIVATE KEY")
}

func readChainFile(text string) (chain Bundle, keys []*pem.Block, err error) {
	file, err := readPEMFile(text)
	if err != nil {
		return nil, nil, err
	}
	if len(file.certificates) == 0 {
		return nil, nil, errors.New("there is no certificate")
	}
	chain, err = parseCertificates(append(file.certificates[:1], slices.DeleteFunc(file.certificates[1:], isRootThatGoRefuses)...))
	return Join(chain), file.keys, err
}

// isRootThatGoRefuses finds an old root with a negative serial number, for example. A server need not send its root, and a router that is written in Go cannot.
func isRootThatGoRefuses(block *pem.Block) bool {
	if len(block.Bytes) > maxCertificateSize {
		return false
	}
	c, _, err := parseAnyCertificate(block.Bytes)
	if err != nil || !IsRoot(c) {
		return false
	}
	_, err = x509.ParseCertificate(block.Bytes)
	return err != nil
}

// findKey returns the leaf's key, under the label that every program reads.
func findKey(leaf *x509.Certificate, keys []*pem.Block) (*pem.Block, crypto.Signer, error) {
	if len(keys) > maxKeys {
		return nil, nil, fmt.Errorf("there are %d private keys, and the limit is %d; keep only that of the certificate", len(keys), maxKeys)
	}
	public, isKnown := PublicKeyOf(leaf).(interface{ Equal(crypto.PublicKey) bool })
	if !isKnown {
		return nil, nil, errors.New("the certificate has a kind of key that keyferry cannot check, and that Go cannot serve; use RSA, ECDSA or Ed25519")
	}
	err := errors.New("tls.key is not the key of the first certificate in tls.crt, since it has no private key that can be read")
	for _, block := range keys {
		key, label := parseKey(block.Bytes)
		if key != nil {
			err = ErrMismatch
		}
		if signer, canSign := key.(crypto.Signer); canSign && public.Equal(signer.Public()) {
			return &pem.Block{Type: label, Bytes: block.Bytes}, signer, nil
		}
	}
	return nil, nil, err
}

// parseKey returns nil if der is in no known encoding.
func parseKey(der []byte) (key crypto.PrivateKey, label string) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, "PRIVATE KEY"
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, "RSA PRIVATE KEY"
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, "EC PRIVATE KEY"
	}
	if key := parsePSSKey(der); key != nil {
		return key, "PRIVATE KEY"
	}
	return nil, ""
}
