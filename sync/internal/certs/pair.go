package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/object"
)

var keyBlocks = []string{"PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"}

// Pair is a chain, leaf first, and the leaf's private key, both as clean PEM.
type Pair struct {
	Chain            Bundle
	Certificate, Key object.Value
}

// ParsePair reads tls.crt and tls.key.
func ParsePair(data object.Data) (Pair, error) {
	chainText, keyText := data[corev1.TLSCertKey].Reveal(), data[corev1.TLSPrivateKeyKey].Reveal()
	chain, err := ParseBundle(chainText)
	if err != nil {
		return Pair{}, fmt.Errorf("%s: %w", corev1.TLSCertKey, err)
	}
	key, err := cleanKey(keyText)
	if err != nil {
		return Pair{}, fmt.Errorf("%s: %w", corev1.TLSPrivateKeyKey, err)
	}
	certificate := chain.PEM(chainText)
	if _, err := tls.X509KeyPair([]byte(certificate), []byte(key)); err != nil {
		return Pair{}, errors.New("tls.key is not the key of the first certificate in tls.crt")
	}
	return Pair{Chain: chain, Certificate: object.NewValue(certificate), Key: object.NewValue(key)}, nil
}

func cleanKey(text string) (string, error) {
	blocks, err := decode(text)
	if err != nil {
		return "", err
	}
	keys := 0
	for i, block := range blocks {
		switch {
		case slices.Contains(keyBlocks, block.Type):
			keys++
		case block.Type != "EC PARAMETERS": // which openssl ecparam puts before the key
			return "", fmt.Errorf("PEM block %d is not an unencrypted private key", i+1)
		}
	}
	if keys != 1 {
		return "", fmt.Errorf("there are %d private keys, not one", keys)
	}
	return preferOriginal(encode(blocks), text), nil
}
